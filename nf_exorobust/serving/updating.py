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
from nf_exorobust.detection import Problem
from nf_exorobust.forecasters import Forecaster, NeuralForecaster
from nf_exorobust.forecasters.remembering import Remembering
from nf_exorobust.serving.calibrating import COSTLY_WINDOWS, last_time, rows_needed
from nf_exorobust.serving.calibration import Acquaintance, Calibration
from nf_exorobust.serving.pipeline import run
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.screening import screened, with_holes
from nf_exorobust.serving.stage import Stage

WINDOWS_REPLAYED, WINDOWS_COMPARED = 400, 100
MOST_HORIZONS_COMPARED = 14
FINE_TUNED, WAS_WORSE = "fine-tuned", "kept, as the fine-tuned one was worse"
TOO_FEW_ROWS, CANNOT_TRAIN = "kept, until there are more new rows", "kept, as the guard cannot train it"
NOTHING_NEW = "kept, as no row is new"


class Updated(NamedTuple):
    """The parts of the new guard, and what was done, as JSON data."""

    forecaster: Forecaster
    calibration: Calibration
    summary: dict[str, Any]


def update(forecaster: Forecaster, known: Calibration, given: Panel) -> Updated:
    """See `FeedGuard.update`."""
    given = given.between_first_and_last(given.available & ~np.isnan(given.values[TARGET]))
    new_rows = int(_is_new(given, known).sum())
    summary: dict[str, Any] = {"new_rows": new_rows, "left_out": {}, "model": NOTHING_NEW, "mae_change_percent": None}
    if not new_rows:
        return Updated(forecaster, known, summary)
    if given.typical_length <= known.enough_history:
        raise ValueError(
            f"The series in df have about {given.typical_length} rows. Give the history too, not only the new rows: "
            f"at least {known.enough_history} rows before them, and best all of it."
        )

    series = known.meet(known.rows_of(given.roster.labels), forecaster, lambda: given)
    given = replace(given, roster=replace(given.roster, scaling=series.scaling))
    aligned = replace(known, series=given.roster.labels.tolist(), profile=series.profile)
    aligned, panel = _replayed(forecaster, aligned, screened(given, aligned, series.profile))
    was_left_out = (np.isnan(panel.values) & ~np.isnan(given.values) & _is_new(given, known)).sum(axis=1).tolist()
    summary["left_out"] = {name: rows for name, rows in zip(known.columns.names, was_left_out, strict=True) if rows}

    tuned = _fine_tuned(forecaster, aligned, panel)
    calibration = replace(
        _with_profiles(known, panel, series),
        intervals=aligned.intervals,
        trained=tuned.calibration.trained,
        until=last_time(panel),
        limits=known.limits.widened_for(panel.values[TARGET, panel.available]),
    )
    return Updated(tuned.forecaster, calibration, summary | tuned.summary)


def _is_new(panel: Panel, known: Calibration) -> np.ndarray:
    """[R]."""
    return instants(panel.roster.times(panel.series, panel.positions)) > known.until_instant


def _stage(forecaster: Forecaster, known: Calibration, panel: Panel, rows: int, step: int, most: int) -> Stage:
    """On the last `rows` of the series that are long enough. `known` has a profile for each series of `panel`."""
    panel = panel if forecaster.needs.joint else long_enough(panel, rows)
    known = replace(known, profile=known.profile.take(known.rows_of(panel.roster.labels)))
    holdout = Holdout(panel, known.timing.h, known.input_size, rows, step, trained=None)
    return Stage.of(forecaster, known, holdout, most, extra=known.rows_remembered - known.rows_read)


