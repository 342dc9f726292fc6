"""One column of cells as times."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nf_exorobust.data.files.cells import as_text, extract, most, sample_of
from nf_exorobust.data.files.clocks import CLOCK, read_clocks, read_offsets
from nf_exorobust.data.files.dates import YEARS, in_format, read_dates
from nf_exorobust.data.files.messages import cell_at
from nf_exorobust.data.files.names import DATE_WORDS, TIME_WORDS, WEEK_WORDS, says
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.frames import TEXT
from nf_exorobust.data.steps import all_at_the_clock_of

COUNTER, UNIX, EXCEL = "counter", "unix", "excel"  # values of `time_format` that are no strptime format
COMPACT = "compact"
NO_OFFSET = pd.Timedelta(0).as_unit("us")
FIRST_UNIX_SECOND, LAST_UNIX_SECOND = 1e8, 5e9  # 1973 to 2128
FIRST_EXCEL_DAY, LAST_EXCEL_DAY = 20_000, 70_000  # 1954 to 2091
EXCEL_START = pd.Timestamp("1899-12-30")
MOSTLY_COMPACT = 0.9  # of the cells
SHORTEST_UNNAMED_STEP = 60  # seconds. Large numbers that are closer together count rows.

_YEAR, _MONTH, _DAY = r"(?:1[89]|2[01])\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME_OF_DAY = r"(?:[01]\d|2[0-4])(?:[0-5]\d){0,2}"
_COMPACT = re.compile(rf"{_YEAR}{_MONTH}(?:{_DAY}(?:{_TIME_OF_DAY})?)?|{_MONTH}\.{_YEAR}|{_YEAR}\.{_MONTH}")
_COMPACT_WEEK = re.compile(r"(?:19|20)\d\d(?:[0-4]\d|5[0-3])")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")
_DIGITS_AND_CLOCK = re.compile(rf"[\d./-]+ {CLOCK}")
_DATE_AND_CLOCK = rf"^(?P<date>.*?)(?:(?:T|,? +(?:- |at )?|[_:])(?P<clock>{CLOCK})(?P<tail>.*))?$"
# Spellings of the clock that have no colon, and the same with one.
_CLOCK_REWRITES = (
    (r"^(\d{8})[T _:]?(\d\d)(\d\d)(\d\d)(Z?)$", r"\1 \2:\3:\4\5"),
    (r"^(\d{8})[T _:]?(\d\d):?(\d\d)(Z?)$", r"\1 \2:\3\4"),
    (r"^(\d{8})[T _:]?(\d\d)(Z?)$", r"\1 \2:00\3"),
    (r"^(\d+[./-]\d+[./-]\d+)[T ](?:HE ?)?(\d\d?)(Z|[+-]\d\d(?::\d\d)?)?$", r"\1 \2:00\3"),
    (r"^(\d+[./-]\d+[./-]\d+) (\d\d?)\.(\d\d)(?:\.00)?$", r"\1 \2:\3"),
)


class Numbering(NamedTuple):
    """Rows that are numbered within their day, from 1.

    Attributes:
        day: Each row's date.
        end: How long after that midnight its hour or period ends.
        period_minutes: The length of a period, which is stamped with its start. None for hours, which have their end.
    """

    day: pd.Series
    end: pd.Series
    period_minutes: int | None = None


@dataclass(frozen=True)
class Times:
    """The times of a table's rows.

    Attributes:
        written: As the file's clock shows them, or whole numbers for a counter.
        form: How they are spelt, in words or as a strptime format.
        offset: How far `written` is ahead of UTC, if the file says so.
        date_format: The part of `form` that is the date.
        numbering: Set if the time of day is a numbered hour or period.
    """

    written: pd.Series
    form: str
    offset: pd.Series | pd.Timedelta | None = None
    date_format: str | None = None
    numbering: Numbering | None = None

    @property
    def counts_rows(self) -> bool:
        return self.written.dtype.kind != "M"

    @property
    def has_clock(self) -> bool:
        """Whether any time is not a midnight."""
        return not self.counts_rows and not all_at_the_clock_of(self.written, np.datetime64(0, "us"))


def read_stamps(cells: pd.Series, reading: Reading, known: Spelling) -> Times:
    """A column in which each cell is a whole time, or a date."""
    if cells.dtype.kind == "M":
        return _typed(cells)
    sample = sample_of(cells)
    time_format = reading.time_format or number_format(cells, sample)
    if time_format is None and (times := _iso(cells, sample)):
        return times
    text = as_text(cells)
    if time_format in (COUNTER, UNIX, EXCEL):
        return _from_numbers(text, time_format)
    if time_format and re.search("%[HI]", time_format):
        return _in_whole_format(text, time_format)
    return _from_text(text, reading, known)


def number_format(cells: pd.Series, sample: list[str]) -> str | None:
    """What a column of numbers stands for as times. None if it holds other text."""
    plain = [cell.removesuffix(".0") for cell in sample]
    if not most([re.fullmatch(r"-?\d+(\.\d+|e-\d+)?", cell) is not None for cell in plain]):
        return None
    name = str(cells.name)
    fits_weeks = says(name, WEEK_WORDS) and most([bool(_COMPACT_WEEK.fullmatch(cell)) for cell in plain])
    if fits_weeks or sum(bool(_COMPACT.fullmatch(cell)) for cell in plain) >= MOSTLY_COMPACT * len(plain):
        return COMPACT
    numbers = np.unique(pd.to_numeric(plain, errors="coerce").astype(float))
    middle = np.nanmedian(numbers)
    if FIRST_EXCEL_DAY < middle < LAST_EXCEL_DAY and (says(name, DATE_WORDS) or (numbers % 1 > 0).any()):
        return EXCEL
    if (per_second := _ticks_per_second(middle)) is not None:
        steps = np.diff(np.unique(pd.to_numeric(cells.head(len(sample)), errors="coerce").dropna()))
        are_far_apart = not len(steps) or steps.min() >= SHORTEST_UNNAMED_STEP * per_second
        if are_far_apart or says(name, TIME_WORDS - {"ds", "period"}):
            return UNIX
    return COUNTER


def _ticks_per_second(number: float) -> int | None:
    return next(
        (ticks for ticks in (1, 10**3, 10**6, 10**9) if FIRST_UNIX_SECOND < number / ticks < LAST_UNIX_SECOND), None
    )


def _typed(cells: pd.Series) -> Times:
    if cells.isna().any():
        raise ValueError(f"{cell_at(cells, cells.isna())} is not a date. Remove that row.")
    times = pa.array(cells).to_pandas().set_axis(cells.index).rename(cells.name)  # Arrow-backed ones too
    times = pd.to_datetime(times).dt.as_unit("us")
    if times.dt.tz is None:
        return Times(times, "typed times")
    written = times.dt.tz_localize(None)
    return Times(written, "typed times", offset=written - times.dt.tz_convert(None))


def _iso(cells: pd.Series, sample: list[str]) -> Times | None:
    """The common case, at Arrow's speed. None if any cell is of another kind, or has a mistyped year."""
    if not sample or not all(map(_ISO.fullmatch, sample)):
        return None
    try:
        moments = pa.array(cells).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None
    first, last = (np.datetime64(str(year)) for year in (YEARS.start, YEARS.stop))
    if not first <= moments.min() or not moments.max() < last:
        return None
    form = "%Y-%m-%d" + _clock_format(sample[0][len("2024-01-01") + 1 :])
    return Times(pd.Series(moments, cells.index, name=cells.name, copy=False), form, date_format="%Y-%m-%d")


