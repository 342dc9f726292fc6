"""Where a model's point forecast and interval are among its outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Outputs:
    """Positions in the last axis of a forecast.

    Attributes:
        point: The mean or the median.
        bounds: The two ends of the interval, if the loss gives one.
        level: That interval's coverage, in percent.
    """

    point: int = 0
    bounds: tuple[int, int] | None = None
    level: float | None = None


def find_outputs(model: Any, level: float) -> Outputs:
    """Locate the point forecast and the interval nearest to `level`. A distribution loss is set to give `level`."""
    loss = model.loss
    if loss.is_distribution_output:
        loss.update_quantile([(100 - level) / 200, (100 + level) / 200])
        loss.has_predicted = False  # or the next `predict` would reset the quantiles
        return Outputs(0, (1, 2), level)
    if not hasattr(loss, "quantiles"):
        if hasattr(loss, "update_quantile"):
            loss.update_quantile([0.5])
        return Outputs()
    quantiles = loss.quantiles.cpu().numpy()
    point, low, high = (int(np.abs(quantiles - q / 200).argmin()) for q in (100, 100 - level, 100 + level))
    if not quantiles[low] < 0.5 < quantiles[high]:
        return Outputs(point)
    return Outputs(point, (low, high), round(100 * float(quantiles[high] - quantiles[low]), 2))
