"""Windows that the models never saw, on which outages are tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.forecasters import Forecast, Forecaster
from nf_exorobust.serving.blend import BLEND, blended
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import Loss, Policy
from nf_exorobust.serving.findings import Request
from nf_exorobust.serving.own_quantiles import are_usable, best_stretch
from nf_exorobust.serving.pipeline import backtest_request, run


@dataclass(frozen=True, eq=False)
class Errors:
    """Of one pass over some windows.

    Attributes:
        forecasts: Each model's.
        truth: The targets, [B, H]. NaN where they are not known.
        volatility: The yardstick of each window's errors, [B].
        sd: The standard deviation of each window's series, [B].
    """

    forecasts: dict[str, Forecast]
    truth: np.ndarray
    volatility: np.ndarray
    sd: np.ndarray

    @cached_property
    def signed(self) -> dict[str, np.ndarray]:
        """Each model's errors over volatility, [B, H]."""
        return {name: (one.point - self.truth) / self.volatility[:, None] for name, one in self.forecasts.items()}

    @cached_property
    def scaled(self) -> dict[str, np.ndarray]:
        """Their sizes."""
        return {name: np.abs(errors) for name, errors in self.signed.items()}

    @cached_property
    def cost(self) -> float:
        """The mean absolute error of the models, in standard deviations."""
        sd = np.where(self.sd > 0, self.sd, 1)[:, None]
        errors = [np.abs(forecast.point - self.truth) / sd for forecast in self.forecasts.values()]
        return float(np.nanmean(errors)) if errors else math.nan

    def stretch(self, name: str) -> float | None:
        """See `best_stretch`. None for a model with no usable quantiles of its own."""
        forecast = self.forecasts[name]
        return best_stretch(forecast, self.truth, self.volatility) if are_usable(forecast) else None

    def with_blend(self, weights: dict[str, float]) -> Errors:
        """With the models' blend as one more."""
        return replace(self, forecasts={**self.forecasts, BLEND: blended(self.forecasts, weights)})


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
    def of(cls, forecaster: Forecaster, known: Calibration, holdout: Holdout, most: int) -> Stage:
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
        forecasts = {name: answer.forecast for name, answer in outcome.answers.items()}
        return Errors(forecasts, truth, outcome.volatility, profile.target_sd[windows.series])


def _spread(shape: tuple[int, ...], most: int, every_series: bool) -> np.ndarray:
    """At most about `most` places in a flattened [N, W], the same ones each time."""
    series, windows = shape
    rng = np.random.default_rng(0)
    if not every_series:
        return np.sort(rng.permutation(series * windows)[:most])
    origins = np.sort(rng.permutation(windows)[: max(1, most // series)])
    return (windows * np.arange(series)[:, None] + origins).ravel()
