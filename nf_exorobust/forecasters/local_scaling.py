"""neuralforecast's `local_scaler_type`, with statistics that stay fixed for each series.

The library fits these scalers anew on whatever frame it is given, so its forecasts depend on how much history that is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from coreforecast.grouped_array import GroupedArray

from nf_exorobust._upstream.fitted import local_scaler
from nf_exorobust.data.columns import Columns

STATISTICS = 2  # every scaler has two for each series, such as a mean and a deviation


def learn(kind: str, columns: Columns, series: Sequence[np.ndarray]) -> np.ndarray:
    """The statistics [N, 1 + K, 2] of each series' values [1 + K, T], in which NaN is no value."""
    statistics = np.zeros((len(series), len(columns.names), STATISTICS), dtype=np.float32)
    for column in np.flatnonzero(~columns.is_categorical):
        known = [values[column][~np.isnan(values[column])] for values in series]
        known = [values if len(values) else np.ones(1) for values in known]
        groups = GroupedArray(np.concatenate(known).astype(np.float32), np.cumsum([0, *map(len, known)]))
        statistics[:, column] = local_scaler(kind).fit(groups).stats_
    return statistics


def scale(kind: str, statistics: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Scale `values` [B, ...] by their `statistics` [B, 2]."""
    return _scaler(kind, statistics).transform(_groups(values)).reshape(values.shape)


def unscale(kind: str, statistics: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The inverse of `scale`."""
    return _scaler(kind, statistics).inverse_transform(_groups(values)).reshape(values.shape)


def scale_static(scaler: Any, values: np.ndarray) -> np.ndarray:
    """Scale one static covariate [B] as it was in training."""
    return scaler.transform(_groups(values[None]))


def _scaler(kind: str, statistics: np.ndarray) -> Any:
    scaler = local_scaler(kind)
    scaler.stats_ = np.ascontiguousarray(statistics, dtype=np.float32)
    return scaler


def _groups(values: np.ndarray) -> GroupedArray:
    flat = np.ascontiguousarray(values, dtype=np.float32).ravel()
    return GroupedArray(flat, np.arange(len(values) + 1) * values[0].size)
