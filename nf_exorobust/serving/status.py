"""The table that says what was wrong, how much it matters, and what was done."""

from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.readings import Readings
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Problem
from nf_exorobust.forecasters import Gaps
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import MASKED, Loss
from nf_exorobust.serving.intake import STRAY_ROWS, Intake
from nf_exorobust.serving.period import clock_change
from nf_exorobust.serving.pipeline import Outcome
from nf_exorobust.serving.repair import fallback_for

NO_FORECAST = "no forecast"
PATCHED = "patched from nearby rows"
ROLLED = "forecast from the last good target"


class Severity(StrEnum):
    """How much a problem matters, least first."""

    MINOR = "minor"  # the forecast is about as good as on a healthy day
    MAJOR = "major"  # it is worse, or may not be the one that was meant
    CRITICAL = "critical"  # there is none from the model


class Row(NamedTuple):
    """One row of the status."""

    series: Any
    feed: str
    problem: str
    action: str
    steps: int
    first: Any
    last: Any
    severity: str


def status_table(given: Intake, outcome: Outcome, known: Calibration, gaps: Gaps) -> pd.DataFrame:
    """One row for each series, column and problem."""
    rows = [
        *_about_series(given),
        *_about_rows(given, known),
        *_about_the_period(given, outcome, known),
        *_about_the_target(given, outcome, known, gaps),
        *_about_feeds(outcome, known, gaps),
        *_about_models(given, outcome),
    ]
    if not rows:
        return _empty_table(known.columns.id).copy()
    rows.sort(key=lambda row: str(row.series))
    return pd.DataFrame(rows, columns=_empty_table(known.columns.id).columns)


@lru_cache(maxsize=8)
def _empty_table(id_col: str) -> pd.DataFrame:
    return pd.DataFrame(columns=[id_col, *Row._fields[1:]])


def _rows(windows: Windows, where: np.ndarray, feed: str, problem: str, action: Any, severity: Any) -> Iterator[Row]:
    """A row for each window with any of `where` [N, its last rows]. `action` and `severity` may differ by window."""
    hit = np.flatnonzero(where.any(axis=1))
    if not len(hit):
        return
    where, end = where[hit], windows.origin[hit] + windows.ahead
    first = windows.roster.times(hit, end - where.shape[1] + where.argmax(axis=1))
    last = windows.roster.times(hit, end - 1 - where[:, ::-1].argmax(axis=1))
    actions, severities = (np.broadcast_to(words, len(windows))[hit].tolist() for words in (action, severity))
    details = zip(windows.roster.ids[hit], actions, where.sum(axis=1), first, last, severities, strict=True)
    yield from (Row(series, feed, problem, *rest) for series, *rest in details)


def _major_if(condition: np.ndarray) -> np.ndarray:
    return np.where(condition, Severity.MAJOR, Severity.MINOR)


def _about_series(given: Intake) -> Iterator[Row]:
    roster = given.request.windows.roster
    for series in given.no_history:
        yield Row(series, roster.columns.target, "no_history", NO_FORECAST, 0, None, None, Severity.CRITICAL.value)
    for number in np.flatnonzero(given.is_new):
        action = "checked against its own history"
        yield Row(roster.ids[number], "", "new_series", action, 0, None, None, Severity.MINOR.value)
    for number in np.flatnonzero(given.lacks_static):
        yield Row(roster.ids[number], "", "no_static_covariates", NO_FORECAST, 0, None, None, Severity.CRITICAL.value)


def _about_rows(given: Intake, known: Calibration) -> Iterator[Row]:
    windows = given.request.windows
    read = slice(-known.input_size - windows.ahead, None)
    yield from _rows(windows, given.copies[:, read] > 1, known.columns.time, "repeated_rows", "kept the last", "minor")
    for rows in given.rows:
        if len(rows.off_grid):
            is_recent = rows.off_grid.position >= windows.origin[rows.off_grid.series] - known.input_size
            yield from _left_out(rows.off_grid.where(is_recent), windows, "off_grid")
        yield from _left_out(rows.stray, windows, "stray_rows")


def _left_out(readings: Readings, windows: Windows, problem: str) -> Iterator[Row]:
    if not len(readings):
        return
    times = pd.Series(readings.times[readings.rows]).groupby(readings.series).agg(["size", "min", "max"])
    for number, count, first, last in times.itertuples():
        severity = Severity.MAJOR if count > STRAY_ROWS else Severity.MINOR
        series = windows.roster.ids[number]
        yield Row(series, windows.columns.time, problem, "left out", count, first, last, severity.value)


