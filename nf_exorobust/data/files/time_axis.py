"""Which columns of a table hold its time."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from nf_exorobust.data.files.cells import looks_like_date, looks_like_number, most, sample_of
from nf_exorobust.data.files.damaged_dates import refuse_damaged_dates
from nf_exorobust.data.files.date_choice import choose_dates
from nf_exorobust.data.files.names import (
    PLAIN_TIME_NAMES,
    TIME_WORDS,
    UTC_WORDS,
    find_columns,
    need_column,
    plain_name,
    says,
    says_start,
    words_of,
)
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.files.stamps import COMPACT, COUNTER, UNIX, Times, number_format, read_stamps
from nf_exorobust.data.files.time_parts import (
    Part,
    date_parts,
    dates_from_parts,
    holds_clocks,
    holds_hour_ranges,
    holds_numbering,
    part_named,
    parts_among,
    with_time_of_day,
)
from nf_exorobust.data.frames import listed
from nf_exorobust.data.steps import MOSTLY_EVEN, evenness

COUNTER_NAMES = ["ds", "timestamp", "datetime", "date", "datum", "time", "zeit", "period", "month", "timeidx", "step"]
COUNTER_NAMES += ["t", "week", "day", "hour"]
CLOCK_WORDS = frozenset({"time", "zeit", "uhrzeit", "hour", "heure", "heures", "hora", "ora", "tijd"})
ROWS_FOR_REPEATS = 100_000
Samples = dict[str, list[str]]  # some cells of each column


class TimeAxis(NamedTuple):
    """The times of a table.

    Attributes:
        times: One for each row.
        columns: Those that they come from.
        unused: The other columns of dates.
    """

    times: Times
    columns: list[str]
    unused: list[str]


def find_time_axis(
    cells: pd.DataFrame, ids: Sequence[str], covariates: Sequence[str], reading: Reading, known: Spelling
) -> TimeAxis:
    """`ids` are the columns that are known to name the series, and `covariates` those that the user asked for."""
    never = {*ids, *find_columns(reading.targets, cells.columns)}
    samples = {name: sample_of(cells[name]) for name in cells if name not in never}
    dated = _columns_of_dates(cells, samples, find_columns(covariates, cells.columns))
    given = [need_column(name, cells.columns) for name in listed(reading.time_col)]
    if len(given) > 1:
        times, used = _from_given_columns(cells[given], reading, known), given
    else:
        times, used = _from_the_best_source(cells, given or dated, samples, reading, known)
        others = {name: sample for name, sample in samples.items() if name not in (*used, *dated)}
        if finer := _time_of_day_columns(times, cells, ids, others, known):
            times, used = with_time_of_day(times, cells[finer], known), [*used, *finer]
    if not times.counts_rows:
        refuse_damaged_dates(times.written, cells[used[0]])
    return TimeAxis(times, used, [name for name in dated if name not in used])


def _columns_of_dates(cells: pd.DataFrame, samples: Samples, covariates: list[str]) -> list[str]:
    """Those that spell out dates, and those whose numbers are dates if their headers leave no doubt."""
    numeric = [name for name, sample in samples.items() if most(list(map(looks_like_number, sample)))]
    spelt = [
        name
        for name, sample in samples.items()
        if name not in numeric and most(list(map(looks_like_date, sample))) and not _is_a_clock(name, sample)
    ]

    def is_named_as_time(name: str) -> bool:
        if plain_name(name) in PLAIN_TIME_NAMES or (says(name, UTC_WORDS) and says(name, TIME_WORDS)):
            return True
        return says(name, TIME_WORDS) and not spelt and name not in covariates  # not "users_to_date"

    named = [name for name in numeric if is_named_as_time(name)]
    compact = [name for name in named if number_format(cells[name], samples[name]) not in (COUNTER, None)]
    return [name for name in samples if name in spelt or name in compact]


def _is_a_clock(name: str, sample: list[str]) -> bool:
    return (says(name, CLOCK_WORDS) or says_start(name) or part_named(name) is not None) and holds_clocks(sample)


def _from_given_columns(columns: pd.DataFrame, reading: Reading, known: Spelling) -> Times:
    parts = parts_among(columns.columns)
    if of_the_date := [parts[part] for part in date_parts(parts)]:
        dates = dates_from_parts(columns, parts)
    else:
        of_the_date = [columns.columns[0]]
        dates = read_stamps(columns.iloc[:, 0], reading, known)
    rest = columns.drop(columns=of_the_date)
    if dates.counts_rows or rest.shape[1] > 2:
        raise ValueError(
            f"The columns {list(columns)} make no time. time_col (--time) takes a date and then a time of day, or "
            "columns that are called year, month, day, hour and minute."
        )
    return with_time_of_day(dates, rest, known) if rest.shape[1] else dates


def _from_the_best_source(
    cells: pd.DataFrame, dated: list[str], samples: Samples, reading: Reading, known: Spelling
) -> tuple[Times, list[str]]:
    """The first that the table has of: whole dates, their parts, a number that is a date, a counter, a year."""

    def from_column(name: str) -> tuple[Times, list[str]]:
        return read_stamps(cells[name], reading, known), [name]

    if "ds" in samples and not reading.time_col and (not dated or "ds" in dated):
        return from_column("ds")
    if dated:
        return from_column(choose_dates(cells[dated], reading, known))
    parts = parts_among(list(samples))
    of_the_date = [parts[part] for part in date_parts(parts)]
    if len(of_the_date) > 1:
        return dates_from_parts(cells, parts), of_the_date
    first = cells.columns[0]
    if first in samples and _is_a_date_by_its_numbers(cells[first], samples[first], reading, known):
        return from_column(first)
    if counters := [name for wanted in COUNTER_NAMES for name in samples if plain_name(name) == wanted]:
        return from_column(counters[0])
    if of_the_date:
        return dates_from_parts(cells, parts), of_the_date
    raise ValueError(
        f"There is no column of dates among {list(cells.columns)}. Name it with time_col (--time), or check "
        "header (--header) and separator (--separator)."
    )


def _is_a_date_by_its_numbers(cells: pd.Series, sample: list[str], reading: Reading, known: Spelling) -> bool:
    """Any large number is some Unix time, so those must also be evenly spaced."""
    form = number_format(cells, sample)
    return form == COMPACT or (form == UNIX and evenness(read_stamps(cells, reading, known).written) > MOSTLY_EVEN)


def _time_of_day_columns(
    dates: Times, cells: pd.DataFrame, ids: Sequence[str], samples: Samples, known: Spelling
) -> list[str]:
    """The columns that add the time of day to `dates`. The time of sunrise, with one row a day, is a covariate."""
    if dates.counts_rows or dates.has_clock:
        return []
    candidates = _likely_time_of_day(samples)
    if not candidates:
        return []
    first, *finer = candidates
    if _is_a_clock(first, samples[first]) and len(set(samples[first])) == 1:  # 06:00 on every gas day
        return [first]
    if known.within_a_day is False:
        return []

    words = [name for name, sample in samples.items() if most([cell[0].isalpha() for cell in sample])]
    rows = cells.head(ROWS_FOR_REPEATS)
    day_of_a_series = [dates.written.head(ROWS_FOR_REPEATS)]
    day_of_a_series += [rows[name] for name in (*ids, *words) if name not in candidates]

    def different_rows(*names: str) -> int:
        keys = [*day_of_a_series, *(rows[name] for name in names)]
        return len(pd.DataFrame({number: key.array for number, key in enumerate(keys)}).drop_duplicates())

    if not known.within_a_day and different_rows(first) == different_rows():
        return []
    return [first, *[name for name in finer if different_rows(first, name) > different_rows(first)][:1]]


def _likely_time_of_day(samples: Samples) -> list[str]:
    """A clock; or an hour, with any columns that may count within it; or a numbered period."""
    if named := [name for name, sample in samples.items() if _is_a_clock(name, sample)]:
        return [max(named, key=lambda name: (says_start(name), -len(words_of(name))))]
    parts = parts_among([name for name, sample in samples.items() if part_named(name) and holds_numbering(sample)])
    if Part.HOUR in parts:
        return [parts[part] for part in (Part.HOUR, Part.MINUTE, Part.PERIOD) if part in parts]
    if Part.PERIOD in parts:
        return [parts[Part.PERIOD]]
    return [name for name, sample in samples.items() if holds_clocks(sample) or holds_hour_ranges(sample)][:1]
