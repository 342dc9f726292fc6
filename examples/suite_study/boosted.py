"""LightGBM as a function that a guard can wrap: one untuned model of the median, for all series and leads."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from tasks import Task

from nf_exorobust import FeedGuard, from_function

MOST_ROWS, TREES = 60_000, 200
SEASONS_BACK = (1, 2, 3, 7)
CALIBRATION_SHARE, MOST_CALIBRATION_HORIZONS = 0.15, 100  # as in `fit`


class Table(NamedTuple):
    """What the trees read of W windows."""

    features: np.ndarray  # a row for each window and lead
    level: np.ndarray  # from which the target is counted, [W, 1]
    scale: np.ndarray  # [W, 1]


def guarded(task: Task, max_steps: int | None = None) -> FeedGuard:
    """Train on all but the last training rows, and calibrate on those."""
    h, lookback, known = task.h, task.about["lookback"], task.known
    series = [rows[: -task.test_size] for rows in task.series]
    held_back = max(2 * h, min(int(CALIBRATION_SHARE * min(map(len, series))), MOST_CALIBRATION_HORIZONS * h))
    model = _trained(task, [rows[:-held_back] for rows in series], max_steps or TREES)

    def forecast(history: pd.DataFrame, futr_df: pd.DataFrame) -> pd.DataFrame:
        count = len(futr_df) // h
        past = _last_rows(history, ["y", *known], lookback)
        feeds = np.concatenate([past[..., 1:], futr_df[known].to_numpy(float).reshape(count, h, -1)], axis=1)
        table = _table(task, past[..., 0], feeds, pd.DatetimeIndex(futr_df["ds"]))
        change = model.booster_.predict(table.features).reshape(count, h)
        return futr_df[["unique_id", "ds"]].assign(LightGBM=(table.level + table.scale * change).ravel())

    trained_until = max(rows["ds"].iloc[-held_back - 1] for rows in series)
    function = from_function(forecast, h, lookback, task.about["freq"], known, trained_until=trained_until)
    return FeedGuard(function, trusted=task.about["calendar"]).calibrate(task.train, level=[80])


def _last_rows(history: pd.DataFrame, names: list[str], lookback: int) -> np.ndarray:
    """[series, lookback, column]. A short series repeats its first row."""
    sizes = history.groupby("unique_id", sort=False).size().to_numpy()
    ends = np.cumsum(sizes)[:, None]
    return history[names].to_numpy(float)[np.maximum(ends + np.arange(-lookback, 0), ends - sizes[:, None])]


def _trained(task: Task, series: list[pd.DataFrame], trees: int) -> LGBMRegressor:
    rng, h, lookback = np.random.default_rng(0), task.h, task.about["lookback"]
    features, targets = [], []
    for rows in series:
        origins = rng.permutation(np.arange(min(lookback, len(rows) // 2), len(rows) - h + 1))[
            : MOST_ROWS // h // len(series), None
        ]
        at = (origins + np.arange(-lookback, h)).clip(min=0)
        y, ahead = rows["y"].to_numpy(float)[at], at[:, lookback:].ravel()
        times = pd.DatetimeIndex(rows["ds"])[ahead]
        table = _table(task, y[:, :lookback], rows[task.known].to_numpy(float)[at], times)
        is_real = rows["available_mask"].to_numpy()[ahead] > 0
        features.append(table.features[is_real])
        targets.append(((y[:, lookback:] - table.level) / table.scale).ravel()[is_real])
    model = LGBMRegressor(n_estimators=trees, objective="l1", n_jobs=1, verbosity=-1)
    return model.fit(np.concatenate(features), np.concatenate(targets))


def _table(task: Task, y: np.ndarray, feeds: np.ndarray, times: pd.DatetimeIndex) -> Table:
    """From the target's past [W, L], the feeds [W, L + H, K] and the times to forecast."""
    lookback, lead = y.shape[1], np.arange(task.h)
    season = min(lookback, task.about["season"] if task.about["season"] > 1 else task.h)
    level = y[:, -season:].mean(axis=1, keepdims=True)
    scale = y.std(axis=1, keepdims=True) + 0.05 * (np.abs(y).mean(axis=1, keepdims=True) + task.least_sd)
    earlier = [lookback + lead % season - back * season for back in SEASONS_BACK if back * season <= lookback]
    lags = [y[:, [-1]], y[:, [-2]], y.mean(axis=1, keepdims=True), *(y[:, rows] for rows in earlier)]
    columns = [(lag - level) / scale for lag in lags]
    for values in np.moveaxis(feeds, -1, 0):
        ahead = values[:, lookback:]
        columns += [ahead, ahead - values[:, earlier[0]], values[:, lookback - 1 : -1]]
    columns += [np.reshape(part, (len(y), -1)) for part in (times.hour, times.day_of_week)]
    columns += [lead, level / scale]
    return Table(np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, len(columns)), level, scale)
