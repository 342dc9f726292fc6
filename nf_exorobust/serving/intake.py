"""The pipeline's first step: lay the frames of a `predict` call, however ragged, on the fitted grid."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.bounds import Bounds
from nf_exorobust.data.columns import Columns
from nf_exorobust.data.frames import MASK, require_columns
from nf_exorobust.data.panel import Panel, read_static
from nf_exorobust.data.readings import NO_SHIFT, Extent, Readings, read_rows
from nf_exorobust.data.windows import Roster, Windows, as_text
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.serving.calibration import Acquaintance, Calibration
from nf_exorobust.serving.closures import closed_rows
from nf_exorobust.serving.findings import Request
from nf_exorobust.serving.one_pass import MAX_HORIZONS
from nf_exorobust.serving.period import Given, Period, choose_period, first_row_from, with_h_open_rows
from nf_exorobust.serving.strays import SortedRows, sort_rows


class Frames(NamedTuple):
    """The frames of one call."""

    history: pd.DataFrame
    future: pd.DataFrame | None
    static: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Placed:
    """The frames' rows on the grid, for the N series of the history.

    Attributes:
        roster: The series.
        past: The rows of the history.
        future: The rows of `futr_df`.
        given: Where those lie.
        profile_rows: Each series' row in the guard's profile, or -1, [N].
        lacks_static: Series without their static covariates, [N].
        no_history: The names of series that only `futr_df` has.
    """

    roster: Roster
    past: SortedRows
    future: SortedRows
    given: Given
    profile_rows: np.ndarray
    lacks_static: np.ndarray
    no_history: pd.Index


@dataclass(frozen=True, eq=False)
class Intake:
    """One window for each series, and what was noticed on the way.

    Attributes:
        placed: The frames' rows.
        period: What was asked for.
        series: What the guard knows of the series.
        request: The windows.
        copies: How many rows the user gave for each time, [N, T].
    """

    placed: Placed
    period: Period
    series: Acquaintance
    request: Request
    copies: np.ndarray

    @property
    def published(self) -> np.ndarray:
        """The rows ahead that go into the forecast, [N, ahead]. A closed one does only if a frame has it."""
        is_open = ~self.request.closed | (self.copies > 0)
        return self.request.wanted & is_open[:, self.request.windows.behind :]


def take_in(forecaster: Forecaster, known: Calibration, frames: Frames, bounds: Bounds) -> Intake:
    """Place the rows, settle the period, and cut the windows."""
    h = known.timing.h
    placed = _place(known, frames, bounds)
    period = choose_period(placed.roster, h, placed.given, bounds.in_zone(placed.roster.zone))
    series = known.meet(placed.profile_rows, forecaster, lambda: _history_before(period, placed))
    if bounds.start is None and bounds.end is None:
        period = with_h_open_rows(period, placed.roster, h, series.profile.closed, known.holidays)

    can_be_served = placed.given.history.exists & ~placed.lacks_static
    asked = np.where(can_be_served, period.stop - period.start, 0)
    behind, ahead = _rows_behind(known, placed.given, period), max(h, int(asked.max()))
    panel = _panel(placed, period, series, Extent(period.start - behind, period.start + ahead - 1))
    windows = panel.windows(np.arange(len(asked)), period.start, behind, ahead)
    copies = panel.copies.reshape(len(asked), -1)

    closed = _closed(windows, copies > 0, period, series, known)
    unsent = (copies == 0) & (windows.positions > placed.given.history.last[:, None])
    unsent[:, behind:] = False
    return Intake(placed, period, series, Request(windows, asked, closed, unsent), copies)


def _place(known: Calibration, frames: Frames, bounds: Bounds) -> Placed:
    columns, h = known.columns, known.timing.h
    require_columns(frames.history, [columns.target], "history")
    past_rows, ids = read_rows(frames.history, columns, known.grid, "history")
    if not len(past_rows):
        raise ValueError("history has no rows. Give at least the last input_size rows of each series.")
    future_rows, no_history = _read_future(frames.future, known, past_rows, ids)

    profile_rows = known.rows_of(as_text(ids))
    is_known = profile_rows >= 0
    shifts = past_rows.usual_shifts(np.where(is_known, known.profile.shifts[profile_rows], NO_SHIFT))
    static = read_static(ids, columns, [frames.static, frames.history, frames.future])
    static = np.where(np.isnan(static) & is_known[:, None], known.profile.static[profile_rows], static)
    roster = Roster(ids, columns, known.grid, shifts, past_rows.times.dtype, np.nan_to_num(static))

    future = sort_rows(future_rows, shifts, h)
    future_extent = future.used.extent(len(ids))
    start = bounds.in_zone(roster.zone).start
    past = sort_rows(past_rows, shifts, h, future_extent.first if start is None else first_row_from(start, roster))
    if not len(past.used):
        raise ValueError(
            f"No row of history is on the fitted grid of freq={known.grid.freq!r}: it has times such as "
            f"{past_rows.times[-1]}. Check their time zone, or resample them."
        )
    history = past.used.extent(len(ids)).or_empty_at(0)
    mistyped = future.off_grid.where(future.off_grid.is_open)
    had_odd_rows = np.isin(np.arange(len(ids)), np.append(mistyped.series, future.stray.series))
    return Placed(
        roster=roster,
        past=past,
        future=future,
        given=Given(history, _last_target(past.used, columns, history), future_extent, had_odd_rows),
        profile_rows=profile_rows,
        lacks_static=np.isnan(static).any(axis=1),
        no_history=no_history,
    )


def _read_future(
    future: pd.DataFrame | None, known: Calibration, past: Readings, ids: pd.Index
) -> tuple[Readings, pd.Index]:
    """The rows of `futr_df` whose series have a history, and the series that have none."""
    if future is None or not len(future):
        return past.where(np.zeros(len(past), dtype=bool)), ids[:0]
    unwanted = [name for name in (known.columns.target, MASK) if name in future.columns]
    rows, own_ids = read_rows(future, known.columns, known.grid, "futr_df", ids)
    if unwanted:  # it has no say on the target
        rows = replace(rows, frame=rows.frame.drop(columns=unwanted))
    if (getattr(rows.times, "tz", None) is None) != (getattr(past.times, "tz", None) is None):
        raise ValueError("Only one of history and futr_df has a time zone. Give both one, or neither.")
    if (rows.series >= 0).all():
        return rows, ids[:0]
    return rows.where(rows.series >= 0), own_ids[~as_text(own_ids).isin(as_text(ids))]


def _last_target(past: Readings, columns: Columns, history: Extent) -> np.ndarray:
    """The position of each series' last real target, or the one before its history if it has none."""
    is_real = ~np.isnan(past.numbers(columns.target, columns))
    if MASK in past.frame.columns:
        is_real &= past.numbers(MASK, columns) != 0
    if is_real.all():
        return history.last
    return np.maximum(past.where(is_real).extent(len(history.last)).last, history.first - 1)


