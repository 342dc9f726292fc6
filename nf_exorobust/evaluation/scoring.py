"""From forecasts to the rows of `Results`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.evaluation.backtest import Backtest

BLOCKS = 20


@dataclass(frozen=True)
class Forecasts:
    """One model's forecasts under one condition.

    Attributes:
        point: [N, W, H].
        bounds: [N, W, H, 2], if there is an interval.
        level: The interval's nominal coverage, in percent.
        alarms: For a guard, whether it repaired each window, [N, W].
    """

    point: np.ndarray
    bounds: np.ndarray | None = None
    level: float | None = None
    alarms: np.ndarray | None = None


def _errors(test: Backtest, point: np.ndarray) -> np.ndarray:
    """Absolute errors [N, W, H]: NaN where the truth is masked, infinite where the forecast is not finite."""
    return np.abs(np.where(np.isfinite(point), point, np.inf).astype(np.float64) - test.y)


def _standardised(test: Backtest, errors: np.ndarray) -> np.ndarray:
    """Errors in training standard deviations. A series whose training target never moves has none."""
    sd = test.sd[:, 0].numpy()
    return errors / np.where(sd > 0, sd, np.nan)[:, None, None]


def _mean_by_series(values: np.ndarray) -> float:
    return float(pd.DataFrame(values.reshape(len(values), -1).T).mean().mean())


def score(test: Backtest, forecasts: Forecasts) -> dict[str, Any]:
    """The metrics of one row of `Results.scores`."""
    errors, known = _errors(test, forecasts.point), ~np.isnan(test.y)
    relative = _standardised(test, errors)
    row: dict[str, Any] = {
        "mse": float(np.mean(errors[known] ** 2)),
        "mae": float(np.mean(errors[known])),
        "mse_std": _mean_by_series(relative**2),
        "mae_std": _mean_by_series(relative),
    }
    if broken := int(np.isinf(errors).sum()):
        row["error"] = f"{broken} forecasts are not finite"
    if forecasts.bounds is not None:
        low, high = np.moveaxis(forecasts.bounds, -1, 0)
        known &= ~np.isnan(low) | np.isinf(errors)
        if known.any():
            covered = (low <= test.y) & (test.y <= high)
            row |= {
                "level": forecasts.level,
                "coverage": 100 * covered[known].mean(),
                "width": (high - low)[known].mean(),
            }
    if forecasts.alarms is not None:
        row["alarms"] = 100 * forecasts.alarms.mean()
    return row


def block_scores(test: Backtest, point: np.ndarray) -> pd.DataFrame:
    """`mse_std` over consecutive stretches of the test rows, for paired comparisons within one run."""
    count = max(1, min(BLOCKS, test.n_windows, test.test_size // test.h))
    blocks = np.array_split(_standardised(test, _errors(test, point)) ** 2, count, axis=1)
    return pd.DataFrame({"block": range(count), "mse_std": [_mean_by_series(block) for block in blocks]})


def worst_window(test: Backtest, point: np.ndarray, clean: np.ndarray) -> pd.DataFrame:
    """The window in which a fault adds the most absolute error."""
    with np.errstate(invalid="ignore"):
        added = np.nansum(_standardised(test, _errors(test, point) - _errors(test, clean)), axis=2)
    series, window = np.unravel_index(added.argmax(), added.shape)
    origin = int(test.origins[series, window])
    return pd.DataFrame(
        {
            "unique_id": str(test.uids[series]),
            "ds": test.times[origin : origin + test.h].astype(str),
            **{
                name: v[series, window].astype(float)
                for name, v in {"y": test.y, "clean": clean, "forecast": point}.items()
            },
        }
    )
