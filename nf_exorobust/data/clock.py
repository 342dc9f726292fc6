"""Times and frequencies as whole numbers."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from nf_exorobust.data.frames import Freq

# Clocks count microseconds.
HOUR = 3_600_000_000
DAY = 24 * HOUR
WEEK = 7 * DAY
FIRST_MONDAY = 4 * DAY  # 5 January 1970
# Months differ in length, so a calendar's clock gives each of its periods the same room, enough for a year.
CALENDAR_PERIOD = 400 * DAY
CALENDAR_YEARS = ("1700", "2260")


def instants(times: pd.Index) -> np.ndarray:
    """Times as whole numbers that keep their order: microseconds, in UTC if they have a zone."""
    return microseconds(times) if isinstance(times, pd.DatetimeIndex) else times.to_numpy(np.int64)


def microseconds(times: pd.Index) -> np.ndarray:
    """Since 1970."""
    moments = times if times.tz is None else times.tz_convert(None)
    return moments.to_numpy().astype("datetime64[us]", copy=False).view(np.int64)


class Step(NamedTuple):
    """One step of a frequency."""

    length: int
    seasons: tuple[int, ...] = ()
    is_duration: bool = False  # as an hour is, and a local day is not
    follows_calendar: bool = False


_PERIODS_PER_YEAR = {"W": 52, "SMS": 24, "SME": 24} | {
    prefix + unit + edge: count for unit, count in (("M", 12), ("Q", 4)) for prefix in ("", "B") for edge in "SE"
}


@cache
def step_of(freq: Freq) -> Step:
    """The step of `freq`."""
    if isinstance(freq, int):
        return Step(freq, is_duration=True)
    offset = to_offset(freq)
    if isinstance(offset, offsets.Day):
        return Step(offset.n * DAY, (_PERIODS_PER_YEAR["W"],) if offset.n == 7 else ())
    if isinstance(offset, offsets.Tick):
        return Step(pd.Timedelta(offset) // pd.Timedelta(microseconds=1), is_duration=True)
    year, uneven = divmod(_PERIODS_PER_YEAR.get(offset.rule_code.split("-")[0], 0), offset.n)
    seasons = (year,) if year > 1 and not uneven else ()
    if isinstance(offset, offsets.Week):
        return Step(offset.n * WEEK, seasons)
    return Step(offset.n * CALENDAR_PERIOD, seasons, follows_calendar=True)


@cache
def period_starts(freq: str) -> np.ndarray:
    """The start of every month, quarter or other period of `freq`."""
    return microseconds(pd.date_range(*CALENDAR_YEARS, freq=to_offset(freq).base))