def _about_the_period(given: Intake, outcome: Outcome, known: Calibration) -> Iterator[Row]:
    """A period that `futr_df` set is forecast as given, but may be that of an old or a cut-off file."""
    windows, request, period = given.request.windows, given.request, given.period
    implied = (period.from_future & outcome.served)[:, None]
    if not implied.any():
        return
    step, time = np.arange(windows.ahead), known.columns.time
    is_known = implied & given.start_is_implied & request.wanted & (step <= (given.last_target - period.start)[:, None])
    all_known = given.last_target >= period.stop - 1
    yield from _rows(windows, is_known, time, "already_known", "forecast as asked", _major_if(all_known))

    lacking = implied & ~request.wanted & (step < known.timing.h) & ~request.closed[:, windows.behind :]
    if lacking.any():
        lacking &= ~_is_a_short_day(given, known)[:, None]
        yield from _rows(windows, lacking, time, "short_period", "forecast only the rows of futr_df", Severity.MINOR)


def _is_a_short_day(given: Intake, known: Calibration) -> np.ndarray:
    """Whether each period is short only by the hour that daylight saving takes."""
    roster, period = given.request.windows.roster, given.period
    hour = clock_change(known.grid)
    lacks_an_hour = period.stop - period.start == known.timing.h - hour
    if not hour or not (known.grid.zone or getattr(roster.time_dtype, "tz", None)):
        return lacks_an_hour  # with no zone, it may be
    series = np.arange(len(roster.ids))
    start, stop = (known.grid.local(roster.times(series, position)) for position in (period.start, period.stop))
    return lacks_an_hour & np.asarray(stop - start == pd.Timedelta(microseconds=known.timing.h * known.grid.step))


def _about_the_target(given: Intake, outcome: Outcome, known: Calibration, gaps: Gaps) -> Iterator[Row]:
    found, name, h = outcome.found, known.columns.target, known.timing.h
    windows, problems = found.windows, found.problems[:, TARGET]
    step = np.arange(-windows.behind, windows.ahead)
    refused = ~outcome.served & ~given.lacks_static
    is_late = (step >= -found.lag[:, None]) & (step < 0)

    def unless_refused(action: Any, severity: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.where(refused, NO_FORECAST, action), np.where(refused, Severity.CRITICAL, severity)

    if problems.any():
        is_missing = problems == Problem.MISSING
        half_lost = np.count_nonzero(problems, axis=1) > known.input_size / 2
        severity = _major_if(half_lost | (found.lag >= max(h, clock_change(known.grid) + 1)))
        is_stale = is_missing & (is_late | ~found.has_target[:, None] & (given.last_target >= given.first_row)[:, None])
        yield from _rows(windows, is_stale, name, "stale_target", *unless_refused(ROLLED, severity))
        patched = MASKED if gaps == Gaps.ALL else PATCHED
        for problem in list(Problem)[1:]:
            where = (problems == problem) & ~is_stale
            action = np.where((where & is_late).any(axis=1), ROLLED, patched)
            yield from _rows(windows, where, name, problem.name.lower(), *unless_refused(action, severity))
    for number in np.flatnonzero(refused & ~problems.any(axis=1)):
        yield Row(windows.roster.ids[number], name, "no_history", NO_FORECAST, 0, None, None, Severity.CRITICAL.value)

    # Feeds that run on for more than a horizon after the target say that it is behind.
    is_behind = given.period.runs_on & outcome.served & (given.request.asked > h + clock_change(known.grid))
    overrun = is_behind[:, None] & (np.arange(windows.ahead) < (given.request.asked - h)[:, None])
    yield from _rows(windows, overrun, name, "stale_target", ROLLED, _major_if(given.request.asked >= 2 * h))

    padding = ~windows.present & (step >= -(known.input_size + found.lag)[:, None]) & outcome.served[:, None]
    if padding.any():
        severity = _major_if(padding.sum(axis=1) > known.input_size / 2)
        yield from _rows(windows, padding, name, "short_history", "padded", severity)


def _about_feeds(outcome: Outcome, known: Calibration, gaps: Gaps) -> Iterator[Row]:
    found = outcome.found
    for feed, name in enumerate(known.columns.feeds):
        problems, losses = found.problems[:, 1 + feed], found.losses[:, feed]
        if not problems.any():
            continue
        by_loss = [fallback_for(known.policy, name, loss) if loss else PATCHED for loss in Loss]
        action = MASKED if gaps == Gaps.ALL else np.array(by_loss)[losses]
        for problem in list(Problem)[1:]:
            where = (problems == problem) & outcome.served[:, None]
            yield from _rows(found.windows, where, name, problem.name.lower(), action, _major_if(losses > 0))


def _about_models(given: Intake, outcome: Outcome) -> Iterator[Row]:
    for name, answer in outcome.answers.items():
        where = given.published & (answer.failed & outcome.served)[:, None]
        action = "seasonal naive forecast"
        yield from _rows(outcome.found.windows, where, name, "forecast_not_finite", action, Severity.CRITICAL)
