"""`FeedGuard.update`: take in new rows, with no search and no long training."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.clock import instants
from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout, long_enough, step_for, unseen_rows
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.readings import FIRST_POSSIBLE
from nf_exorobust.detection import Problem
from nf_exorobust.forecasters import Forecaster, NeuralForecaster
from nf_exorobust.forecasters.remembering import Remembering
from nf_exorobust.serving.calibrating import COSTLY_WINDOWS, last_time, rows_needed
from nf_exorobust.serving.calibration import Acquaintance, Calibration
from nf_exorobust.serving.intervals import Intervals
from nf_exorobust.serving.left_out import flags_of, stretches_of
from nf_exorobust.serving.pipeline import Outcome, run
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.screening import broken_values, painted, up_to_the_last_target
from nf_exorobust.serving.stage import Errors, Stage

WINDOWS_REPLAYED, WINDOWS_COMPARED = 1000, 100
MOST_HORIZONS_COMPARED = 14
HORIZONS_FOR_A_PROFILE = 100  # in a guard that does not know how many rows it learned from
FINE_TUNED, WAS_WORSE = "fine-tuned", "kept, as the fine-tuned one was worse"
TOO_FEW_ROWS, CANNOT_TRAIN = "kept, until there are more new rows", "kept, as the guard cannot train it"
NOTHING_NEW = "kept, as no row is new"


class Updated(NamedTuple):
    """The parts of the new guard, and what was done, as JSON data."""

    forecaster: Forecaster
    calibration: Calibration
    summary: dict[str, Any]


class Tuning(NamedTuple):
    """The models to serve from now on."""

    forecaster: Forecaster
    decision: str
    mae_change_percent: float | None = None


def update(forecaster: Forecaster, known: Calibration, frame_rows: Panel) -> Updated:
    """See `FeedGuard.update`."""
    given = up_to_the_last_target(frame_rows, known.timing.reach)
    is_new = _is_new(given, known)
    if not is_new.any():
        return Updated(forecaster, known, _summary(Tuning(forecaster, NOTHING_NEW), given, given, is_new))
    if given.typical_length <= known.enough_history:
        raise ValueError(
            f"The series in df have about {given.typical_length} rows, and the models read {known.enough_history}. "
            "Give the history too, not only the new rows: best all of it."
        )
    met = known.meet(known.rows_of(given.roster.labels), forecaster, lambda: given)
    given = replace(given, roster=replace(given.roster, scaling=met.scaling))
    for_these_series = replace(known, series=given.roster.labels.tolist(), profile=met.profile)

    checked = given.without(broken_values(given, for_these_series) | flags_of(given, known.left_out))
    intervals, is_unhelpful = known.intervals, np.zeros(given.values.shape, dtype=bool)
    if stage := _stage_of_new_rows(forecaster, for_these_series, checked, is_new):
        replayed = run(Remembering(forecaster), stage.known, stage.known.profile, stage.request, levels=[])
        intervals = _with_new_errors(for_these_series, checked, is_new, stage, replayed)
        is_unhelpful = _unhelpful_values(for_these_series, checked, replayed)
    healthy = checked.without(is_unhelpful)

    tuning = _fine_tune(forecaster, for_these_series, healthy, is_new)
    calibration = replace(
        _with_profiles(known, healthy, met),
        intervals=intervals,
        trained=tuning.forecaster.trained() if tuning.decision == FINE_TUNED else known.trained,
        until=last_time(given) if given.last_instants.max() > known.until_instant else known.until,
        limits=known.limits.widened_for(healthy.values[TARGET, healthy.available]),
        left_out=[*known.left_out, *stretches_of(given, is_unhelpful)],
    )
    return Updated(tuning.forecaster, calibration, _summary(tuning, given, healthy, is_new))


def _is_new(panel: Panel, known: Calibration) -> np.ndarray:
    """The rows [R] after the last that the guard has had of their series."""
    rows = known.rows_of(panel.roster.labels)
    last_row = np.where(rows >= 0, known.profile.last_row[rows], FIRST_POSSIBLE)
    return instants(panel.roster.times(panel.series, panel.positions)) > last_row[panel.series]


def _summary(tuning: Tuning, given: Panel, healthy: Panel, is_new: np.ndarray) -> dict[str, Any]:
    left_out = (np.isnan(healthy.values) & ~np.isnan(given.values) & is_new).sum(axis=1).tolist()
    return {
        "new_rows": int(is_new.sum()),
        "left_out": {name: rows for name, rows in zip(given.roster.columns.names, left_out, strict=True) if rows},
        "model": tuning.decision,
        "mae_change_percent": tuning.mae_change_percent,
    }


def _stage(forecaster: Forecaster, known: Calibration, panel: Panel, rows: int, step: int, most: int) -> Stage:
    """On the last `rows` of the series that are long enough."""
    panel = panel if forecaster.needs.joint else long_enough(panel, rows)
    known = replace(known, profile=known.profile.take(known.rows_of(panel.roster.labels)))
    holdout = Holdout(panel, known.timing.h, known.input_size, rows, step, trained=None)
    return Stage.of(forecaster, known, holdout, most, extra=known.rows_remembered - known.rows_read)


def _stage_of_new_rows(forecaster: Forecaster, known: Calibration, panel: Panel, is_new: np.ndarray) -> Stage | None:
    """Horizons, end to end, as the job would have forecast them. None if there is nothing to score."""
    h = known.timing.h
    new_horizons = math.ceil(np.bincount(panel.series[is_new]).max() / h)
    with_a_history = (panel.typical_length - known.enough_history) // h
    rows = h * max(1, min(new_horizons, with_a_history))
    if np.isnan(panel.values[TARGET, is_new]).all() or panel.typical_length <= rows + 1:
        return None
    return _stage(forecaster, known, panel, rows, h, COSTLY_WINDOWS if forecaster.needs.costly else WINDOWS_REPLAYED)


def _with_new_errors(
    known: Calibration, panel: Panel, is_new: np.ndarray, stage: Stage, replayed: Outcome
) -> dict[str, Intervals]:
    windows, h = replayed.found.windows, known.timing.h
    series = known.rows_of(windows.roster.labels)[windows.series]
    is_unseen = is_new if known.trained is None else is_new & ~known.trained.flags(panel)
    counts = panel.cut(is_unseen, series, windows.origin, h, False) & replayed.served[:, None]
    truth = np.where(counts, stage.truth, np.nan)
    intervals = dict(known.intervals)
    for name, answer in replayed.answers.items():
        scores = intervals[name].scores(answer, replayed.situation, truth)
        table = intervals[name].table.with_newer(scores, stage.rows_among(scores), h)
        intervals[name] = replace(intervals[name], table=table)
    return intervals


def _unhelpful_values(known: Calibration, panel: Panel, replayed: Outcome) -> np.ndarray:
    """[1 + K, R]. A feed is found unhelpful by the horizon before, so that one goes too."""
    windows, h = replayed.found.windows, known.timing.h
    series = known.rows_of(windows.roster.labels)[windows.series]
    is_unhelpful = (replayed.found.problems == Problem.UNHELPFUL).any(axis=2, keepdims=True)
    return painted(panel, series, windows.origin - h, is_unhelpful.repeat(2 * h, axis=2))


def _fine_tune(forecaster: Forecaster, known: Calibration, panel: Panel, is_new: np.ndarray) -> Tuning:
    """Train on the older half of the rows that the models never saw, and compare on the newer half."""
    if not isinstance(forecaster, NeuralForecaster) or not forecaster.can_learn or known.trained is None:
        return Tuning(forecaster, CANNOT_TRAIN)
    h, running = known.timing.h, panel.only(np.bincount(panel.series, is_new) > 0)
    unseen = min(unseen_rows(running, known.trained, known.input_size), running.typical_length - known.enough_history)
    compared = max(rows_needed(h, running.sizes), min(unseen // 2, MOST_HORIZONS_COMPARED * h))
    running = long_enough(running, compared)
    is_compared = running.positions >= (running.ends - compared)[running.series]
    lacks_a_series = forecaster.needs.joint and len(running.sizes) < len(known.columns.order)
    if unseen <= compared or lacks_a_series or np.isnan(running.values[TARGET, is_compared]).all():
        return Tuning(forecaster, TOO_FEW_ROWS)

    tuned = forecaster.fine_tuned(running.where(~is_compared), known.trained)
    step = step_for(compared - h, len(running.sizes), WINDOWS_COMPARED, math.prod(known.timing.seasons))
    before, after = (
        _stage(one.without_costly(), known, running, compared, step, WINDOWS_COMPARED).clean
        for one in (forecaster, tuned)
    )
    if any(answer.failed.any() for answer in after.answers.values()):  # a naive forecast then stood in
        return Tuning(forecaster, WAS_WORSE)
    change = 100 * (after.cost / before.cost - 1) if before.cost > 0 else None
    return Tuning(tuned, FINE_TUNED, change) if _is_no_worse(after, before) else Tuning(forecaster, WAS_WORSE, change)


def _is_no_worse(after: Errors, before: Errors) -> bool:
    return all(after.cost_of(name) <= before.cost_of(name) for name in before.answers)


def _with_profiles(known: Calibration, panel: Panel, met: Acquaintance) -> Calibration:
    """What is normal is learned again where `panel` has the rows for it. Series that it lacks stay as they were."""
    enough = known.rows_learned / 2 or HORIZONS_FOR_A_PROFILE * known.timing.h
    relearned = replace(Profile.learn(panel, known.timing), neutral=met.profile.neutral)
    profile = relearned.where((panel.sizes >= enough) & ~met.is_new, met.profile)
    profile = replace(profile, last_row=np.maximum(panel.last_instants, met.profile.last_row))

    is_absent = ~pd.Index(known.series).isin(panel.roster.labels)
    scaling = None
    if known.scaling is not None and met.scaling is not None:
        scaling = np.concatenate([met.scaling, known.scaling[is_absent]])
    return replace(
        known,
        series=[*panel.roster.labels, *pd.Index(known.series)[is_absent]],
        profile=profile.followed_by(known.profile.take(np.flatnonzero(is_absent))),
        scaling=scaling,
    )
