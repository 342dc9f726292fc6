"""Which rows a call asks for: from `start` to `end`, else those of `futr_df`, else the next h."""

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.grid import HOUR, Grid
from nf_exorobust.data.readings import Extent
from nf_exorobust.data.windows import Roster


class Bounds(NamedTuple):
    """The user's `start` and `end`, both included. Either may be None."""

    start: Any
    end: Any


class Period(NamedTuple):
    """Positions on the grid, for each series, [N]."""

    start: np.ndarray
    stop: np.ndarray  # after the last row
    from_future: np.ndarray  # whether `futr_df` set the end
    runs_on: np.ndarray  # whether that is a running table of feeds, and no statement of a period


def read_bounds(start: Any, end: Any, zone: Any = None) -> Bounds:
    """Times from text, dates or times. An `end` such as "2024-10-27" or "2024-10" includes all of it."""
    return Bounds(_read_bound(start, "start", zone), _read_bound(end, "end", zone))


def _read_bound(value: Any, argument: str, zone: Any) -> Any:
    if value is None or isinstance(value, int | np.integer):
        return value
    if type(value) is dt.date:
        value = value.isoformat()
    try:
        time = pd.to_datetime(value, format="ISO8601") if isinstance(value, str) else pd.Timestamp(value)
        if pd.isna(time):
            raise ValueError("no time")
    except (ValueError, TypeError) as error:
        raise ValueError(f"{argument} must be a time such as '2024-10-27 06:00', got {value!r}.") from error
    if time.tz is not None:
        return time
    if argument == "end" and isinstance(value, str):
        time = pd.Period(value).end_time.floor("us")
    if zone is None:
        return time
    is_start = argument == "start"  # of an hour that comes twice, both passes are included
    return time.tz_localize(zone, ambiguous=is_start, nonexistent="shift_forward" if is_start else "shift_backward")


def clock_change(grid: Grid) -> int:
    """The rows by which daylight saving lengthens or shortens a day."""
    return HOUR // grid.step if grid.within_a_day else 0


def choose_period(
    roster: Roster,
    h: int,
    history: Extent,
    last_target: np.ndarray,
    future: Extent,
    had_odd_rows: np.ndarray,
    bounds: Bounds,
) -> Period:
    """The period of each series.

    Args:
        roster: The series.
        h: The models' horizon.
        history: Their rows in the history.
        last_target: The position of each one's last real target.
        future: Their rows in `futr_df`.
        had_odd_rows: Which had a row of `futr_df` that could not be placed.
        bounds: The user's, not yet in any zone.
    """
    next_row = history.last + 1
    # A table of feeds that reaches well back into the history asks only for what is not known yet.
    reaches_back = future.first <= np.maximum(last_target + 1 - h, history.first)
    runs_on = future.exists & reaches_back & (future.last > last_target) & (last_target >= history.first)
    start = np.where(future.exists, np.where(runs_on, last_target + 1, future.first), next_row)
    stop = np.where(future.exists, future.last + 1, next_row + h)

    # A row that is mistyped, or that only some series lack, does not make the period shorter.
    within_next_h = (start >= next_row) & (stop <= next_row + h)
    start, stop = np.where(had_odd_rows & within_next_h, [next_row, next_row + h], [start, stop])
    if future.exists.any() and len(start) > 1:
        usual_start, usual_stop = _commonest(start[future.exists], stop[future.exists])
        is_part = np.where(future.exists, (start >= usual_start) & (stop <= usual_stop) & (stop - start < h), True)
        shares = is_part & (next_row <= usual_start)
        start, stop = np.where(shares, usual_start, start), np.where(shares, usual_stop, stop)

    bounds = read_bounds(*bounds, zone=roster.grid.zone or getattr(roster.time_dtype, "tz", None))
    if bounds.start is not None:
        start = _position_after(bounds.start, roster, include=False)
        stop = np.where(future.last >= start, future.last + 1, start + h)
    if bounds.end is not None:
        stop = _position_after(bounds.end, roster, include=True)
    if (history.exists & (stop <= start)).any():
        raise ValueError(
            f"No time of freq={roster.grid.freq!r} to forecast lies between start={bounds.start} and end={bounds.end}. "
            "Give a start, and an end that is not before it, on days that are not closed."
        )
    from_future = future.exists & (bounds.end is None)
    return Period(start, stop, from_future, runs_on & from_future)


def _commonest(start: np.ndarray, stop: np.ndarray) -> tuple[int, int]:
    """The period that most series have. Of equally common ones, the longest."""
    if (start == start[0]).all() and (stop == stop[0]).all():
        return start[0], stop[0]
    (starts, stops), counts = np.unique([start, stop], axis=1, return_counts=True)
    best = np.lexsort((stops - starts, counts))[-1]
    return starts[best], stops[best]


def _position_after(time: Any, roster: Roster, include: bool) -> np.ndarray:
    """Each series' first position after `time`, or unless `include`, at it."""
    grid = roster.grid
    if grid.counts_rows != isinstance(time, int | np.integer):
        raise ValueError(f"start and end must be of the same kind as the times at freq={grid.freq!r}, got {time!r}.")
    if not grid.counts_rows and time.tz is not None and not (grid.zone or getattr(roster.time_dtype, "tz", None)):
        raise ValueError(
            f"{time} has a time zone and the history has none. Leave it out, or give FeedGuard a timezone=."
        )
    if not grid.counts_rows and time.tz is not None:
        time = time.tz_convert(grid.zone or roster.time_dtype.tz)
    position, shift, is_open = grid.locate(pd.Index([time]))
    is_past_its_row = shift >= roster.shifts if include else shift > roster.shifts
    return position + (is_open & is_past_its_row)
