"""The shape of the errors that a forecast expects, and where a real error lies in it."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from nf_exorobust.forecasters import Forecast
from nf_exorobust.forecasters.protocol import MEDIAN

MOST_CROSSED = 0.01
LEAST_REACH = 0.005  # of the yardstick, so that a model that is quite sure can still be found wrong by some amount
LARGEST_SCORE = 1e12
BELOW, ABOVE = -1, 1


def has_usable_quantiles(forecast: Forecast) -> bool:
    """Whether it has quantiles on both sides of the median, and the outermost seldom cross the point forecast."""
    widest = forecast.interval(100)
    if widest is None:
        return False
    is_crossed = (widest.low > forecast.point) | (widest.high < forecast.point)
    return bool(is_crossed.mean() <= MOST_CROSSED)


class Side(NamedTuple):
    """How far from the point forecast Q scores lie on one side of it. Both rise from zero, and are [Q, B, A]."""

    scores: np.ndarray
    reaches: np.ndarray

    @classmethod
    def even(cls, yardstick: np.ndarray) -> Side:
        """A score of 1 for each `yardstick` [B, A]."""
        scores = np.multiply.outer([0.0, 1.0], np.ones_like(yardstick))
        return cls(scores, scores * yardstick)

    @classmethod
    def of_quantiles(cls, forecast: Forecast, sign: int, yardstick: np.ndarray, failed: np.ndarray) -> Side:
        """Each quantile has the score that it would have in a normal distribution. A `failed` [B] model has none."""
        own = {abs(ndtri(level)): name for name, level in forecast.quantiles.items() if sign * (level - MEDIAN) > 0}
        if not own:
            return cls.even(yardstick)
        ranked = sorted(own)
        scores = np.multiply.outer([0.0, *ranked], np.ones_like(yardstick))
        quantiles = np.array([forecast.point, *(forecast.extras[own[score]] for score in ranked)], dtype=float)
        reaches = np.maximum.accumulate(sign * (quantiles - forecast.point), axis=0)
        return cls(scores, reaches + np.where(failed[:, None], 1, LEAST_REACH) * yardstick * scores)

    def reach(self, score: np.ndarray) -> np.ndarray:
        """How far out a score lies."""
        return _along(score, self.scores, self.reaches)

    def score(self, reach: np.ndarray) -> np.ndarray:
        """The inverse of `reach`."""
        return _along(reach, self.reaches, self.scores)


class Spread(NamedTuple):
    """Around the point forecasts of some windows."""

    point: np.ndarray
    below: Side
    above: Side

    def scores(self, truth: np.ndarray) -> np.ndarray:
        """How far out each real value lies. NaN where it is not known."""
        error = truth.astype(float) - self.point
        return np.where(error > 0, self.above.score(error), self.below.score(-error)).clip(max=LARGEST_SCORE)

    def ends(self, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest value that are no further out than `score`."""
        return self.point - self.below.reach(score), self.point + self.above.reach(score)


def _along(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """The broken line through the points (`xs`, `ys`) of each cell, at `x`. Beyond the last it is proportional."""
    upper = np.count_nonzero(x > xs, axis=0).clip(1, len(xs) - 1)[None]
    x_0, x_1 = (np.take_along_axis(xs, corner, axis=0)[0] for corner in (upper - 1, upper))
    y_0, y_1 = (np.take_along_axis(ys, corner, axis=0)[0] for corner in (upper - 1, upper))
    with np.errstate(divide="ignore", invalid="ignore"):  # rows with no forecast
        return np.where(x > xs[-1], x * ys[-1] / xs[-1], y_0 + (y_1 - y_0) * (x - x_0) / (x_1 - x_0))