def _history_before(period: Period, placed: Placed) -> Panel:
    history = placed.given.history
    before = Extent(history.first, np.minimum(history.last, period.start - 1).clip(min=history.first))  # never empty
    return Panel.of(placed.roster, [placed.past.used], before, begun=history.first)


def _rows_behind(known: Calibration, given: Given, period: Period) -> int:
    """Rows of history for the windows: all that the detector remembers, unless there are fewer."""
    lag = int(np.clip(period.start - 1 - given.last_target, 0, MAX_HORIZONS * known.timing.h).max())
    longest_history = int((period.start - given.history.first).max())
    return max(min(longest_history, known.rows_remembered + lag), known.input_size + lag)


def _panel(placed: Placed, period: Period, series: Acquaintance, extent: Extent) -> Panel:
    """Where the frames overlap, the history has the last word on the past, and `futr_df` on the period."""
    future, history = placed.future.used, placed.given.history
    is_in_the_past = future.position < period.start[future.series]
    sources = [future.where(is_in_the_past), placed.past.used, future.where(~is_in_the_past)]
    roster = replace(placed.roster, scaling=series.scaling)
    begun = np.where(history.exists, history.first, period.start)
    panel = Panel.of(roster, [source for source in sources if len(source)], extent, begun)
    return panel.without_codes(only=~roster.columns.is_judged)  # the detector finds those in the other columns


def _closed(
    windows: Windows, has_row: np.ndarray, period: Period, series: Acquaintance, known: Calibration
) -> np.ndarray:
    closed = closed_rows(windows, has_row, series.profile.closed, known.holidays)
    if period.start_is_given:  # then every date was asked for, holiday or not
        return closed
    ahead = slice(windows.behind, None)
    vacant = ~has_row[:, ahead]
    closed[:, ahead] |= known.holidays.on_dates(windows.roster, windows.series, windows.positions[:, ahead], vacant)
    closed[:, ahead] |= known.holidays.between_rows(known.grid, vacant) & period.from_future[:, None]
    return closed
