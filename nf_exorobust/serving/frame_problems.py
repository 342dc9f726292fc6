"""Rows of the status about the frames of a call: their series, their times and the period that they imply."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.readings import Readings
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.intake import Intake
from nf_exorobust.serving.status import NO_FORECAST, Row, Severity, major_if, rows_where
from nf_exorobust.serving.strays import STRAY_ROWS


def frame_problems(intake: Intake, served: np.ndarray, known: Calibration) -> Iterator[Row]:
    """`served` [N] says which series have a forecast."""
    yield from _about_series(intake)
    yield from _about_times(intake, known)
    # A period that `futr_df` set is forecast as given, but may be that of an old or a cut-off file.
    implied = intake.period.from_future & served
    if implied.any():
        yield from _already_known(intake, implied)
        yield from _short_period(intake, implied, known)


def _about_series(intake: Intake) -> Iterator[Row]:
    placed, roster = intake.placed, intake.placed.roster
    for series in placed.no_history:
        yield Row(series, roster.columns.target, "no_history", NO_FORECAST)
    for number in np.flatnonzero(intake.series.is_new):
        yield Row(
            roster.ids[number], "", "new_series", "checked against its own history", severity=Severity.MINOR.value
        )
    for number in np.flatnonzero(placed.lacks_static):
        yield Row(roster.ids[number], "", "no_static_covariates", NO_FORECAST)


def _about_times(intake: Intake, known: Calibration) -> Iterator[Row]:
    windows, placed, period = intake.request.windows, intake.placed, intake.period
    repeated = intake.copies[:, -known.input_size - windows.ahead :] > 1
    yield from rows_where(windows, repeated, known.columns.time, "repeated_rows", "kept the last", Severity.MINOR.value)

    # The rows that are left out matter more if the forecast would have had others with them.
    past, future = placed.past.off_grid, placed.future.off_grid
    is_read = past.position >= period.start[past.series] - known.input_size
    is_asked = future.position >= period.start[future.series]
    unforecast = future.where(is_asked)
    yield from _left_out(intake, "off_grid", (past.where(is_read), False), (unforecast, ~unforecast.is_open))

    strays = placed.past.stray
    follows_the_history = not period.start_is_given and ~period.from_future[strays.series]
    would_move_it = follows_the_history & (strays.position >= period.start[strays.series])
    yield from _left_out(intake, "stray_rows", (strays, would_move_it), (placed.future.stray, False))


def _left_out(intake: Intake, problem: str, *parts: tuple[Readings, Any]) -> Iterator[Row]:
    """Each part is some rows, and which of them are a major problem."""
    tables = [
        pd.DataFrame({"series": rows.series, "time": rows.times[rows.rows], "is_major": is_major})
        for rows, is_major in parts
        if len(rows)
    ]
    if not tables:
        return
    roster, by_series = intake.placed.roster, pd.concat(tables).groupby("series")
    summary = by_series.agg(
        steps=("time", "nunique"), first=("time", "min"), last=("time", "max"), major=("is_major", "any")
    )
    for number, steps, first, last, major in summary.itertuples():
        severity = major_if(major or steps > STRAY_ROWS).item()
        yield Row(roster.ids[number], roster.columns.time, problem, "left out", steps, first, last, severity)


def _already_known(intake: Intake, implied: np.ndarray) -> Iterator[Row]:
    period, windows = intake.period, intake.request.windows
    if period.start_is_given:
        return
    rows_known = np.where(implied, intake.placed.given.last_target + 1 - period.start, 0)
    where = intake.request.wanted & (np.arange(windows.ahead) < rows_known[:, None])
    severity = major_if(rows_known >= intake.request.asked)
    yield from rows_where(windows, where, windows.columns.time, "already_known", "forecast as asked", severity)


def _short_period(intake: Intake, implied: np.ndarray, known: Calibration) -> Iterator[Row]:
    request, windows = intake.request, intake.request.windows
    if (request.asked > known.timing.h).all():
        return
    step = np.arange(windows.ahead + known.grid.rows_per_hour)
    lacking = implied[:, None] & (step >= request.asked[:, None]) & (step < _rows_expected(intake, known)[:, None])
    lacking[:, : windows.ahead] &= ~request.closed[:, windows.behind :]
    longer = replace(windows, ahead=len(step))
    action = "forecast only the rows of futr_df"
    yield from rows_where(longer, lacking, known.columns.time, "short_period", action, Severity.MINOR.value)


def _rows_expected(intake: Intake, known: Calibration) -> np.ndarray:
    """The rows of a whole `futr_df`: h, or an hour more or less where that ends a day of daylight saving. [N]."""
    roster, start, grid, h = intake.placed.roster, intake.period.start, known.grid, known.timing.h
    hour = grid.rows_per_hour
    if roster.zone is None or not hour:
        return np.where(intake.request.asked == h - hour, h - hour, h)  # with no zone, it may be such a day
    series = np.arange(len(start))
    first, after = (grid.local(roster.times(series, position)) for position in (start, start + h))
    rows_gained = np.asarray((after - first) // pd.Timedelta(microseconds=grid.step)) - h
    is_whole_day = np.asarray(first == first.normalize()) & (np.abs(rows_gained) == hour)
    return np.where(is_whole_day, h - rows_gained, h)
