"""How scores differ from row to row on a healthy day: by the hour, and by how high the forecast is."""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.serving.intervals.situation import PARTS_OF_A_SEASON, Situation

SIZE_QUANTILES = (0.6, 0.7, 0.8, 0.9)
LEAST_FACTOR, MOST_FACTOR = 0.02, 20.0
HEIGHT_EDGES = (-1.5, -1, -0.5, 0, 0.5, 1, 2, 3)  # volatilities above the lookback's mean
AT_A_LIMIT = len(HEIGHT_EDGES) + 1  # the last of the heights
NEAR_A_LIMIT = 0.02  # volatilities
SURE_SHARE = 0.9
ROUNDS = 2


def size_of(scores: np.ndarray) -> float:
    """How large some scores are, near the usual levels. Steadier than one quantile. NaN if none is known."""
    known = scores[~np.isnan(scores)]
    return float(np.quantile(known, SIZE_QUANTILES).mean()) if len(known) else np.nan


def factors_by(groups: np.ndarray, count: int, scores: np.ndarray, doubt: float) -> np.ndarray:
    """The size of each of `count` groups' scores over that of all. A group of `doubt` scores is half believed."""
    factors, overall = np.ones(count), size_of(scores)
    for group in range(count) if overall > 0 else ():
        own = scores[(groups == group) & ~np.isnan(scores)]
        if len(own):
            ratio = np.clip(size_of(own) / overall, LEAST_FACTOR, MOST_FACTOR)
            factors[group] = ratio ** (len(own) / (len(own) + doubt))
    return factors


def factors_by_step(scores: np.ndarray, doubt: float) -> np.ndarray:
    """`factors_by` each step of the horizon, for scores [B, H]. Later steps are taken in ever larger groups."""
    groups = np.log2(np.arange(1, scores.shape[1] + 1)).astype(int)
    return factors_by(groups[None], groups[-1] + 1, scores, doubt)[groups]


@dataclass(frozen=True, eq=False)
class Pattern:
    """Factors on a row's score.

    Attributes:
        by_part: For each part of the shortest season.
        by_height: For each height of the forecast.
        is_sure_at_limits: Whether a forecast at a limit all but always comes true, as for solar power at night.
            Those that do are then left out of the scores. They would hide that other rows are covered too seldom.
    """

    by_part: np.ndarray
    by_height: np.ndarray
    is_sure_at_limits: bool = False

    @classmethod
    def flat(cls) -> Pattern:
        """No difference between rows."""
        return cls(np.ones(PARTS_OF_A_SEASON), np.ones(AT_A_LIMIT + 1))

    @classmethod
    def learn(cls, point: np.ndarray, truth: np.ndarray, scores: np.ndarray, where: Situation, doubt: float) -> Pattern:
        """From clean windows."""
        heights, flat = _heights(point, where), cls.flat()
        by_part, by_height = flat.by_part, flat.by_height
        for _ in range(ROUNDS):
            by_part = factors_by(where.part, len(by_part), scores / by_height[heights], doubt)
            by_height = factors_by(heights, len(by_height), scores / by_part[where.part], doubt)
        is_known = ~np.isnan(truth)
        came_true = _is_near_a_limit(truth, where)[(heights == AT_A_LIMIT) & is_known]
        has_other_rows = 0 < len(came_true) < is_known.sum()
        return cls(by_part, by_height, bool(has_other_rows and came_true.mean() >= SURE_SHARE))

    def factors(self, point: np.ndarray, where: Situation) -> np.ndarray:
        """For each row, [B, A]."""
        return self.by_part[where.part] * self.by_height[_heights(point, where)]

    def is_sure(self, values: np.ndarray, where: Situation) -> np.ndarray:
        """Which values [B, A] lie at such a limit."""
        return self.is_sure_at_limits & _is_near_a_limit(values, where)


def _heights(point: np.ndarray, where: Situation) -> np.ndarray:
    heights = np.searchsorted(HEIGHT_EDGES, (point - where.centre) / where.volatility)
    return np.where(_is_near_a_limit(point, where), AT_A_LIMIT, heights)


def _is_near_a_limit(values: np.ndarray, where: Situation) -> np.ndarray:
    return np.minimum(values - where.lowest, where.highest - values) <= NEAR_A_LIMIT * where.volatility
