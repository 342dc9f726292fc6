"""Rows of the grid on which a series is closed. They are not forecast, and nothing is missing from them.

A grid skips the closures that a model never saw. These are the others: those that were filled in for training.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nf_exorobust.data.clock import DAY
from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.grid import Grid, is_closure
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.windows import Roster, Windows
from nf_exorobust.detection.rows import Runs

RARELY_OPEN = 0.1  # share of the weeks, as for a few Sundays in Advent
LONGEST_HOLIDAY = 3  # working days
MOST_HOLIDAYS = 0.07  # share of the working days
HOLIDAYS_TO_SEE = 2  # absent days on a working calendar, or years in which one date is absent


def closed_phases(panel: Panel, period: int) -> np.ndarray:
    """The phases of the calendar's longest season in which each series is closed, [N, period]."""
    grid, cells = panel.roster.grid, len(panel.sizes) * period
    if not grid.seasons:
        return np.zeros((len(panel.sizes), period), dtype=bool)
    cell = panel.series * period + grid.phases(panel.positions, period)
    has_target = panel.available & ~np.isnan(panel.values[TARGET])
    rows, open_rows = (np.bincount(which, minlength=cells).reshape(-1, period) for which in (cell, cell[has_target]))
    is_empty = open_rows <= RARELY_OPEN * rows
    other_rows = (rows * ~is_empty).sum(axis=1, keepdims=True)
    hole_share = 1 - (open_rows * ~is_empty).sum(axis=1, keepdims=True) / other_rows.clip(min=1)
    return is_empty & is_closure(rows, hole_share, period)


@dataclass(frozen=True)
class Holidays:
    """Whole days that are absent now and then.

    Attributes:
        longest: The most working days in a row that were absent. 0 unless the series keep a working week and were
            absent several times.
        dates: Dates that were absent in every year, as 1225 for 25 December.
    """

    longest: int = 0
    dates: tuple[int, ...] = ()

    @classmethod
    def learn(cls, panel: Panel, has_closed_phases: bool) -> Holidays:
        """From the days on which no series has a row, or only filled ones."""
        grid = panel.roster.grid
        is_real = panel.available & (panel.copies > 0)
        if _rows_per_day(grid) is None or is_real.all():
            return cls()
        local = grid.local(panel.roster.times(panel.series, panel.positions))
        is_open = pd.Series(is_real).groupby(local.normalize()).any()
        is_open = is_open[is_open.groupby(is_open.index.day_of_week).transform("any")]  # the working days
        if 1 - is_open.mean() > MOST_HOLIDAYS:  # these are holes
            return cls()

        absences = Runs.of(~is_open.to_numpy()[None])
        absences = absences.where(absences.length <= LONGEST_HOLIDAY)  # a longer one is an outage
        is_holiday = pd.Series(absences.paint((1, len(is_open)))[0])
        by_date = is_holiday.groupby((100 * is_open.index.month + is_open.index.day).to_numpy())
        is_yearly = by_date.all() & (by_date.size() >= HOLIDAYS_TO_SEE)
        keeps_working_week = grid.open_days < 7 or has_closed_phases
        are_usual = keeps_working_week and len(absences.row) >= HOLIDAYS_TO_SEE
        return cls(int(absences.length.max()) if are_usual else 0, tuple(is_yearly.index[is_yearly].tolist()))

    def on_dates(self, roster: Roster, series: np.ndarray, positions: np.ndarray, vacant: np.ndarray) -> np.ndarray:
        """Which `vacant` rows [B, T] fall on one of `dates`."""
        found = np.zeros_like(vacant)
        if self.dates and vacant.any():
            local = roster.grid.local(roster.times(series[np.nonzero(vacant)[0]], positions[vacant]))
            found[vacant] = np.isin(100 * local.month + local.day, self.dates)
        return found

    def between_rows(self, grid: Grid, vacant: np.ndarray) -> np.ndarray:
        """Which `vacant` rows [B, T] make up a few whole days, with other rows on both sides."""
        per_day = _rows_per_day(grid)
        if not self.longest or per_day is None or not vacant.any():
            return np.zeros_like(vacant)
        runs = Runs.of(vacant)
        whole_days = (runs.length % per_day == 0) & (runs.length <= self.longest * per_day)
        return runs.where(whole_days & (runs.start > 0) & (runs.stop < vacant.shape[1])).paint(vacant.shape)


def in_closed_phase(windows: Windows, phases: np.ndarray) -> np.ndarray:
    """The rows [B, T] that fall in the `closed_phases` of their series."""
    return phases[windows.series[:, None], windows.roster.grid.phases(windows.positions, phases.shape[1])]


def closed_rows(windows: Windows, given: np.ndarray, phases: np.ndarray, holidays: Holidays) -> np.ndarray:
    """The rows [B, T] on which each window's series is closed. Holidays count in the history only.

    Args:
        windows: As they came.
        given: The rows that the user's frames have, [B, T].
        phases: `closed_phases` of the roster's series.
        holidays: The holidays.
    """
    if not phases.any() and holidays == Holidays():
        return np.zeros_like(given)
    grid, positions, history = windows.roster.grid, windows.positions, slice(windows.behind)
    has_target = windows.available & ~np.isnan(windows.values[:, TARGET])
    closed = in_closed_phase(windows, phases) & ~has_target
    vacant = (windows.present & ~(given & windows.available))[:, history]
    closed[:, history] |= holidays.on_dates(windows.roster, windows.series, positions[:, history], vacant)
    closed[:, history] |= holidays.between_rows(grid, vacant & ~closed[:, history])
    return closed & windows.present


def _rows_per_day(grid: Grid) -> int | None:
    if grid.slots_per_week is None:
        return None
    return DAY // grid.step if grid.open_slots is None else max(1, len(grid.open_slots) // grid.open_days)
