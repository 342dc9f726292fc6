"""The date in a column of times: one format for all its rows, or a question."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.files.cells import Distinct, month_number, sample_of
from nf_exorobust.data.files.messages import Question, cell_at
from nf_exorobust.data.files.names import WEEK_WORDS, says
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.steps import evenness

YEARS = range(1700, 2260)
EVEN = 0.9  # of the steps between dates, for a reading to count as regular
TIE = 0.01  # in evenness
CLOSER = 2  # times, in the span of its dates, for a reading to be the likelier one
ORDERS = {3: ("ymd", "dmy", "mdy"), 2: ("ym", "my"), 1: ("y",)}  # by the number of fields
ISO_WEEK = "%G-W%V-%u"
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_THREE_NUMBERS = re.compile(r"\d+[./-]\d+[./-]\d+")
_LEADING_WORD = re.compile(r"([^\W\d_]{2,13})\.?,? +(?=\d+\D+\d|[^\W\d_]{3})")
_END_OF_RANGE = re.compile(r" +(?:-|\u2013|to|bis) +\S.*\d.*|(?<=\d{4}-\d\d-\d\d)/.*|(?<=\.\d{4})-\d.*")
_WORD = re.compile(r"[^\W\d_]{3,}\.?")
_FIELD = re.compile(r"(\d+|[a-z]{3})")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(st|nd|rd|th)\b| de(?= )", ""),
        (r"^(\d{4})[ -]?w(\d\d?)$", r"\1-W\2-1"),
        (r"^(\d{4})-?w(\d\d)-?([1-7])$", r"\1-W\2-\3"),
        (r"^(\d{4})[ -]?m(\d\d?)$", r"\1-\2"),
        (r"^q([1-4])[ /-]?(\d{4})$", r"\2q\1"),
        (r"^(\d{4})[ -]?q([1-4])$", lambda found: f"{found[1]}-{3 * int(found[2]) - 2:02}"),
    )
]


class Dates(NamedTuple):
    """Midnights, and the strptime format that gave them."""

    days: pd.Series
    format: str


def read_dates(cells: pd.Series, reading: Reading, known: Spelling) -> Dates:
    """`cells` hold a date and no time of day. A range gives its start."""
    distinct = Distinct.of(cells)
    written = distinct.cells
    if reading.time_format:
        return Dates(distinct.to_rows(in_format(written, reading.time_format)), reading.time_format)

    is_weekly = says(str(cells.name), WEEK_WORDS)
    plain = [_plain(cell) for cell in written.tolist()]
    text = pd.Series([date for _, date in plain], written.index)
    if is_weekly:
        text = text.str.replace(r"^(\d{4})[/-]?(\d\d)$", r"\1-W\2-1", regex=True)
    formats = _formats_for(sample_of(text))
    readings = {one: _parse(text, one) for one in formats if _suits(one, reading.dayfirst)}
    fitting = {one: days for one, days in readings.items() if days.notna().all()}
    if not fitting and known.date_format in formats and (days := _parse(text, known.date_format)).notna().all():
        fitting = {known.date_format: days}  # as before, so `dayfirst` was set for another file
    if not fitting:
        raise _no_date(written, readings, reading.dayfirst)
    fitting = _on_their_weekdays(fitting, np.array([weekday for weekday, _ in plain]), written)
    if known.date_format in fitting:
        chosen = known.date_format
    else:
        chosen = _only_reading(_with_the_year_placed(fitting, order_is_given=reading.dayfirst is not None), written)
    return Dates(distinct.to_rows(fitting[chosen]), chosen)


def in_format(cells: pd.Series, time_format: str) -> pd.Series:
    """The cells in the user's own format. Times with an offset come back in UTC."""
    try:
        times = pd.to_datetime(cells, format=time_format, errors="coerce", utc=True).dt.tz_localize(None)
    except (ValueError, re.error) as error:
        raise ValueError(f"time_format={time_format!r} is no strptime format, such as '%d/%m/%Y': {error}") from error
    if "%" not in time_format or times.isna().any():
        where = cell_at(cells, times.isna())
        raise ValueError(f"{where} does not fit time_format={time_format!r}. Fix that line, or the format.")
    return times.dt.as_unit("us")


def is_in_use(time_format: str, row: list[str]) -> bool:
    """Whether any cell of a row, or its date alone, has this format."""
    dates = [re.split(r"[T ]\d+:", cell)[0] for cell in row]
    return bool(pd.to_datetime([*row, *dates], format=time_format, errors="coerce", utc=True).notna().any())


