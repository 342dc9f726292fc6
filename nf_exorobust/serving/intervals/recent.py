"""Let intervals follow the errors of the last few horizons."""

import numpy as np

from nf_exorobust.serving.intervals.situation import PARTS_OF_A_SEASON
from nf_exorobust.serving.intervals.table import ScoreTable, independent

USUAL_COVERAGE, MOST_TIMES_USUAL = 0.8, 3.0  # one wild day counts for no more than this
PRIOR = 6.0  # what calibration is worth, in independent errors
_PARTS = np.arange(PARTS_OF_A_SEASON)
NEARNESS = np.cos(np.pi * np.subtract.outer(_PARTS, _PARTS) / PARTS_OF_A_SEASON) ** 8  # a half at 3 hours of a day


def recent_factors(scores: np.ndarray, parts: np.ndarray, table: ScoreTable) -> np.ndarray:
    """How much larger than in calibration each window's errors have lately been, in each part of the season.

    Args:
        scores: Of the last R horizons of B windows, [B, R, H]. NaN is not known.
        parts: The part of the season of each.
        table: The scores of calibration.

    Returns:
        [B, PARTS_OF_A_SEASON].
    """
    count, _, h = scores.shape
    cap = MOST_TIMES_USUAL * table.quantile(USUAL_COVERAGE)
    if not cap > 0:
        return np.ones((count, PARTS_OF_A_SEASON))
    is_known = ~np.isnan(scores)
    sizes = scores.clip(max=cap) / table.quantiles.clip(max=cap).mean()  # 1 on average in calibration

    def sum_by_part(values: np.ndarray) -> np.ndarray:
        cells = PARTS_OF_A_SEASON * np.arange(count)[:, None, None] + parts
        sums = np.bincount(cells[is_known], values[is_known], count * PARTS_OF_A_SEASON)
        return np.reshape(independent(sums, h), (count, PARTS_OF_A_SEASON))

    # Two weighted means: of all the errors with calibration's, then of those near each part with that.
    seen, total = sum_by_part(is_known), sum_by_part(sizes)
    overall = (total.sum(axis=1, keepdims=True) + PRIOR) / (seen.sum(axis=1, keepdims=True) + PRIOR)
    return (total @ NEARNESS + PRIOR * overall) / (seen @ NEARNESS + PRIOR)
