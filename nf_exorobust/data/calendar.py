"""Columns that no user has to give: the calendar, and which series a window is from.

Each one's name says all that is needed to compute it, such as "@holiday(Europe/Berlin,DE-BY)". So a saved model
carries its calendar in its list of covariates.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

import numpy as np
import pandas as pd

from nf_exorobust.data.clock import DAY, microseconds
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.windows import Roster

SERIES = "@series"
DAYS_IN_A_YEAR = 365.25
_NAME = re.compile(r"@(?P<part>\w+)\((?P<zone>[^,]*),(?P<region>[^,]*)\)")


class Part(StrEnum):
    """What a calendar column holds. The first four run from 0 up to 1, and the others count holidays."""

    TIME_OF_DAY = "time_of_day"
    WEEKDAY = "weekday"
    TIME_OF_MONTH = "time_of_month"
    TIME_OF_YEAR = "time_of_year"
    HOLIDAY = "holiday"
    BEFORE_A_HOLIDAY = "before_a_holiday"
    AFTER_A_HOLIDAY = "after_a_holiday"


HOLIDAY_LEADS = {Part.HOLIDAY: 0, Part.BEFORE_A_HOLIDAY: 1, Part.AFTER_A_HOLIDAY: -1}  # days, or longer steps


@dataclass(frozen=True)
class CalendarColumn:
    """One column of the calendar.

    Attributes:
        part: What it holds.
        zone: The time zone of the clock on the wall. Empty if times are taken as they are given.
        region: Whose holidays: a country such as "DE", or a part of one such as "DE-BY".
    """

    part: Part
    zone: str = ""
    region: str = ""

    @classmethod
    def named(cls, name: str) -> CalendarColumn | None:
        """The column of this name, or None for a name of the user's."""
        match = _NAME.fullmatch(str(name))
        if match is None or match["part"] not in list(Part):
            return None
        return cls(Part(match["part"]), match["zone"], match["region"])

    @property
    def name(self) -> str:
        """Its name among a model's covariates."""
        return f"@{self.part}({self.zone},{self.region})"

    def values(self, times: pd.Index, grid: Grid) -> np.ndarray:
        """At these times."""
        local = replace(grid, zone=self.zone or None).local(times)
        match self.part:
            case Part.TIME_OF_DAY:
                return microseconds(local) % DAY / DAY
            case Part.WEEKDAY:
                return local.day_of_week.to_numpy() / 7
            case Part.TIME_OF_MONTH:
                return (local.day.to_numpy() - 1) / local.days_in_month.to_numpy()
            case Part.TIME_OF_YEAR:
                return (local.day_of_year.to_numpy() - 1) / DAYS_IN_A_YEAR
        days = days_per_row(grid)
        first_day = microseconds(local) // DAY + HOLIDAY_LEADS[self.part] * days
        holidays = _holidays(self.region, local.year.min() - 1, local.year.max() + 1)
        return np.searchsorted(holidays, first_day + days) - np.searchsorted(holidays, first_day)


def is_supplied(name: str) -> bool:
    """Whether a covariate is one of these, and so in no frame of the user's."""
    return name == SERIES or CalendarColumn.named(name) is not None


def calendar_values(names: Sequence[str], roster: Roster, series: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The calendar columns `names` at `positions` of `series`, which is broadcast against them: [name, ...]."""
    row, times = pd.factorize(roster.times(series, positions))
    values = [column.values(times, roster.grid) for name in names if (column := CalendarColumn.named(name))]
    return np.array(values, dtype=np.float32)[:, row.reshape(positions.shape)]


def series_codes(known: pd.Index, roster: Roster) -> np.ndarray:
    """The column `SERIES` for each series of the roster: its place among the `known` names from 1, or else 0."""
    return known.get_indexer(roster.labels) + 1


def days_per_row(grid: Grid) -> int:
    """The days that one row stands for, and at least 1."""
    if grid.within_a_day or grid.slots_per_week is not None:
        return 1
    first, second = grid.times(np.arange(2), 0, np.dtype("datetime64[us]"))
    return int((second - first).days)


def check_region(region: str) -> str:
    """`region` in capitals, if the holidays package knows it."""
    try:
        _holidays(str(region).upper(), 2000, 2000)
    except NotImplementedError as error:
        raise ValueError(
            f"Unknown holidays={region!r} ({error}). Give a country's code such as 'DE', or a region's such as 'DE-BY'."
        ) from error
    return region.upper()


@lru_cache(maxsize=64)
def _holidays(region: str, first_year: int, last_year: int) -> np.ndarray:
    """The holidays of those years, as days since 1970, in order."""
    import holidays  # it takes a tenth of a second, which only those who ask for holidays should pay

    country, _, subdivision = region.partition("-")
    dates = holidays.country_holidays(country, subdivision or None, years=range(first_year, last_year + 1))
    return np.array(sorted(dates), dtype="datetime64[D]").astype(np.int64)
