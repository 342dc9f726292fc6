"""Which columns of a table hold its time."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from nf_exorobust.data.files.cells import looks_like_date, looks_like_number, most, sample_of
from nf_exorobust.data.files.clocks import offset_of
from nf_exorobust.data.files.messages import Question
from nf_exorobust.data.files.names import (
    START_WORDS,
    TIME_WORDS,
    UTC_WORDS,
    need_column,
    plain_name,
    says,
    words_of,
)
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.files.stamps import COMPACT, COUNTER, UNIX, Times, number_format, read_stamps
from nf_exorobust.data.files.time_parts import (
    Part,
    date_parts,
    dates_from_parts,
    holds_clocks,
    part_named,
    parts_among,
    with_time_of_day,
)
from nf_exorobust.data.frames import listed
from nf_exorobust.data.steps import evenness

COUNTER_NAMES = ["ds", "timestamp", "datetime", "date", "datum", "time", "zeit", "period", "month", "timeidx", "step"]
COUNTER_NAMES += ["t", "week", "day", "hour"]
CLOCK_WORDS = START_WORDS | {"time", "zeit", "uhrzeit", "hour", "heure", "heures", "hora", "ora", "tijd"}
ROWS_FOR_REPEATS = 100_000
MOSTLY_EVEN = 0.5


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


def find_time_axis(cells: pd.DataFrame, ids: Sequence[str], reading: Reading, known: Spelling) -> TimeAxis:
    """`ids` are the columns that are known to name the series."""
    samples = {name: sample_of(cells[name]) for name in cells if name not in ids}
    dated = [name for name, sample in samples.items() if _holds_dates(cells[name], sample)]
    given = [need_column(name, cells.columns) for name in listed(reading.time_col)]
    if len(given) > 1:
        times, used = _from_given_columns(cells[given], reading, known), given
    else:
        times, used = _dates_or_times(cells, given or dated, list(samples), reading, known)
        others = {name: sample for name, sample in samples.items() if name not in (*used, *dated)}
        if (finer := _time_of_day_columns(others)) and _needs(times, cells, finer, [*ids, *_labels(others)]):
            times, used = with_time_of_day(times, cells[finer], known), [*used, *finer]
    if times.offset is None and not times.counts_rows:
        times = replace(times, offset=_offset_in_header(used[-1]))
    return TimeAxis(times, used, [name for name in dated if name not in used])


def _holds_dates(cells: pd.Series, sample: list[str]) -> bool:
    if cells.dtype.kind == "M":
        return True
    if not most(list(map(looks_like_number, sample))):
        return most(list(map(looks_like_date, sample)))
    if not says(str(cells.name), TIME_WORDS):
        return False
    return number_format(cells, sample) not in (COUNTER, None)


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


def _dates_or_times(
    cells: pd.DataFrame, dated: list[str], headers: list[str], reading: Reading, known: Spelling
) -> tuple[Times, list[str]]:
    """From the first source that the table has: whole dates, their parts, a number that is one, or a counter."""
    if len(dated) > 1:
        return _choose(cells[dated], reading, known)
    if dated:
        return read_stamps(cells[dated[0]], reading, known), dated
    parts = parts_among(headers)
    used = [parts[part] for part in date_parts(parts)]
    if len(used) > 1:
        return dates_from_parts(cells, parts), used
    numbered = [name for name in headers[:1] if number_format(cells[name], sample_of(cells[name])) in (COMPACT, UNIX)]
    named = [name for wanted in COUNTER_NAMES for name in headers if plain_name(name) == wanted]
    for name in [*numbered, *named][:1]:
        return read_stamps(cells[name], reading, known), [name]
    if used:
        return dates_from_parts(cells, parts), used
    raise ValueError(
        f"There is no column of dates among {list(cells.columns)}. Name it with time_col (--time), or check "
        "header (--header) and separator (--separator)."
    )


def _choose(columns: pd.DataFrame, reading: Reading, known: Spelling) -> tuple[Times, list[str]]:
    """One of several columns of dates. Each rule keeps the columns that meet it, unless none does."""
    names = list(columns)
    rules: list[Callable[[str], bool]] = [
        lambda name: name == "ds",
        lambda name: len(set(sample_of(columns[name]))) > 1,  # not the day of the export
        lambda name: says(name, UTC_WORDS) and not _is_a_remark(name),
        lambda name: says(name, START_WORDS) and len(_other_words(names, name)) == 0,
    ]
    for rule in rules:
        names = [name for name in names if rule(name)] or names
    if len(names) == 1:
        return read_stamps(columns[names[0]], reading, known), names

    candidates, questions = {}, []
    for name in names:
        with suppress(ValueError):
            try:
                candidates[name] = read_stamps(columns[name], reading, known)
            except Question as question:
                questions.append(question)
    if len(candidates) == len(names):
        even = {name: times for name, times in candidates.items() if evenness(times.written) > MOSTLY_EVEN}
        candidates = even or candidates
        for name, times in sorted(candidates.items(), key=lambda item: item[1].offset is None):
            if all(_says_all_of(times, other) for other in candidates.values()):
                return times, [name]
    line = columns.index[0]
    shown = " and ".join(f"{name!r} ({str(columns[name].iloc[0]).strip()})" for name in names)
    raise Question(f"Line {line} has dates in {shown}. Name the one to forecast over with time_col (--time).")


_REMARK_WORDS = frozenset(
    {"issued", "issue", "created", "updated", "modified", "published", "publish", "evaluated", "run", "reference"}
)
_END_WORDS = frozenset({"end", "ending", "ende", "to", "bis", "fin", "hasta", "until", "stop"})


def _is_a_remark(name: str) -> bool:
    """Whether a column says when its row was made, and not what time it is about."""
    return says(name, _REMARK_WORDS)


def _other_words(names: list[str], start: str) -> list[str]:
    """The columns that are neither `start` nor the end of its range."""
    return [name for name in names if name != start and not says(name, _END_WORDS) and not _is_a_remark(name)]


def _says_all_of(times: Times, other: Times) -> bool:
    """Whether `other` holds the same times, or only their days or months."""
    mine, theirs = times.written, other.written
    if times.offset is not None and other.offset is not None and mine.nunique() >= theirs.nunique():
        return bool((mine - times.offset == theirs - other.offset).all())
    if times.offset is not None and other.has_clock:  # the same in local time
        return bool(((mine - theirs).abs() <= pd.Timedelta(hours=14)).all() and (mine - theirs).nunique() <= 2)
    days = mine.dt.normalize()
    is_finer = mine.nunique() > theirs.nunique()
    coarser = [days, days - pd.to_timedelta(days.dt.day - 1, unit="D")] if is_finer else []
    return any((theirs == same).all() for same in [mine, *coarser])


def _time_of_day_columns(samples: dict[str, list[str]]) -> list[str]:
    """The columns that could add the time of day to a date: a clock, or else an hour or a numbered period."""
    clocks = [name for name, sample in samples.items() if holds_clocks(sample)]
    named = [name for name in clocks if says(name, CLOCK_WORDS) or part_named(name)]
    parts = parts_among([name for name, sample in samples.items() if most([_is_numbered(cell) for cell in sample])])
    if named:
        return [max(named, key=lambda name: (says(name, START_WORDS), -len(words_of(name))))]
    if Part.HOUR in parts:
        return [parts[Part.HOUR], *[parts[part] for part in (Part.MINUTE, Part.PERIOD) if part in parts][:1]]
    return [parts[Part.PERIOD]] if Part.PERIOD in parts else clocks[:1]


def _is_numbered(cell: str) -> bool:
    return re.fullmatch(r"[A-Za-z]{0,2} ?\d{1,4}(\.0|[Xx*]| ?[-\u2013] ?\d\d?)?", cell) is not None


def _labels(samples: dict[str, list[str]]) -> list[str]:
    """The columns of words, any of which may name the series."""
    return [
        name
        for name, sample in samples.items()
        if most([cell[0].isalpha() for cell in sample]) and not part_named(name)
    ]


def _needs(dates: Times, cells: pd.DataFrame, finer: list[str], labels: list[str]) -> bool:
    """Whether the `finer` columns are part of the time. The time of sunrise, with one row a day, is a covariate."""
    if dates.counts_rows or dates.has_clock:
        return False
    rows = cells.head(ROWS_FOR_REPEATS)
    keys = rows[labels].set_axis(range(len(labels)), axis=1).assign(day=dates.written.head(ROWS_FOR_REPEATS).array)
    days, moments = len(keys.drop_duplicates()), len(keys.assign(clock=rows[finer[0]].array).drop_duplicates())
    is_plainly_named = plain_name(finer[0]) in CLOCK_WORDS or part_named(finer[0]) is not None
    is_one_clock = rows[finer[0]].nunique() == 1 and holds_clocks(sample_of(rows[finer[0]]))
    return moments > days or (is_plainly_named and (is_one_clock or days <= 2))


def _offset_in_header(name: str) -> pd.Timedelta | None:
    """From a header such as "time_utc" or "Date (GMT+1)"."""
    if not says(name, UTC_WORDS) or re.search(r"(?:utc|gmt) ?/|/ ?(?:utc|gmt)", name):  # "GMT/BST" is local time
        return None
    found = re.search(r"(?:utc|gmt) ?[+-]\d\d?(?::?\d\d)?", name)
    return offset_of(found[0] if found else "UTC")
