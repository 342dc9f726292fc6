"""From forecasts to the rows of `Results`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.nines import DOUBTFUL_MARGIN, lone_nines, plain_codes
from nf_exorobust.detection import rows
from nf_exorobust.forecasters.protocol import Interval

BLOCKS = 20


@dataclass(frozen=True)
class Entry:
    """What one model puts up for scoring under one condition.

    Attributes:
        point: [N, W, H].
        interval: Of the same shape, if there is one.
        alarms: For a guard, whether it repaired each window, [N, W].
    """

    point: np.ndarray
    interval: Interval | None = None
    alarms: np.ndarray | None = None


def _errors(test: Holdout, point: np.ndarray) -> np.ndarray:
    """Absolute errors [N, W, H]: NaN where the truth is masked, infinite where the forecast is not finite."""
    return np.abs(np.where(np.isfinite(point), point, np.inf).astype(np.float64) - test.truth)


def _standardised(test: Holdout, errors: np.ndarray) -> np.ndarray:
    """Errors in training standard deviations. A series whose training target never moves has none."""
    sd = test.moments.sd[:, TARGET]
    return errors / np.where(sd > 0, sd, np.nan)[:, None, None]


def _mean_by_series(values: np.ndarray) -> float:
    by_series = rows.mean(values.reshape(len(values), -1))
    return float(rows.mean(by_series[None])[0])


def score(test: Holdout, forecasts: Entry) -> dict[str, Any]:
    """The metrics of one row of `Results.scores`."""
    errors, known = _errors(test, forecasts.point), ~np.isnan(test.truth)
    relative = _standardised(test, errors)
    row: dict[str, Any] = {
        "mse": float(np.mean(errors[known] ** 2)),
        "mae": float(np.mean(errors[known])),
        "mse_std": _mean_by_series(relative**2),
        "mae_std": _mean_by_series(relative),
    }
    if broken := int(np.isinf(errors).sum()):
        row["error"] = f"{broken} forecasts are not finite"
    if forecasts.interval is not None:
        low, high, level = forecasts.interval
        known &= ~np.isnan(low) | np.isinf(errors)
        if known.any():
            covered = (low <= test.truth) & (test.truth <= high)
            row |= {
                "level": level,
                "coverage": 100 * covered[known].mean(),
                "width": (high - low)[known].mean(),
            }
    if forecasts.alarms is not None:
        row["alarms"] = 100 * forecasts.alarms.mean()
    return row


def block_scores(test: Holdout, point: np.ndarray) -> pd.DataFrame:
    """`mse_std` over consecutive stretches of the test rows, for paired comparisons within one run."""
    count = max(1, min(BLOCKS, test.n_windows, test.rows_scored // test.h))
    blocks = np.array_split(_standardised(test, _errors(test, point)) ** 2, count, axis=1)
    return pd.DataFrame({"block": range(count), "mse_std": [_mean_by_series(block) for block in blocks]})


def worst_window(test: Holdout, point: np.ndarray, clean: np.ndarray) -> pd.DataFrame:
    """The window in which a fault adds the most absolute error."""
    with np.errstate(invalid="ignore"):
        added = np.nansum(_standardised(test, _errors(test, point) - _errors(test, clean)), axis=2)
    series, window = np.unravel_index(added.argmax(), added.shape)
    roster, origin = test.panel.roster, test.origins[series, window]
    return pd.DataFrame(
        {
            "unique_id": str(roster.ids[series]),
            "ds": roster.times(series, origin + np.arange(test.h)).astype(str),
            **{
                name: v[series, window].astype(float)
                for name, v in {"y": test.truth, "clean": clean, "forecast": point}.items()
            },
        }
    )


def note_on_codes(df: pd.DataFrame, columns: Columns) -> list[str]:
    """Lines for the results, if the target holds codes such as -9999, or values that may be codes."""
    target = pd.to_numeric(df[columns.target], errors="coerce").to_numpy(float, na_value=np.nan)
    series = pd.factorize(df[columns.id])[0]
    is_code = plain_codes(target, series)
    codes, doubtful = target[is_code], target[lone_nines(target, series, DOUBTFUL_MARGIN) & ~is_code]
    notes = []
    if len(codes):
        notes.append(f"Codes such as {codes[0]:g} in {columns.target!r} are not scored: {len(codes):,} in all.")
    if len(doubtful):
        notes.append(
            f"Values such as {doubtful[0]:g} in {columns.target!r} are taken as real: {len(doubtful):,} in all. "
            "If they are codes, the errors are too large. Replace them with NaN."
        )
    return notes