def _plain(cell: str) -> tuple[int, str]:
    """The weekday that a cell names in English, or -1, and its date with any month in English."""
    if _THREE_NUMBERS.fullmatch(cell):  # the common case, which needs none of the rest
        return -1, cell
    text, weekday = _END_OF_RANGE.sub("", cell.lower()), -1
    if (word := _LEADING_WORD.match(text)) and not month_number(word[1]):
        text = text[word.end() :]
        weekday = WEEKDAYS.index(word[1][:3]) if word[1][:3] in WEEKDAYS else -1
    text = _WORD.sub(lambda word: MONTHS[month - 1] if (month := month_number(word[0])) else word[0], text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return weekday, text


def _formats_for(sample: list[str]) -> list[str]:
    """Every format that could give the commonest shape among these dates."""
    shapes = Counter(re.sub(r"\d+", lambda field: "0" * max(2, len(field[0])), text) for text in sample)
    shape = max(shapes, key=shapes.__getitem__, default="")
    if shape == "0000-W00-00":
        return [ISO_WEEK]
    compact = {"00000000": ["%Y%m%d"], "000000": ["%Y%m"]}
    if shape in compact:
        return compact[shape]
    pieces = _FIELD.split(shape.replace("%", "%%"))
    formats = []
    for order in ORDERS.get(len(pieces[1::2]), ()):
        directives = [_directive(part, field) for part, field in zip(order, pieces[1::2], strict=True)]
        has_year_to_tell = len(order) == 3 or "%Y" in directives or "%b" in directives
        is_unheard_of = directives == ["%y", "%b", "%d"]
        if all(directives) and has_year_to_tell and not is_unheard_of:
            spelt = list(pieces)
            spelt[1::2] = directives
            formats.append("".join(spelt))
    return formats


def _directive(part: str, field: str) -> str:
    """For a field as the year, the month or the day. Empty if it cannot be that."""
    if field.isalpha():
        return "%b" if part == "m" else ""
    if len(field) == 4:
        return "%Y" if part == "y" else ""
    return f"%{part}" if len(field) == 2 else ""


def _suits(date_format: str, dayfirst: bool | None) -> bool:
    starts_with_day_or_month = date_format.startswith(("%d", "%m")) and "%d" in date_format and "%m" in date_format
    return dayfirst is None or not starts_with_day_or_month or date_format.startswith("%d") == dayfirst


def _parse(text: pd.Series, date_format: str) -> pd.Series:
    days = pd.to_datetime(text, format=date_format, errors="coerce").dt.as_unit("us")
    if date_format in ("%Y%m%d", "%Y%m"):  # strptime would take a field of one digit
        days = days.where(text.str.len() == len(date_format) + 2)
    days = days.where((days.dt.year >= YEARS.start) & (days.dt.year < YEARS.stop))
    return _in_one_stretch(days) if "%y" in date_format else days


def _in_one_stretch(days: pd.Series) -> pd.Series:
    """strptime puts the year 68 in 2068 and 69 in 1969. In a series that runs through both, 68 is 1968."""
    years = np.unique(days.dropna().dt.year)
    if len(years) < 2:
        return days
    gaps = np.diff(years)
    round_the_century = years[0] + 100 - years[-1]
    if gaps.max() <= round_the_century:
        return days
    return days.where(days.dt.year <= years[gaps.argmax()], days - pd.DateOffset(years=100))


def _no_date(written: pd.Series, readings: dict[str, pd.Series], dayfirst: bool | None) -> ValueError:
    best = max(readings, key=lambda one: readings[one].count(), default=None)
    if best is None or not readings[best].count():
        where = cell_at(written, written.notna())
        check = "Check dayfirst, or set" if dayfirst is not None else "Set"
        return ValueError(f"{where} is not a date. {check} time_format (--time-format) or time_col (--time).")
    check = "Check dayfirst (--dayfirst, --monthfirst), or fix" if dayfirst is not None else "Fix"
    where = cell_at(written, readings[best].isna())
    return ValueError(f"{where} is not a date in the format of the other rows, {best}. {check} or remove that line.")


def _on_their_weekdays(fitting: dict[str, pd.Series], weekdays: np.ndarray, written: pd.Series) -> dict[str, pd.Series]:
    """The readings that agree with the weekdays which the cells name."""
    if (weekdays < 0).any():
        return fitting
    wrong = {one: days.dt.day_of_week != weekdays for one, days in fitting.items()}
    agreeing = {one: days for one, days in fitting.items() if not wrong[one].any()}
    if not agreeing:
        where = cell_at(written, min(wrong.values(), key=pd.Series.sum))
        raise ValueError(f"{where} is not on that weekday. Check dayfirst (--dayfirst, --monthfirst), or fix the line.")
    return agreeing


def _only_reading(fitting: dict[str, pd.Series], written: pd.Series) -> str:
    (first, days), *others = fitting.items()
    if "%d" not in first and "%y" in first and (days.dt.month.diff() == 0).mean() > 0.5:
        where = cell_at(written, written.notna())
        raise Question(f"{where} may be a day with no year. If not, set time_format (--time-format '{first}').")
    for _, other_days in others:
        if not (differs := days != other_days).any():
            continue
        where = cell_at(written, differs)
        if not any(one.startswith("%y") for one in fitting):
            raise Question(f"{where} could have the day or the month first. Set dayfirst (--dayfirst, --monthfirst).")
        choices = " or ".join(map(repr, fitting))
        raise Question(f"{where} could have the year first or last. Set time_format (--time-format) to {choices}.")
    return first


class _Spread(NamedTuple):
    """How the dates lie under the best of some readings."""

    span: pd.Timedelta
    evenness: float

    @classmethod
    def of(cls, readings: dict[str, pd.Series]) -> _Spread:
        return cls(min(days.max() - days.min() for days in readings.values()), max(map(evenness, readings.values())))

    @property
    def is_even(self) -> bool:
        return self.evenness >= EVEN


def _with_the_year_placed(fitting: dict[str, pd.Series], order_is_given: bool) -> dict[str, pd.Series]:
    """Nearly any date with a short year also reads backwards, but then its rows scatter over the decades.

    With `order_is_given`, the user has said whether the day or the month comes first, and so that no year does.
    """
    year_first = {one: days for one, days in fitting.items() if one.startswith("%y")}
    year_last = {one: days for one, days in fitting.items() if one not in year_first}
    if not year_first or not year_last:
        return fitting
    first, last = _Spread.of(year_first), _Spread.of(year_last)
    if last.is_even and not first.is_even:
        return year_last
    if first.is_even and not last.is_even:
        return fitting if order_is_given else year_first
    if first.is_even and first.evenness > last.evenness + TIE:
        return fitting
    if order_is_given:
        return year_last if last.span <= first.span else fitting
    return year_last if CLOSER * last.span < first.span else fitting
