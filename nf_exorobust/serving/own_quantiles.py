"""Intervals from a model's own quantiles, stretched by as much as calibration found best."""

import numpy as np
from scipy.special import ndtri

from nf_exorobust.forecasters import Forecast
from nf_exorobust.forecasters.protocol import MEDIAN

STRETCHES = np.geomspace(0.5, 8, 57)  # the ones that are tried
MOST_CROSSED = 0.01


def are_usable(forecast: Forecast) -> bool:
    """Whether it has quantiles on both sides of the median, and the outermost seldom cross the point forecast."""
    widest = forecast.interval(100)
    if widest is None:
        return False
    is_crossed = (widest.low > forecast.point) | (widest.high < forecast.point)
    return bool(is_crossed.mean() <= MOST_CROSSED)


def reach(forecast: Forecast, quantile: float) -> np.ndarray:
    """How far a quantile lies from the point forecast, with its sign, [B, H].

    Between the model's own quantiles, and beyond them, it grows as that of a normal distribution does.
    """
    side, wanted = np.sign(quantile - MEDIAN), abs(ndtri(quantile))
    own = {abs(ndtri(level)): suffix for suffix, level in forecast.quantiles.items() if side * (level - MEDIAN) > 0}
    inner_score, inner = 0.0, np.zeros_like(forecast.point)
    for score in sorted(own):
        outer = np.maximum(side * (forecast.extras[own[score]] - forecast.point), inner)
        if score >= wanted:
            return side * (inner + (outer - inner) * (wanted - inner_score) / (score - inner_score))
        inner_score, inner = score, outer
    return side * inner * wanted / inner_score


def best_stretch(forecast: Forecast, truth: np.ndarray, yardstick: np.ndarray) -> float:
    """The factor on every quantile's reach that gives the least pinball loss. `truth` is [B, H], `yardstick` [B]."""
    known = np.isfinite(truth)
    levels = np.array([level for level in forecast.quantiles.values() if level != MEDIAN])
    reaches = np.array([(reach(forecast, level) / yardstick[:, None])[known] for level in levels])
    errors = ((truth - forecast.point) / yardstick[:, None])[known]
    # The loss is convex, so its least value is where its slope turns positive.
    slopes = (((errors < stretch * reaches) - levels[:, None]) * reaches for stretch in STRETCHES)
    return float(next((at for at, slope in zip(STRETCHES, slopes, strict=True) if slope.sum() >= 0), STRETCHES[-1]))
