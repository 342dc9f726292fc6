"""Rows of the status about values: the target's, the feeds' and the models'."""

from collections.abc import Iterator

import numpy as np

from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.data.filling import SHORT_HOLE
from nf_exorobust.detection import Problem
from nf_exorobust.forecasters import Gaps
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import LOSSES, MASKED
from nf_exorobust.serving.intake import Intake
from nf_exorobust.serving.pipeline import Outcome
from nf_exorobust.serving.repair import fallback_for
from nf_exorobust.serving.status import NO_FORECAST, Row, Severity, major_if, rows_where

PATCHED = "patched from nearby rows"
ROLLED = "forecast from the last good target"
FAULTS = [problem for problem in Problem if problem != Problem.NONE]


def value_problems(intake: Intake, outcome: Outcome, known: Calibration, gaps: Gaps) -> Iterator[Row]:
    """`gaps` are those that all the models take."""
    yield from _broken_target(intake, outcome, known, gaps)
    yield from _target_behind_its_feeds(intake, outcome, known)
    yield from _short_history(outcome, known)
    yield from _broken_feeds(outcome, known, gaps)
    yield from _failed_models(intake, outcome)


def _broken_target(intake: Intake, outcome: Outcome, known: Calibration, gaps: Gaps) -> Iterator[Row]:
    found, given, name = outcome.found, intake.placed.given, known.columns.target
    windows, problems = found.windows, found.problems[:, TARGET]
    refused = ~outcome.served & ~intake.placed.lacks_static
    for number in np.flatnonzero(refused & ~problems.any(axis=1)):
        yield Row(windows.roster.ids[number], name, "no_history", NO_FORECAST)
    if not problems.any():
        return

    # Rows after the last good target are late. So are all, if that target lies before the window.
    step = np.arange(-windows.behind, windows.ahead)
    ended_earlier = ~found.has_target & (given.last_target >= given.history.first)
    is_late = (step >= -found.lag[:, None]) | ended_earlier[:, None]
    is_stale = is_late & (problems == Problem.MISSING)
    by_problem = {"stale_target": is_stale} | {fault.name.lower(): (problems == fault) & ~is_stale for fault in FAULTS}

    is_half_lost = np.count_nonzero(problems, axis=1) > known.input_size / 2
    news_was_discarded = np.count_nonzero(is_late & (problems > Problem.MISSING), axis=1) > SHORT_HOLE
    severity = major_if(is_half_lost | news_was_discarded | (found.lag >= known.timing.h))
    severity = np.where(refused, Severity.CRITICAL.value, severity)
    for problem, where in by_problem.items():
        action = np.where((where & is_late).any(axis=1), ROLLED, MASKED if gaps == Gaps.ALL else PATCHED)
        yield from rows_where(windows, where, name, problem, np.where(refused, NO_FORECAST, action), severity)


def _target_behind_its_feeds(intake: Intake, outcome: Outcome, known: Calibration) -> Iterator[Row]:
    """A running table of feeds that goes on for over a horizon after the target says that the target is late."""
    windows, h = outcome.found.windows, known.timing.h
    rows_over = np.where(intake.period.runs_on & outcome.served, intake.request.asked - h, 0)
    is_behind = rows_over > known.grid.rows_per_hour  # a local day may have 25 hours
    where = is_behind[:, None] & (np.arange(windows.ahead) < rows_over[:, None])
    yield from rows_where(windows, where, known.columns.target, "stale_target", ROLLED, major_if(rows_over >= h))


def _short_history(outcome: Outcome, known: Calibration) -> Iterator[Row]:
    windows = outcome.found.windows
    if windows.present.all():
        return
    is_read = np.arange(-windows.behind, windows.ahead) >= -(known.enough_history + outcome.found.lag)[:, None]
    padding = is_read & ~windows.present & outcome.served[:, None]
    severity = major_if(padding.sum(axis=1) > known.enough_history / 2)
    yield from rows_where(windows, padding, known.columns.target, "short_history", "padded", severity)


def _broken_feeds(outcome: Outcome, known: Calibration, gaps: Gaps) -> Iterator[Row]:
    found = outcome.found
    for feed in np.flatnonzero(found.problems[:, FEEDS].any(axis=(0, 2))):
        name, problems, losses = known.columns.feeds[feed], found.problems[:, FEEDS][:, feed], found.lost.kinds[:, feed]
        by_loss = np.array([fallback_for(known.policy, name, loss) if loss else PATCHED for loss in LOSSES])
        action = MASKED if gaps == Gaps.ALL else by_loss[losses]
        for fault in FAULTS:
            where = (problems == fault) & outcome.served[:, None]
            yield from rows_where(found.windows, where, name, fault.name.lower(), action, major_if(losses > 0))


def _failed_models(intake: Intake, outcome: Outcome) -> Iterator[Row]:
    for name, answer in outcome.answers.items():
        if answer.failed.any():
            where = intake.published & (answer.failed & outcome.served)[:, None]
            action, severity = "seasonal naive forecast", Severity.CRITICAL.value
            yield from rows_where(outcome.found.windows, where, name, "forecast_not_finite", action, severity)
