"""`Blend`: a weighted mean of several models' forecasts."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize

from nf_exorobust.forecasters import Forecast

BLEND = "Blend"
TRUST_IN_BEST = 0.5  # the rest goes to equal weights, since calibration rows are few


def blended(forecasts: Mapping[str, Forecast], weights: Mapping[str, float]) -> Forecast:
    """Of the point forecasts, and of the quantiles that all the models have."""
    first, *others = (forecasts[name] for name in weights)
    shared = [suffix for suffix in first.quantiles if all(suffix in other.extras for other in others)]

    def mean(suffix: str) -> np.ndarray:
        return np.sum([weight * forecasts[name].outputs[suffix] for name, weight in weights.items()], axis=0)

    return Forecast(mean(""), {suffix: mean(suffix) for suffix in shared})


def choose_weights(errors: Mapping[str, np.ndarray]) -> dict[str, float]:
    """From each model's signed, scaled errors on the same windows. NaN is not known."""
    table = np.stack([values.ravel() for values in errors.values()], axis=1).astype(float)
    table = table[np.isfinite(table).all(axis=1)]
    equal = np.full(len(errors), 1 / len(errors))
    best = minimize(
        lambda weights: np.abs(table @ weights).mean(),
        equal,
        bounds=[(0, 1)] * len(equal),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    ).x
    weights = TRUST_IN_BEST * best / best.sum() + (1 - TRUST_IN_BEST) * equal
    return dict(zip(errors, weights.tolist(), strict=True))
