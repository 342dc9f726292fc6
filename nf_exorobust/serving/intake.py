"""The pipeline's first step: lay the frames of a `predict` call, however ragged, on the fitted grid."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.frames import MASK, require_columns
from nf_exorobust.data.panel import Panel, read_static
from nf_exorobust.data.readings import NO_SHIFT, Extent, Readings, read_rows
from nf_exorobust.data.windows import Roster, as_text
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.closures import closed_rows
from nf_exorobust.serving.findings import Request
from nf_exorobust.serving.period import Bounds, Period, choose_period
from nf_exorobust.serving.pipeline import MAX_HORIZONS
from nf_exorobust.serving.profile import Profile

# This many rows or fewer, this far from all the others of their series, have a mistyped date.
STRAY_ROWS = 2
STRAY_HORIZONS, STRAY_STEPS = 2, 24


class Frames(NamedTuple):
    """The frames of one call."""

    history: pd.DataFrame
    future: pd.DataFrame | None
    static: pd.DataFrame | None


class Sorted(NamedTuple):
    """The rows of one frame."""

    used: Readings
    off_grid: Readings
    stray: Readings


@dataclass(frozen=True, eq=False)
class Intake:
    """One window for each of N series, and what was noticed on the way.

    Attributes:
        request: The windows.
        profile: What is known of their series.
        period: What was asked for.
        rows: The rows of each frame, the history first.
        copies: How many rows the user gave for each time, [N, T].
        published: The rows ahead that go into the forecast, [N, ahead].
        last_target: The position of each series' last real target, [N].
        first_row: The position of its first row, [N].
        start_is_implied: Whether the user gave no `start`.
        lacks_static: Series without their static covariates, [N].
        is_new: Series that were not calibrated, [N].
        no_history: Series that only `futr_df` has.
    """

    request: Request
    profile: Profile
    period: Period
    rows: list[Sorted]
    copies: np.ndarray
    published: np.ndarray
    last_target: np.ndarray
    first_row: np.ndarray
    start_is_implied: bool
    lacks_static: np.ndarray
    is_new: np.ndarray
    no_history: pd.Index


def take_in(forecaster: Forecaster, known: Calibration, frames: Frames, bounds: Bounds) -> Intake:
    """Read the frames, settle the period, and cut the windows."""
    columns, h = known.columns, known.timing.h
    require_columns(frames.history, [columns.target], "history")
    all_past, ids = read_rows(frames.history, columns, known.grid, "history")
    if not len(all_past):
        raise ValueError("history has no rows. Give at least the last input_size rows of each series.")
    all_ahead, no_history = _read_future(frames.future, known, all_past, ids)

    profile_rows = known.rows_of(as_text(ids))
    shifts = all_past.usual_shifts(np.where(profile_rows < 0, NO_SHIFT, known.profile.shifts[profile_rows]))
    static = read_static(ids, columns, [frames.static, frames.history, frames.future])
    static = np.where(np.isnan(static) & (profile_rows >= 0)[:, None], known.profile.static[profile_rows], static)
    roster = Roster(ids, columns, known.grid, shifts, all_past.times.dtype, np.nan_to_num(static))
    past, ahead = (_sort_rows(readings, shifts, h) for readings in (all_past, all_ahead))
    if not len(past.used):
        raise ValueError(
            f"No row of history is on the fitted grid of freq={known.grid.freq!r}: it has times such as "
            f"{all_past.times[-1]}. Check their time zone, or resample them."
        )

    history = past.used.extent(len(ids))
    history = Extent(np.where(history.exists, history.first, 0), np.where(history.exists, history.last, -1))
    last_target = _last_target(past.used, columns, history)
    had_odd_rows = np.isin(np.arange(len(ids)), np.append(ahead.off_grid.series, ahead.stray.series))
    period = choose_period(roster, h, history, last_target, ahead.used.extent(len(ids)), had_odd_rows, bounds)
    is_open_ended = ~period.from_future & (bounds.end is None)

    def history_before_the_period() -> Panel:
        before = Extent(history.first, np.minimum(history.last, period.start - 1))
        return Panel.of(roster, [past.used], before, history.first)

    profile, scaling, is_new = known.meet(profile_rows, forecaster, history_before_the_period)
    roster = replace(roster, scaling=scaling)
    period = _with_h_open_rows(period, is_open_ended, roster, profile, known)
    _refuse_a_long_period(period, history, roster, h)

    lacks_static = np.isnan(static).any(axis=1)
    asked = np.where(history.exists & ~lacks_static, period.stop - period.start, 0)
    behind = _rows_behind(known, history, period, last_target)
    rows_ahead = max(h, int(asked.max()))
    extent = Extent(period.start - behind, period.start + rows_ahead - 1)
    begun = np.where(history.exists, history.first, period.start)
    # Where the frames overlap, the history has the last word on the past, and futr_df on the period.
    feeds = _feeds_only(ahead.used, columns)
    is_earlier = feeds.position < period.start[feeds.series]
    earlier, later = feeds.where(is_earlier), feeds.where(~is_earlier)
    panel = Panel.of(roster, [source for source in (earlier, past.used, later) if len(source)], extent, begun)

    windows = panel.windows(np.arange(len(ids)), period.start, behind, rows_ahead)
    copies = panel.copies.reshape(len(ids), -1)
    given = copies > 0
    closed = closed_rows(windows, given, profile.closed, known.holidays)
    closed[:, behind:] |= known.holidays.between_rows(known.grid, ~given[:, behind:]) & period.from_future[:, None]
    unsent = ~given & (windows.positions > history.last[:, None])
    unsent[:, behind:] = False
    request = Request(windows, asked, closed, unsent)
    published = request.wanted & (~closed | given)[:, behind:]
    return Intake(
        request,
        profile,
        period,
        [past, ahead],
        copies,
        published,
        last_target,
        history.first,
        bounds.start is None,
        lacks_static,
        is_new,
        no_history,
    )


def _read_future(
    future: pd.DataFrame | None, known: Calibration, past: Readings, ids: pd.Index
) -> tuple[Readings, pd.Index]:
    """The rows of `futr_df` whose series have a history, and the series that have none."""
    if future is None or not len(future):
        return past.where(np.zeros(len(past), dtype=bool)), ids[:0]
    ahead, own_ids = read_rows(future, known.columns, known.grid, "futr_df", ids)
    if (getattr(ahead.times, "tz", None) is None) != (getattr(past.times, "tz", None) is None):
        raise ValueError("Only one of history and futr_df has a time zone. Give both one, or neither.")
    if (ahead.series >= 0).all():
        return ahead, ids[:0]
    return ahead.where(ahead.series >= 0), own_ids[~as_text(own_ids).isin(as_text(ids))]


def _sort_rows(readings: Readings, shifts: np.ndarray, h: int) -> Sorted:
    on_grid = readings.on_grid(shifts)
    placed = readings.where(on_grid)
    is_stray = _is_stray(placed, gap=max(STRAY_HORIZONS * h, STRAY_STEPS))
    return Sorted(placed.where(~is_stray), readings.where(~on_grid), placed.where(is_stray))


def _is_stray(readings: Readings, gap: int) -> np.ndarray:
    """Which rows are a series' very first or last few, with over `gap` steps between them and the rest."""
    is_stray = np.zeros(len(readings), dtype=bool)
    same_series = np.diff(readings.series) == 0
    steps = np.diff(readings.position)[same_series]
    is_grouped = np.count_nonzero(~same_series) < np.count_nonzero(np.bincount(readings.series))
    if not len(readings) or (is_grouped and (np.abs(steps) <= gap).all()):
        return is_stray
    order = np.lexsort((readings.position, readings.series))
    series, position = readings.series[order], readings.position[order]
    starts_series = np.append(True, np.diff(series) != 0)
    starts_cluster = starts_series | np.append(True, np.diff(position) > gap)
    cluster = np.cumsum(starts_cluster) - 1
    sizes, owner = np.bincount(cluster), series[starts_cluster]
    largest = np.zeros(series.max() + 1, dtype=int)
    np.maximum.at(largest, owner, sizes)
    is_large = sizes > STRAY_ROWS
    large_so_far = np.cumsum(is_large)
    large_before: np.ndarray = large_so_far - (large_so_far - is_large)[np.searchsorted(owner, owner)]
    large_in_all = np.bincount(owner, is_large)[owner]
    is_outermost = (large_before == 0) | (large_before == large_in_all)
    is_stray[order] = (~is_large & is_outermost & (sizes < largest[owner]))[cluster]
    return is_stray


