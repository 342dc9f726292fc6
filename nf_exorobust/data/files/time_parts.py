"""A time that is spread over several columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum, auto

import pandas as pd

from nf_exorobust.data.files.cells import Distinct, as_text, extract, month_number, most, sample_of
from nf_exorobust.data.files.clocks import CLOCK, read_clocks, read_offsets
from nf_exorobust.data.files.dates import ISO_WEEK
from nf_exorobust.data.files.messages import cell_at
from nf_exorobust.data.files.names import YEAR_WORDS, plain_name
from nf_exorobust.data.files.options import Spelling
from nf_exorobust.data.files.stamps import Numbering, Times
from nf_exorobust.data.frames import TEXT

MINUTES_IN_A_DAY = 24 * 60
PERIOD_MINUTES = (60, 30, 15, 10, 5)
SETTLEMENT_MINUTES = 30
SHORTEST_DAY, LONGEST_DAY = 23, 25  # hours
MOST_OF_A_YEAR = pd.Timedelta(days=270)


class Part(StrEnum):
    """What a column of numbers adds to the time."""

    YEAR = auto()
    QUARTER = auto()
    MONTH = auto()
    WEEK = auto()
    DAY = auto()
    DAY_OF_YEAR = auto()
    HOUR = auto()
    MINUTE = auto()
    PERIOD = auto()


_NAMES = {
    Part.YEAR: f"(iso|calendar)?({'|'.join(YEAR_WORDS)})",
    Part.QUARTER: r"quarter|qtr|quartal|trimestre",
    Part.MONTH: r"month(num|number|name)?|mo|mon|mm|monat|mois|mes|mese|maand",
    Part.WEEK: r"(iso|calendar)?week(num|number|ofyear)?|wk|kw|woche|semaine|semana",
    Part.DAY: r"day(ofmonth)?|dy|dd|da|tag|jour|dia|giorno|dag",
    Part.DAY_OF_YEAR: r"doy|dayofyear|yday",
    Part.HOUR: r"(delivery|opr|trading|market)?(hour|hr)(end|ending|beginning|ofday)?"
    r"|time|he|hh|stunde|heures?|hora|ora|uur",
    Part.MINUTE: r"minutes?|min|mn|mi|mm2",
    Part.PERIOD: r"(settlement|trading|delivery)?(period[oe]?|interval)(id|number)?"
    r"|sp|isp|ptu|slot|(time)?block|halfhour",
}
_CLOCK_AND_TAIL = rf"^(?P<clock>{CLOCK})(?P<tail>.*)$"
_DOTTED_CLOCK = r"^(\d\d?)\.([0-5]\d)\.00$"
_STARTS_AS_A_CLOCK = re.compile(f"{CLOCK}|{_DOTTED_CLOCK}")
# "7", "HE07", "7-8", or "2X" for the hour that comes twice
_NUMBERED = "^(?i:he|h|q|w|kw|sp)? ?(?P<number>[0-9]{1,4})(?:[Xx*ABab]| ?[-\u2013] ?[0-9]{1,2})?$"


def part_named(header: str) -> Part | None:
    """The part of a time that a header names."""
    name = plain_name(header)
    return next((part for part, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


def parts_among(headers: Sequence[str]) -> dict[Part, str]:
    """The first header for each part."""
    return {part: header for header in reversed(headers) if (part := part_named(header))}


def holds_clocks(sample: list[str]) -> bool:
    """Whether these cells are times of day, with no date."""
    return most([_STARTS_AS_A_CLOCK.match(cell) is not None for cell in sample])


def holds_hour_ranges(sample: list[str]) -> bool:
    """Whether these cells are such as "07 - 08"."""
    ends = [re.fullmatch(r"(\d\d?) ?[-\u2013] ?(\d\d?)", cell) for cell in sample]
    return most([found is not None and (int(found[2]) - int(found[1])) % 24 == 1 for found in ends])


def holds_numbering(sample: list[str]) -> bool:
    """Whether these cells number hours or periods."""
    return most([re.fullmatch(_NUMBERED, cell.removesuffix(".0")) is not None for cell in sample])


def date_parts(parts: dict[Part, str]) -> list[Part]:
    """The parts that make up the finest date."""
    for finer in ([Part.MONTH, Part.DAY], [Part.DAY_OF_YEAR], [Part.WEEK], [Part.MONTH], [Part.QUARTER], []):
        if all(part in parts for part in [Part.YEAR, *finer]):
            return [Part.YEAR, *finer]
    return []


def dates_from_parts(cells: pd.DataFrame, parts: dict[Part, str]) -> Times:
    """Dates from a year, with a month and a day, an ISO week or the like. Each is the first day of its period."""
    used = date_parts(parts)
    numbers = {part: _whole_numbers(cells[parts[part]]) for part in used}
    if Part.QUARTER in numbers:
        numbers[Part.MONTH] = 3 * numbers.pop(Part.QUARTER) - 2
    text = [column.astype(TEXT) for column in numbers.values()]
    joined = text[0].str.cat(text[1:], sep="-") if text[1:] else text[0]
    if Part.WEEK in used:
        joined, date_format = joined + "-1", ISO_WEEK.replace("-W", "-")
    else:
        directives = {Part.YEAR: "%Y", Part.MONTH: "%m", Part.DAY: "%d", Part.DAY_OF_YEAR: "%j"}
        date_format = "-".join(directives[part] for part in numbers)
    days = pd.to_datetime(joined, format=date_format, errors="coerce").dt.as_unit("us")
    cells = joined.rename(" + ".join(parts[part] for part in used))
    if days.isna().any():
        where = cell_at(cells, days.isna())
        raise ValueError(f"{where} is not a date. Fix or remove that line, or set time_col (--time).")
    wraps = (days.diff() < -MOST_OF_A_YEAR) & (numbers[Part.YEAR].diff() == 0) & ~days.duplicated()
    if len(used) == 2 and wraps.any():
        raise ValueError(
            f"{cell_at(cells, wraps)} follows the end of that year, as in a fiscal year. Give each month its calendar "
            "year, and each week its ISO year."
        )
    return Times(days, ", ".join(part.replace("_", " ") for part in used))


def _whole_numbers(cells: pd.Series) -> pd.Series:
    """Whole numbers, from cells such as "7", "HE07", "7-8" or "July"."""
    distinct = Distinct.of(as_text(cells))
    numbers = pd.to_numeric(extract(distinct.cells, _NUMBERED)["number"], errors="coerce")
    numbers = numbers.fillna(distinct.cells.map(month_number).astype(float))
    if numbers.isna().any():
        where = cell_at(distinct.cells, numbers.isna())
        raise ValueError(f"{where} is not a whole number. Fix or remove that line, or set time_col (--time).")
    return distinct.to_rows(numbers.astype("int64"))


def with_time_of_day(dates: Times, columns: pd.DataFrame, known: Spelling) -> Times:
    """`dates`, with a clock, an hour or a numbered period from the first of `columns`. Minutes may follow an hour."""
    first = columns.iloc[:, 0]
    if holds_clocks(sample_of(first)):
        return _with_clock(dates, as_text(first))
    numbers = _whole_numbers(first)
    if part_named(str(first.name)) is Part.PERIOD:
        return _with_periods(dates, numbers, known)
    if numbers.max() >= 100:  # 930 is 09:30
        return _with_clock(dates, numbers.astype(TEXT).str.zfill(4).str.replace(r"(..)$", r":\1", regex=True))
    return _with_hours(dates, numbers, columns.iloc[:, 1] if columns.shape[1] > 1 else None)


def _with_clock(dates: Times, text: pd.Series) -> Times:
    parts = extract(text.str.replace(_DOTTED_CLOCK, r"\1:\2", regex=True), _CLOCK_AND_TAIL)
    if (lacking := parts["clock"] == "").any():
        raise ValueError(f"{cell_at(text, lacking)} is no time of day. Fix or remove that line.")
    clocks = read_clocks(parts["clock"].rename(text.name))
    offset = read_offsets(parts["tail"], clocks, text)
    return replace(dates, written=dates.written + clocks, form=f"{dates.form} and a time of day", offset=offset)


def _minutes(counts: pd.Series) -> pd.Series:
    return (counts * 60 * 10**6).astype("timedelta64[us]")


def _with_hours(dates: Times, hours: pd.Series, finer: pd.Series | None) -> Times:
    if (is_wrong := hours > LONGEST_DAY).any():
        raise ValueError(f"{cell_at(hours, is_wrong)} is no hour of a day. Fix that line, or set time_col (--time).")
    minutes, counts_from_one = 60 * hours, hours.min() > 0
    if finer is not None and part_named(str(finer.name)) is Part.PERIOD:  # such as 1 to 4, within each hour
        within = _whole_numbers(finer)
        step = 60 // max(1, within.max())
        minutes += step * (within - within.max()) if counts_from_one else step * (within - 1)
    elif finer is not None:
        minutes, counts_from_one = minutes + _whole_numbers(finer), False
    since_midnight = _minutes(minutes)
    form = f"{dates.form} and the hour{' that ends then' if counts_from_one and hours.max() >= 24 else ''}"
    numbering = Numbering(dates.written, since_midnight) if counts_from_one else None
    return replace(dates, written=dates.written + since_midnight, form=form, numbering=numbering)


def _with_periods(dates: Times, periods: pd.Series, known: Spelling) -> Times:
    minutes = known.period_minutes or _period_minutes(periods, dates.written)
    if (is_wrong := (periods < 1) | (periods * minutes > 60 * LONGEST_DAY)).any():
        where = cell_at(periods, is_wrong)
        raise ValueError(f"{where} is no period of {minutes} minutes, counted from 1. Fix that line.")
    return replace(
        dates,
        written=dates.written + _minutes((periods - 1) * minutes),
        form=f"{dates.form} and a period of {minutes} minutes, from its start",
        numbering=Numbering(dates.written, _minutes(periods * minutes), minutes),
    )


def _period_minutes(periods: pd.Series, days: pd.Series) -> int:
    """From the number of the last period of most days."""
    last = periods.groupby(days.to_numpy()).max().quantile(0.5, interpolation="higher")
    if "settlement" in str(periods.name) and last <= 60 * LONGEST_DAY // SETTLEMENT_MINUTES:
        return SETTLEMENT_MINUTES
    for minutes in PERIOD_MINUTES:
        if abs(last * minutes - MINUTES_IN_A_DAY) <= 60:
            return minutes
    raise ValueError(
        f"{cell_at(periods, periods == last)} is a day's last period, so their length is not known. "
        "Give whole days of 24, 48, 96, 144 or 288 periods, or name the column of times with time_col (--time)."
    )
