"""The times at which a series has rows, numbered consecutively."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from nf_exorobust.data.clock import CALENDAR_PERIOD, DAY, FIRST_MONDAY, HOUR, WEEK, microseconds, period_starts, step_of
from nf_exorobust.data.frames import Freq

WEEKS_TO_SEE_A_CLOSURE = 3
CHANCE_CLOSURE = 0.001  # the accepted odds that mere holes are taken for one
WORKING_DAYS = (0, 1, 2, 3, 4)


class Located(NamedTuple):
    """Where times lie on a grid."""

    position: np.ndarray  # the number of the step that each falls in
    shift: np.ndarray  # how far into that step; the rows of one series all share it
    is_open: np.ndarray  # False in a step that the grid skips


@dataclass(frozen=True)
class Grid:
    """A frequency, less the steps that never have a row, such as Sundays or nights.

    Attributes:
        freq: One step, as pandas spells it, or a whole number for series that count their rows.
        zone: The user's time zone. With one, naive times within a day are UTC, as `read_series` gives them.
        open_slots: The steps of the week that exist, counted from Monday 00:00. None if all do.
        holidays: Dates that do not exist either.
    """

    freq: Freq
    zone: str | None = None
    open_slots: tuple[int, ...] | None = None
    holidays: tuple[str, ...] = ()

    @classmethod
    def of(cls, freq: Any, zone: str | None = None) -> Grid:
        """The grid of a pandas frequency. Business days and hours become days and hours with closures."""
        if isinstance(freq, int | np.integer):
            return cls(int(freq))
        offset = to_offset(freq)
        if isinstance(offset, offsets.BusinessDay | offsets.BusinessHour) and offset.n == 1:
            return _business_grid(offset, zone)
        if type(offset) is pd.DateOffset:
            raise ValueError(f"freq={freq!r} has no fixed grid. Use a named frequency, such as 'D' or 'MS'.")
        return cls(offset.freqstr, zone)

    def with_closures_of(self, times: pd.Index) -> Grid:
        """This grid without the steps of the week in which none of `times` falls."""
        if self.slots_per_week is None or not len(times):
            return self
        times = times.unique()
        wall = microseconds(_wall_clock(times, self.zone, self.within_a_day))
        slots, counts = np.unique((wall - FIRST_MONDAY) // self.step % self.slots_per_week, return_counts=True)
        weeks = max(1, (wall.max() - wall.min()) // WEEK)
        hole_share = 1 - counts.clip(max=weeks).mean() / weeks
        if len(slots) == self.slots_per_week or not is_closure(np.median(counts), hole_share, self.slots_per_week):
            return self
        return replace(self, open_slots=tuple(slots.tolist()))

    @property
    def counts_rows(self) -> bool:
        """Whether times are whole numbers."""
        return isinstance(self.freq, int)

    @property
    def step(self) -> int:
        """The length of one step on the grid's clock."""
        return step_of(self.freq).length

    @property
    def within_a_day(self) -> bool:
        """Whether steps are hours, minutes or less."""
        return not self.counts_rows and self.step < DAY

    @property
    def rows_per_hour(self) -> int:
        """The rows by which daylight saving lengthens or shortens a day. 0 for steps of over an hour."""
        return HOUR // self.step if self.within_a_day else 0

    @property
    def slots_per_week(self) -> int | None:
        """Steps in a week, closed ones included. None unless a step is a day or divides one."""
        return WEEK // self.step if not self.counts_rows and DAY % self.step == 0 else None

    @property
    def open_days(self) -> int:
        """Days of the week that have rows."""
        return 7 if self.open_slots is None else len({slot * self.step // DAY for slot in self.open_slots})

    @property
    def seasons(self) -> list[int]:
        """Rows in the calendar's cycles, shortest first: [24, 168] for hours, [7] for days, [12] for months."""
        if self.slots_per_week is None:
            return list(step_of(self.freq).seasons)
        week = self.slots_per_week if self.open_slots is None else len(self.open_slots)
        day, uneven = divmod(week, self.open_days)
        cycles = {week} if uneven else {day, week}
        return sorted(rows for rows in cycles if rows > 1)

    def locate(self, times: pd.Index) -> Located:
        """The step that each of `times` falls in."""
        position, shift = np.divmod(self._clock(times), self.step)
        is_open = np.ones(len(times), dtype=bool)
        if self.open_slots is not None:
            position, is_open = self._skip_closed_slots(position)
        if self.holidays:
            skipped = _holiday_positions(self)
            is_open &= ~np.isin(position, skipped)
            position = position - np.searchsorted(skipped, position)
        return Located(position, shift, is_open)

    def times(self, position: np.ndarray, shift: np.ndarray | int, dtype: Any) -> pd.Index:
        """The inverse of `locate`, in the unit and zone of `dtype`."""
        slot = self._with_holidays(position)
        if self.open_slots is not None:
            week, rank = np.divmod(slot, len(self.open_slots))
            slot = week * (WEEK // self.step) + np.array(self.open_slots)[rank]
        clock = slot * self.step + shift
        return pd.Index(clock).astype(dtype) if self.counts_rows else self._from_clock(clock, dtype)

    def phases(self, position: np.ndarray, period: int) -> np.ndarray:
        """Where each position falls in a season of `period` rows."""
        return self._with_holidays(position) % period

    def local(self, times: pd.Index) -> pd.DatetimeIndex:
        """`times` as the clock on the user's wall shows them."""
        return _wall_clock(times, self.zone, self.within_a_day)

    @property
    def _keeps_local_time(self) -> bool:
        """Days and opening hours follow daylight saving. Plain hours do not."""
        return self.open_slots is not None or not step_of(self.freq).is_duration

    def _clock(self, times: pd.Index) -> np.ndarray:
        if self.counts_rows:
            return times.to_numpy(np.int64)
        ticks = microseconds(self.local(times) if self._keeps_local_time else times)
        if not step_of(self.freq).follows_calendar:
            return ticks - FIRST_MONDAY
        starts = period_starts(self.freq)
        period = (np.searchsorted(starts, ticks, side="right") - 1).clip(min=0)
        return period * CALENDAR_PERIOD + (ticks - starts[period])

    def _from_clock(self, clock: np.ndarray, dtype: Any) -> pd.DatetimeIndex:
        if step_of(self.freq).follows_calendar:
            period, into = np.divmod(clock, CALENDAR_PERIOD)
            ticks = period_starts(self.freq).take(period, mode="clip") + into
        else:
            ticks = clock + FIRST_MONDAY
        times = pd.DatetimeIndex(ticks.view("datetime64[us]"))
        own_zone = getattr(dtype, "tz", None)
        if self._keeps_local_time and (own_zone is not None or (self.zone and self.within_a_day)):
            first_pass = np.ones(len(times), dtype=bool)
            times = times.tz_localize(self.zone or own_zone, ambiguous=first_pass, nonexistent="shift_forward")
            times = times.tz_convert(own_zone)
        elif own_zone is not None:
            times = times.tz_localize("UTC").tz_convert(own_zone)
        return times if times.dtype == dtype else times.astype(dtype)

    def _skip_closed_slots(self, slot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Number the open slots only. A closed one gets the number of the next that is open."""
        open_slots = np.array(self.open_slots)
        week, of_week = np.divmod(slot, WEEK // self.step)
        rank = np.searchsorted(open_slots, of_week)
        return week * len(open_slots) + rank, open_slots.take(rank, mode="clip") == of_week

    def _with_holidays(self, position: np.ndarray) -> np.ndarray:
        if not self.holidays:
            return position
        skipped = _holiday_positions(self)
        return position + np.searchsorted(skipped - np.arange(len(skipped)), position, side="right")


def is_closure(weeks: Any, hole_share: Any, slots: int) -> Any:
    """Whether one of `slots` being empty in all of `weeks` is more than holes would explain."""
    return (weeks >= WEEKS_TO_SEE_A_CLOSURE) & (slots * hole_share**weeks < CHANCE_CLOSURE)


def check_zone(zone: str | None) -> str | None:
    """`zone`, if it names a time zone."""
    try:
        return None if zone is None else ZoneInfo(str(zone)).key
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ValueError(f"Unknown timezone {zone!r}. Use a name such as Europe/Berlin.") from error


def _wall_clock(times: pd.Index, zone: str | None, naive_is_utc: bool) -> pd.DatetimeIndex:
    if times.tz is not None:
        return times.tz_convert(zone or times.tz).tz_localize(None)
    if zone and naive_is_utc:
        return times.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    return times


@cache
def _holiday_positions(grid: Grid) -> np.ndarray:
    """The positions that the holidays would have had, in order."""
    midnights = microseconds(pd.DatetimeIndex(grid.holidays)) - FIRST_MONDAY
    slots = (midnights // grid.step)[:, None] + np.arange(DAY // grid.step)
    position, is_open = grid._skip_closed_slots(slots.ravel())
    return np.unique(position[is_open])


def _business_grid(offset: Any, zone: str | None) -> Grid:
    calendar = getattr(offset, "calendar", None)
    days = WORKING_DAYS if calendar is None else np.flatnonzero(calendar.weekmask).tolist()
    holidays = () if calendar is None else tuple(map(str, calendar.holidays))
    if not isinstance(offset, offsets.BusinessHour):
        return Grid("D", zone, tuple(days), holidays)
    shifts = zip(offset.start, offset.end, strict=True)
    hours = [start.hour + hour for start, end in shifts for hour in range((end.hour - start.hour) % 24)]
    slots = sorted((24 * day + hour) % (7 * 24) for day in days for hour in hours)
    return Grid("h", zone, tuple(slots), holidays)