def _feeds_only(readings: Readings, columns: Columns) -> Readings:
    """`futr_df` has no say on the target."""
    unwanted = [name for name in (columns.target, MASK) if name in readings.frame.columns]
    return replace(readings, frame=readings.frame.drop(columns=unwanted)) if unwanted else readings


def _last_target(past: Readings, columns: Columns, history: Extent) -> np.ndarray:
    is_real = ~np.isnan(past.numbers(columns.names[TARGET], columns))
    if MASK in past.frame.columns:
        is_real &= past.numbers(MASK, columns) != 0
    if is_real.all():
        return history.last
    return np.maximum(past.where(is_real).extent(len(history.last)).last, history.first - 1)


def _with_h_open_rows(
    period: Period, chosen: np.ndarray, roster: Roster, profile: Profile, known: Calibration
) -> Period:
    """Lengthen the `chosen` series' periods by the rows on which they are closed."""
    if not chosen.any() or not (profile.closed.any() or known.holidays.dates):
        return period
    h, series = known.timing.h, np.arange(len(chosen))
    positions = period.start[:, None] + np.arange(MAX_HORIZONS * h)
    closed = profile.closed[series[:, None], known.grid.phases(positions, profile.closed.shape[1])]
    closed |= known.holidays.on_dates(roster, series, positions, ~closed)
    length = np.count_nonzero(np.cumsum(~closed, axis=1) < h, axis=1) + 1
    return period._replace(stop=np.where(chosen, period.start + length.clip(max=MAX_HORIZONS * h), period.stop))


def _refuse_a_long_period(period: Period, history: Extent, roster: Roster, h: int) -> None:
    too_long = np.flatnonzero(history.exists & (period.stop - period.start > MAX_HORIZONS * h))
    if len(too_long):
        series = too_long[0]
        start, end = roster.times(series, np.array([period.start[series], period.stop[series] - 1]))
        raise ValueError(
            f"The period from {start} to {end} is over {MAX_HORIZONS} horizons of h={h} rows, which is as far as a "
            "model is rolled forward. Give start and end (--start, --end or --day), or fit with a larger h."
        )


def _rows_behind(known: Calibration, history: Extent, period: Period, last_target: np.ndarray) -> int:
    """Rows of history for the windows: all that the detector remembers, unless there are fewer."""
    lag = int(np.clip(period.start - 1 - last_target, 0, MAX_HORIZONS * known.timing.h).max())
    given = int((period.start - history.first).max())
    return max(min(given, known.rows_remembered + lag), known.input_size + lag)