def _replayed(forecaster: Forecaster, known: Calibration, panel: Panel) -> tuple[Calibration, Panel]:
    """Forecast the new rows as the guard would have. Their errors join its scores, and unhelpful feeds become holes."""
    h, is_new = known.timing.h, _is_new(panel, known)
    most_new = int(np.bincount(panel.series[is_new]).max())
    rows = h * max(1, min(math.ceil(most_new / h), (panel.typical_length - known.enough_history) // h))
    if np.isnan(panel.values[TARGET, is_new]).all() or panel.typical_length <= rows + 1:
        return known, panel
    most = COSTLY_WINDOWS if forecaster.needs.costly else WINDOWS_REPLAYED
    stage = _stage(forecaster, known, panel, rows, h, most)
    done = run(Remembering(forecaster), stage.known, stage.known.profile, stage.request, levels=[])

    windows = stage.request.windows
    series = known.rows_of(windows.roster.labels)[windows.series]
    is_unseen = is_new if known.trained is None else is_new & ~known.trained.flags(panel)
    counts = panel.cut(is_unseen, series, windows.origin, h, False) & done.served[:, None]
    truth = np.where(counts, stage.truth, np.nan)
    intervals = dict(known.intervals)
    for name, answer in done.answers.items():
        scores = intervals[name].scores(answer, done.situation, truth)
        table = intervals[name].table.with_newer(scores, stage.rows_among(scores), h)
        intervals[name] = replace(intervals[name], table=table)

    # A feed is found unhelpful by the horizon before, so that one goes too.
    is_unhelpful = (done.found.problems == Problem.UNHELPFUL).any(axis=2, keepdims=True).repeat(2 * h, axis=2)
    return replace(known, intervals=intervals), with_holes(panel, series, windows.origin - h, is_unhelpful)


def _fine_tuned(forecaster: Forecaster, known: Calibration, panel: Panel) -> Updated:
    """Train on the older half of the rows that the models never saw, and compare on the newer half."""
    if not isinstance(forecaster, NeuralForecaster) or not forecaster.can_learn or known.trained is None:
        return Updated(forecaster, known, {"model": CANNOT_TRAIN})
    h, is_current = known.timing.h, panel.only(np.bincount(panel.series, _is_new(panel, known)) > 0)
    unseen = min(unseen_rows(is_current, known.trained, known.input_size), panel.typical_length - known.enough_history)
    compared = max(rows_needed(h, is_current.sizes), min(unseen // 2, MOST_HORIZONS_COMPARED * h))
    last_rows = is_current.positions >= (is_current.ends - compared)[is_current.series]
    if unseen <= compared or np.isnan(is_current.values[TARGET, last_rows]).all():
        return Updated(forecaster, known, {"model": TOO_FEW_ROWS})

    training = long_enough(is_current, compared)
    training = training.before(training.ends - compared)
    tuned = forecaster.fine_tuned(training, known.trained)
    step = step_for(compared - h, len(is_current.sizes), WINDOWS_COMPARED, math.prod(known.timing.seasons))
    before, after = (
        _stage(one.without_costly(), known, is_current, compared, step, WINDOWS_COMPARED).clean.cost
        for one in (forecaster, tuned)
    )
    summary = {"mae_change_percent": 100 * (after / before - 1) if before > 0 else None}
    if not after <= before:
        return Updated(forecaster, known, summary | {"model": WAS_WORSE})
    return Updated(tuned, replace(known, trained=tuned.trained()), summary | {"model": FINE_TUNED})


def _with_profiles(known: Calibration, panel: Panel, series: Acquaintance) -> Calibration:
    """What is normal is learned again where `panel` has the rows for it. Series that it lacks stay as they were."""
    has_the_rows = (2 * panel.sizes >= known.rows_learned) & ~series.is_new
    relearned = replace(Profile.learn(panel, known.timing), neutral=series.profile.neutral)
    profile = relearned.where(has_the_rows, series.profile)

    is_absent = ~pd.Index(known.series).isin(panel.roster.labels)
    scaling = None
    if known.scaling is not None and series.scaling is not None:
        scaling = np.concatenate([series.scaling, known.scaling[is_absent]])
    return replace(
        known,
        series=[*panel.roster.labels, *pd.Index(known.series)[is_absent]],
        profile=profile.followed_by(known.profile.take(np.flatnonzero(is_absent))),
        scaling=scaling,
    )
