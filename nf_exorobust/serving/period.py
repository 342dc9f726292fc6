"""Which rows a call asks for: from `start` to `end`, else those of `futr_df`, else the next h."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.bounds import Bounds
from nf_exorobust.data.readings import Extent
from nf_exorobust.data.windows import Roster
from nf_exorobust.serving.closures import Holidays
from nf_exorobust.serving.one_pass import MAX_HORIZONS


class Given(NamedTuple):
    """Where the frames of a call have rows. Each array has one value for each series, [N]."""

    history: Extent
    last_target: np.ndarray  # the position of the last real target
    future: Extent
    had_odd_rows: np.ndarray  # whether a row of `futr_df` could not be placed

    @property
    def next_row(self) -> np.ndarray:
        """The position after the history."""
        return self.history.last + 1


class Period(NamedTuple):
    """For each series, [N]."""

    start: np.ndarray  # a position on the grid
    stop: np.ndarray  # the position after the last row
    start_is_given: bool  # whether the user gave `start`
    from_future: np.ndarray  # whether `futr_df` set the end
    runs_on: np.ndarray  # whether that is a running table of feeds, and no statement of a period

    def unless(self, condition: np.ndarray, start: Any, stop: Any) -> Period:
        """This period, but from `start` to `stop` for the series in which `condition` holds."""
        return self._replace(start=np.where(condition, start, self.start), stop=np.where(condition, stop, self.stop))


def choose_period(roster: Roster, h: int, given: Given, bounds: Bounds) -> Period:
    """The period of each series. `bounds` are in the roster's zone."""
    period = _implied_by_the_frames(given, h)
    period = _despite_odd_rows(period, given, h)
    period = _in_line_with_the_panel(period, given, h)
    period = _within_bounds(period, given, h, bounds, roster)
    _refuse_the_impossible(period, given, h, bounds, roster)
    return period


def _implied_by_the_frames(given: Given, h: int) -> Period:
    """The rows of `futr_df`, or else the next h."""
    future, last_target = given.future, given.last_target
    # A table of feeds that reaches well back into the history asks only for what is not known yet.
    reaches_back = future.first <= np.maximum(last_target + 1 - h, given.history.first)
    has_target = last_target >= given.history.first
    runs_on = future.exists & reaches_back & has_target & (future.last > last_target)
    next_h = Period(
        given.next_row, given.next_row + h, start_is_given=False, from_future=future.exists, runs_on=runs_on
    )
    return next_h.unless(future.exists, np.where(runs_on, last_target + 1, future.first), future.last + 1)


def _despite_odd_rows(period: Period, given: Given, h: int) -> Period:
    """A mistyped first or last row of `futr_df` does not make the period shorter."""
    within_next_h = (period.start >= given.next_row) & (period.stop <= given.next_row + h)
    return period.unless(given.had_odd_rows & within_next_h, given.next_row, given.next_row + h)


def _in_line_with_the_panel(period: Period, given: Given, h: int) -> Period:
    """A series that lacks some or all of the rows that the others have in `futr_df` has an outage."""
    has_rows = given.future.exists
    if not has_rows.any():
        return period
    usual_start, usual_stop = _commonest(period.start[has_rows], period.stop[has_rows])
    is_inside_usual = (period.start >= usual_start) & (period.stop <= usual_stop)
    lacks_rows = ~has_rows | (is_inside_usual & (period.stop - period.start < h))
    return period.unless(lacks_rows & (given.next_row <= usual_start), usual_start, usual_stop)


def _commonest(start: np.ndarray, stop: np.ndarray) -> tuple[int, int]:
    """The period that most series have. Of equally common ones, the longest."""
    if (start == start[0]).all() and (stop == stop[0]).all():
        return start[0], stop[0]
    (starts, stops), counts = np.unique([start, stop], axis=1, return_counts=True)
    best = np.lexsort((stops - starts, counts))[-1]
    return starts[best], stops[best]


def _within_bounds(period: Period, given: Given, h: int, bounds: Bounds, roster: Roster) -> Period:
    if bounds.start is not None:
        start = first_row_from(bounds.start, roster)
        from_future = given.future.last >= start
        stop = np.where(from_future, given.future.last + 1, start + h)
        period = Period(start, stop, start_is_given=True, from_future=from_future, runs_on=np.zeros_like(from_future))
    if bounds.end is not None:
        nowhere = np.zeros_like(period.from_future)
        period = period._replace(stop=_first_row_after(bounds.end, roster), from_future=nowhere, runs_on=nowhere)
    return period


def _refuse_the_impossible(period: Period, given: Given, h: int, bounds: Bounds, roster: Roster) -> None:
    length = period.stop - period.start
    if (given.history.exists & (length <= 0)).any():
        raise ValueError(
            f"No time of freq={roster.grid.freq!r} to forecast lies between start={bounds.start} and end={bounds.end}. "
            "Give a start and an end that is not before it, with a time of the fitted grid between them."
        )
    if len(too_long := np.flatnonzero(given.history.exists & (length > MAX_HORIZONS * h))):
        series = too_long[0]
        start, end = roster.times(series, [period.start[series], period.stop[series] - 1])
        raise ValueError(
            f"The period from {start} to {end} is over {MAX_HORIZONS} horizons of h={h} rows, which is as far as a "
            "model is rolled forward. Give start and end (--start, --end or --day), or fit with a larger h."
        )


def with_h_open_rows(period: Period, roster: Roster, h: int, closed_phases: np.ndarray, holidays: Holidays) -> Period:
    """Where the period is simply the next h rows, lengthen it by those on which the series is closed."""
    if period.from_future.all() or not (closed_phases.any() or holidays.dates):
        return period
    series, longest = np.arange(len(roster.ids)), MAX_HORIZONS * h
    positions = period.start[:, None] + np.arange(longest)
    closed = closed_phases[series[:, None], roster.grid.phases(positions, closed_phases.shape[1])]
    closed |= holidays.on_dates(roster, series, positions, ~closed)
    rows_before_the_last = np.count_nonzero(np.cumsum(~closed, axis=1) < h, axis=1)
    stop = period.start + np.minimum(rows_before_the_last + 1, longest)
    return period.unless(~period.from_future, period.start, stop)


def first_row_from(time: Any, roster: Roster) -> np.ndarray:
    """Each series' first position at or after `time`."""
    position, shift, is_open = _locate(time, roster)
    return position + (is_open & (shift > roster.shifts))


def _first_row_after(time: Any, roster: Roster) -> np.ndarray:
    position, shift, is_open = _locate(time, roster)
    return position + (is_open & (shift >= roster.shifts))


def _locate(time: Any, roster: Roster) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grid = roster.grid
    if grid.counts_rows != isinstance(time, int | np.integer):
        raise ValueError(f"start and end must be of the same kind as the times at freq={grid.freq!r}, got {time!r}.")
    if not grid.counts_rows and time.tz is not None:
        if roster.zone is None:
            raise ValueError(
                f"{time} has a time zone and the history has none. Drop it, or give FeedGuard a timezone=."
            )
        time = time.tz_convert(roster.zone)
    return grid.locate(pd.Index([time]))
