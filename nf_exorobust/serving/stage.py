"""Windows that the models never saw, on which outages are tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import Loss, Policy
from nf_exorobust.serving.findings import Request
from nf_exorobust.serving.pipeline import backtest_request, run


class Errors(NamedTuple):
    """Of one pass over some windows."""

    scaled: dict[str, np.ndarray]  # each model's absolute errors over volatility, [B, H]; NaN where not known
    cost: float  # the mean absolute error of the models, in standard deviations


@dataclass(frozen=True, eq=False)
class Stage:
    """Windows to rehearse on.

    Attributes:
        forecaster: The models.
        known: A calibration with no fallbacks or intervals yet, which has not seen these windows' rows.
        request: The windows, untouched.
        truth: Their targets, [B, H].
    """

    forecaster: Forecaster
    known: Calibration
    request: Request
    truth: np.ndarray

    @classmethod
    def of(cls, forecaster: Forecaster, known: Calibration, holdout: Holdout, most: int) -> "Stage":
        """At most about `most` of the holdout's windows."""
        panel, shape = holdout.panel, holdout.origins.shape
        chosen = _spread(shape, most, forecaster.needs.joint)
        series, origins = chosen // holdout.n_windows, holdout.origins.ravel()[chosen]
        windows = panel.windows(series, origins, known.rows_read, holdout.h)
        truth = panel.truth(series, origins, holdout.h)
        if np.isnan(truth).all():
            raise ValueError("The rows to calibrate on have no real target. Add rows, or raise test_size.")
        return cls(forecaster, known, backtest_request(panel, windows, known, known.profile), truth)

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def clean(self) -> Errors:
        """With nothing lost."""
        errors = self.errors([], Loss.NONE, self.known.policy)
        if not errors.scaled:
            raise ValueError("No window to calibrate on has a target in its history. Add rows, or raise test_size.")
        return errors

    def errors(self, lost: Sequence[str], loss: Loss, policy: Policy) -> Errors:
        """When the `lost` feeds suffer `loss`, and `policy` stands in."""
        windows = self.request.windows
        lookback, horizon = slice(windows.behind - self.known.input_size, windows.behind), slice(windows.behind, None)
        rows = {Loss.HORIZON: horizon, Loss.HISTORY: lookback}.get(loss, slice(None))
        values = windows.values.copy()
        values[:, [windows.columns.names.index(name) for name in lost], rows] = np.nan
        return self._score(values, policy)

    def rolled_errors(self, policy: Policy) -> Errors:
        """When the target is one horizon late."""
        windows = self.request.windows
        values = windows.values.copy()
        values[:, TARGET, max(windows.behind - windows.ahead, 0) :] = np.nan
        return self._score(values, policy)

    def _score(self, values: np.ndarray, policy: Policy) -> Errors:
        profile, windows = self.known.profile, self.request.windows
        request = replace(self.request, windows=windows.with_values(values))
        outcome = run(self.forecaster, replace(self.known, policy=policy), profile, request, judge=False)
        truth = np.where(outcome.served[:, None], self.truth, np.nan)
        errors = {name: np.abs(answer.forecast.point - truth) for name, answer in outcome.answers.items()}
        sd = profile.target_sd[windows.series, None]
        cost = np.nanmean([error / np.where(sd > 0, sd, 1) for error in errors.values()]) if errors else math.nan
        return Errors({name: error / outcome.volatility[:, None] for name, error in errors.items()}, float(cost))


def _spread(shape: tuple[int, ...], most: int, every_series: bool) -> np.ndarray:
    """At most about `most` places in a flattened [N, W], the same ones each time."""
    series, windows = shape
    rng = np.random.default_rng(0)
    if not every_series:
        return np.sort(rng.permutation(series * windows)[:most])
    origins = np.sort(rng.permutation(windows)[: max(1, most // series)])
    return (windows * np.arange(series)[:, None] + origins).ravel()