def _in_whole_format(text: pd.Series, time_format: str) -> Times:
    times = in_format(text, time_format)
    without_zone = re.sub(r" ?%[zZ]", "", time_format)
    if without_zone == time_format:
        return Times(times, time_format)
    written = pd.to_datetime(text, format=without_zone, exact=False, errors="coerce").fillna(times)
    return Times(written, time_format, offset=written - times)


def _clock_format(example: str) -> str:
    if not example:
        return ""
    fields = ["%I" if example.lower().endswith(("m", "m.")) else "%H", "%M", "%S"][: example.count(":") + 1]
    return f" {':'.join(fields)}{' %p' if fields[0] == '%I' else ''}"


def _from_numbers(text: pd.Series, time_format: str) -> Times:
    numbers = pd.to_numeric(text, errors="coerce")
    is_wrong = ~np.isfinite(numbers)
    if time_format == COUNTER:
        is_wrong |= numbers % 1 != 0
    if is_wrong.any():
        raise ValueError(
            f"{cell_at(text, is_wrong)} is not a date, nor a whole number that counts rows. Fix that line."
        )
    if time_format == COUNTER:
        return Times(numbers.astype("int64"), "a counter")
    if time_format == EXCEL:
        times = EXCEL_START + pd.to_timedelta(numbers, unit="D")
        return Times(times.dt.round("min").dt.as_unit("us"), "Excel's day numbers")
    per_second = _ticks_per_second(numbers.median()) or 1
    if (is_wrong := numbers.abs() / per_second > LAST_UNIX_SECOND).any():
        raise ValueError(f"{cell_at(text, is_wrong)} is no Unix time in the unit of the other rows. Fix that line.")
    microseconds = (numbers * (1e6 / per_second)).round().astype("int64")
    return Times(microseconds.astype("datetime64[us]"), "Unix time", offset=NO_OFFSET)


def _split_at_the_space(text: pd.Series, sample: list[str]) -> pd.DataFrame | None:
    """As `_DATE_AND_CLOCK` would, but several times as fast. None unless every cell is such as "1/9/2012 0:00"."""
    if not all(map(_DIGITS_AND_CLOCK.fullmatch, sample)):
        return None
    halves = pc.split_pattern(pa.array(text.array), " ", max_splits=1)
    if pc.min(pc.list_value_length(halves)).as_py() < 2:
        return None
    date, clock = (pd.array(pc.list_element(halves, half), dtype=TEXT) for half in (0, 1))
    if not all(re.fullmatch(CLOCK, cell) for cell in clock.unique()):
        return None
    return pd.DataFrame({"date": date, "clock": clock, "tail": ""}, text.index).astype(TEXT)


def _from_text(written: pd.Series, reading: Reading, known: Spelling) -> Times:
    text, sample = written, sample_of(written)
    for pattern, replacement in _CLOCK_REWRITES:
        if most([re.match(pattern, cell) is not None for cell in sample]):
            text = text.str.replace(pattern, replacement, regex=True)
            break
    parts = _split_at_the_space(text, sample)
    if parts is None:
        parts = extract(text, _DATE_AND_CLOCK)
    clocks = read_clocks(parts["clock"].rename(written.name))
    offsets = read_offsets(parts["tail"], clocks, written)
    dates = read_dates(parts["date"].rename(written.name), reading, known)
    form = dates.format + _clock_format(max(sample_of(parts["clock"]), default=""))
    if offsets is None and parts["tail"].str.contains(r"\d").any():
        form += ", the start of a range"
    return Times(dates.days + clocks, form, offsets, dates.format)
