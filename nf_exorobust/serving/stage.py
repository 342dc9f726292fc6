"""Windows that the models never saw, on which outages are tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.detection import Detector
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.serving.blend import BLEND, blended
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import Loss, Policy
from nf_exorobust.serving.findings import Request, examine
from nf_exorobust.serving.intervals import Situation
from nf_exorobust.serving.one_pass import forecast_once
from nf_exorobust.serving.pipeline import backtest_request
from nf_exorobust.serving.rolling import Answer


class Half(Enum):
    """Of the holdout. Fallbacks are chosen on the earlier one and measured on the later, which cannot flatter them."""

    EARLIER = auto()
    LATER = auto()
    BOTH = auto()


@dataclass(frozen=True, eq=False)
class Errors:
    """Of one pass over some windows.

    Attributes:
        answers: Each model's forecasts.
        situation: What their intervals would depend on.
        truth: The targets, [B, H]. NaN where they are not known.
        sd: The standard deviation of each window's series, [B].
    """

    answers: dict[str, Answer]
    situation: Situation
    truth: np.ndarray
    sd: np.ndarray

    @cached_property
    def signed(self) -> dict[str, np.ndarray]:
        """Each model's errors over volatility, [B, H]."""
        volatility = self.situation.volatility
        return {name: (one.forecast.point - self.truth) / volatility for name, one in self.answers.items()}

    @cached_property
    def cost(self) -> float:
        """The mean absolute error of the models, in standard deviations."""
        return float(np.mean([self.cost_of(name) for name in self.answers])) if self.answers else math.nan

    def cost_of(self, name: str) -> float:
        """That of one model."""
        sd = np.where(self.sd > 0, self.sd, 1)[:, None]
        return float(np.nanmean(np.abs(self.answers[name].forecast.point - self.truth) / sd))

    def with_blend(self, weights: dict[str, float]) -> Errors:
        """With the models' blend as one more."""
        blend = blended({name: answer.forecast for name, answer in self.answers.items()}, weights)
        return replace(self, answers={**self.answers, BLEND: Answer(blend, np.zeros(len(self.sd), dtype=bool))})


@dataclass(frozen=True, eq=False)
class Stage:
    """Windows to rehearse on.

    Attributes:
        forecaster: The models.
        known: A calibration that has not seen these windows' rows, with a profile for each of their series.
        request: The windows, untouched.
        truth: Their targets, [B, H].
    """

    forecaster: Forecaster
    known: Calibration
    request: Request
    truth: np.ndarray

    @classmethod
    def of(
        cls,
        forecaster: Forecaster,
        known: Calibration,
        holdout: Holdout,
        most: int,
        half: Half = Half.BOTH,
        extra: int = 0,
    ) -> Stage:
        """At most about `most` windows from that `half` of the holdout, with `extra` rows of history."""
        series, origins = _spread(holdout, most, half, forecaster.needs.joint)
        truth = holdout.panel.truth(series, origins, holdout.h)
        if np.isnan(truth).all():
            if half is not Half.BOTH:
                return cls.of(forecaster, known, holdout, most, Half.BOTH, extra)
            raise ValueError("The rows to calibrate on have no real target. Add rows, or raise test_size.")
        windows = holdout.panel.windows(series, origins, known.rows_read + extra, holdout.h)
        return cls(forecaster, known, backtest_request(holdout.panel, windows, known, known.profile), truth)

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def clean(self) -> Errors:
        """With nothing lost."""
        errors = self.errors([], Loss.NONE, self.known.policy)
        if not errors.answers:
            raise ValueError("No window to calibrate on has a target in its history. Add rows, or raise test_size.")
        return errors

    def rows_among(self, scores: np.ndarray) -> int:
        """How many different rows of the series have one of these `scores` [B, H]. Windows overlap."""
        windows = self.request.windows
        window, step = np.nonzero(~np.isnan(scores))
        return np.unique([windows.series[window], windows.origin[window] + step], axis=1).shape[1]

    def errors(self, lost: Sequence[str], loss: Loss, policy: Policy) -> Errors:
        """When the `lost` feeds suffer `loss`, and `policy` stands in."""
        windows = self.request.windows
        lookback, horizon = slice(windows.behind - self.known.input_size, windows.behind), slice(windows.behind, None)
        rows = {Loss.HORIZON: horizon, Loss.HISTORY: lookback}.get(loss, slice(None))
        values = windows.values.copy()
        values[:, [windows.columns.names.index(name) for name in lost], rows] = np.nan
        return self._score(replace(self.request, windows=windows.with_values(values)), policy)

    def late_errors(self, rows: int) -> Errors:
        """When the target is so many rows late."""
        windows = self.request.windows
        values = windows.values.copy()
        values[:, TARGET, max(windows.behind - rows, 0) :] = np.nan
        return self._score(replace(self.request, windows=windows.with_values(values)), self.known.policy)

    def short_errors(self, rows: int) -> Errors:
        """When the history has only so many rows."""
        windows = self.request.windows
        present = windows.present & (np.arange(-windows.behind, windows.ahead) >= -rows)
        values = np.where(present[:, None], windows.values, np.nan)
        short = replace(windows, values=values, present=present, available=windows.available & present)
        return self._score(replace(self.request, windows=short), self.known.policy)

    def _score(self, request: Request, policy: Policy) -> Errors:
        known, profile = replace(self.known, policy=policy), self.known.profile
        examined = examine(request, Detector(profile.limits, known.timing), known.input_size, judge=False)
        done = forecast_once(self.forecaster.members, known, profile, examined)
        truth = np.where(done.served[:, None], self.truth, np.nan)
        return Errors(done.answers, done.situation, truth, profile.target_sd[request.windows.series])


def _spread(holdout: Holdout, most: int, half: Half, every_series: bool) -> tuple[np.ndarray, np.ndarray]:
    """The series and the origins of at most about `most` windows, the same ones each time."""
    count, middle = holdout.n_windows, holdout.n_windows // 2
    halves = {Half.EARLIER: slice(max(middle, 1)), Half.LATER: slice(middle, count), Half.BOTH: slice(count)}
    origins = holdout.origins[:, halves[half]]
    n_series, n_windows = origins.shape
    rng = np.random.default_rng(0)
    if every_series:
        shared = np.sort(rng.permutation(n_windows)[: max(1, most // n_series)])
        chosen = (n_windows * np.arange(n_series)[:, None] + shared).ravel()
    else:
        chosen = np.sort(rng.permutation(origins.size)[:most])
    return chosen // n_windows, origins.ravel()[chosen]
