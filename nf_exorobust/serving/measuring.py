"""Calibration's second half: measure the errors, clean and with things broken, and make intervals of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from nf_exorobust.data.columns import Columns
from nf_exorobust.serving.fallbacks import LOSSES, Loss
from nf_exorobust.serving.intervals import Intervals
from nf_exorobust.serving.intervals.calibrated import spread_of
from nf_exorobust.serving.intervals.pattern import Pattern, factors_by_step, size_of
from nf_exorobust.serving.intervals.spread import has_usable_quantiles
from nf_exorobust.serving.intervals.table import ScoreTable
from nf_exorobust.serving.intervals.widening import ALL_FEEDS, HORIZONS_LATE, LEADS, LEAST_GROWTH, RANDOM_WALK, Widening
from nf_exorobust.serving.stage import Errors, Stage

# The rows that a pattern needs to be half believed. A model's own quantiles have most of it already.
DOUBT, DOUBT_BESIDE_QUANTILES = 30, 300
SHARES_OF_THE_HISTORY = (1 / 64, 1 / 16, 1 / 4)  # that are tried


class Trial(NamedTuple):
    """Errors with something broken, and on the same windows without."""

    broken: Errors
    clean: Errors

    @property
    def added(self) -> float:
        """Error, as a share of the clean one."""
        return self.broken.cost / max(self.clean.cost, 1e-12) - 1


class Trials(NamedTuple):
    """All that was broken on purpose."""

    alone: Mapping[tuple[str, Loss], Trial]  # by feed
    together: Mapping[Loss, Trial]
    late: list[Trial]  # for each of `HORIZONS_LATE`
    short: Mapping[int, Trial]  # by the rows of history


def late_trials(stage: Stage) -> list[Trial]:
    """For `Trials.late`."""
    return [Trial(stage.late_errors(late * stage.known.timing.h), stage.clean) for late in HORIZONS_LATE]


def short_trials(stage: Stage) -> dict[int, Trial]:
    """For `Trials.short`."""
    whole, trials = _whole_history(stage), {}
    for rows in sorted({max(1, int(share * whole)) for share in SHARES_OF_THE_HISTORY} - {whole}):
        try:
            trials[rows] = Trial(stage.short_errors(rows), stage.clean)
        except Exception:
            if not stage.forecaster.needs.takes_frames:  # a user's function may refuse so few rows, then and later
                raise
    return trials


def _whole_history(stage: Stage) -> int:
    return min(stage.known.enough_history, stage.known.input_size)


def healthy_intervals(name: str, clean: Errors, stage: Stage) -> Intervals:
    """One model's intervals, from its `clean` errors on `stage`. They do not widen yet."""
    answer, where, truth = clean.answers[name], clean.situation, clean.truth
    point, sizes = answer.forecast.point, np.abs(clean.signed[name])
    overlap = np.count_nonzero(~np.isnan(sizes)) / stage.rows_among(sizes)  # how often each row was forecast
    uses_quantiles = has_usable_quantiles(answer.forecast)
    rough = Pattern.learn(point, truth, sizes, where, overlap * DOUBT)  # so that no hour is taken for a step
    by_step = isotonic_regression(factors_by_step(sizes / rough.factors(point, where), overlap * DOUBT)).x
    scores = spread_of(answer, where, uses_quantiles, by_step).scores(truth)
    doubt = overlap * (DOUBT_BESIDE_QUANTILES if uses_quantiles else DOUBT)
    pattern = Pattern.learn(point, truth, scores, where, doubt)

    no_outages = np.ones((len(stage.known.columns.feeds) + 1, len(LOSSES), len(by_step)))
    widening = Widening(by_step, no_outages, np.ones(len(LEADS)), np.ones(1), np.ones(1))
    unfinished = Intervals(uses_quantiles, pattern, widening, ScoreTable(np.empty(0), None))
    scores = unfinished.scores(answer, where, truth)
    return replace(unfinished, table=ScoreTable.of(scores, stage.rows_among(scores)))


def with_widening(name: str, healthy: Intervals, trials: Trials, stage: Stage) -> Intervals:
    """`healthy`, widening by what each trial cost."""
    late = [_growth(name, healthy, trial) for trial in trials.late]
    by_lead = np.where(np.isnan([1.0, *late]), np.power(LEADS, RANDOM_WALK), [1.0, *late])
    for later in range(1, len(LEADS)):
        by_lead[later] = max(by_lead[later], by_lead[later - 1] * (LEADS[later] / LEADS[later - 1]) ** LEAST_GROWTH)
    by_history = np.nan_to_num([*(_growth(name, healthy, trial) for trial in trials.short.values()), 1.0], nan=1.0)
    widening = replace(
        healthy.widening,
        by_outage=_by_outage(name, healthy, trials, stage.known.columns),
        by_lead=by_lead,
        short_histories=np.array([*trials.short, _whole_history(stage)]),
        by_history=np.maximum.accumulate(by_history[::-1])[::-1],
    )
    return replace(healthy, widening=widening)


def _by_outage(name: str, healthy: Intervals, trials: Trials, columns: Columns) -> np.ndarray:
    factors = np.ones_like(healthy.widening.by_outage)
    for loss, trial in trials.together.items():  # that stands for the trusted feeds too, which are never tried
        clean = factors_by_step(_scores(name, healthy, trial.clean), DOUBT_BESIDE_QUANTILES)
        broken = factors_by_step(_scores(name, healthy, trial.broken), DOUBT_BESIDE_QUANTILES)
        factors[:, loss] = _growth(name, healthy, trial) * broken / clean
    for (feed, loss), trial in trials.alone.items():
        factors[columns.feeds.index(feed), loss] = np.minimum(
            _growth(name, healthy, trial), factors[ALL_FEEDS, loss].max()
        )
    return np.nan_to_num(factors, nan=1.0).clip(min=1)


def _growth(name: str, healthy: Intervals, trial: Trial) -> float:
    """How many times larger the scores got. NaN if that cannot be told."""
    broken, clean = _scores(name, healthy, trial.broken), _scores(name, healthy, trial.clean)
    before = size_of(np.where(np.isnan(broken), np.nan, clean))
    return size_of(broken) / before if before > 0 else np.nan


def _scores(name: str, healthy: Intervals, errors: Errors) -> np.ndarray:
    if name not in errors.answers:
        return np.full(errors.truth.shape, np.nan)
    return healthy.scores(errors.answers[name], errors.situation, errors.truth)
