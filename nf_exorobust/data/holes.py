"""Make history with holes fit for training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.filling import from_the_past
from nf_exorobust.data.frames import KEYS, MASK, Freq, infer_freq, like, pandas_freq, require_columns, to_pandas
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.panel import place_whole_frame


def fill_holes(df: Any, freq: Freq | None = None, columns: Sequence[str] | None = None) -> Any:
    """Return `df` on a regular time grid with no missing or infinite value, ready for `NeuralForecast.fit`.

    A hole takes the last value for two steps, then the value one season earlier, so nothing later leaks in.
    Only a hole at the very start of a series takes the first known value. Rows whose target was filled get
    `available_mask=0`: they are neither trained on nor scored. Of repeated rows, the last is kept.

    Args:
        df: Long pandas or polars frame with `unique_id`, `ds` and `y`. It is not changed.
        freq: Frequency of the series. Inferred by default.
        columns: Covariates to keep. All by default.
    """
    frame = to_pandas(df)
    require_columns(frame, [*KEYS, "y", *(columns or [])])
    if columns is not None:
        frame = frame[[*KEYS, "y", *columns, *frame.columns.intersection([MASK])]]
    if frame.empty or frame[KEYS].isna().any(axis=None):
        raise ValueError("df is empty, or has rows with no unique_id or ds. Give rows that have both.")
    step = infer_freq(frame) if freq is None else pandas_freq(freq, frame["ds"])
    return like(fill_on_grid(frame, Grid.of(step)), df)


def fill_on_grid(df: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """`fill_holes`, on a given grid."""
    out, series = _every_row(df, grid)
    out = out.replace([np.inf, -np.inf], np.nan)
    if out["y"].isna().any() or MASK in out:
        was_available = out[MASK].fillna(0.0) if MASK in out else 1.0
        out[MASK] = out["y"].notna() * was_available
    period = grid.seasons[0] if grid.seasons else 1
    for name in out.columns[out.isna().any()]:
        source = _rows_to_copy(out[name].notna().to_numpy(), series, period)
        if len(empty := out["unique_id"][np.isnan(source)].unique()):
            raise ValueError(f"{name!r} has no value at all for series {list(empty[:5])}. Leave out one or the other.")
        out[name] = out[name].array.take(source.astype(np.int64))
    return out


def _every_row(df: pd.DataFrame, grid: Grid) -> tuple[pd.DataFrame, np.ndarray]:
    """`df` sorted, with an empty row at each absent time, and the series of each row."""
    roster, readings = place_whole_frame(df, Columns(), grid)
    extent = readings.extent(len(roster.ids))
    sizes = extent.last - extent.first + 1
    row_of_position_zero = np.cumsum(sizes) - sizes - extent.first
    series = np.repeat(np.arange(len(sizes)), sizes)
    source = np.full(len(series), -1)
    source[row_of_position_zero[readings.series] + readings.position] = readings.rows
    out = df.drop(columns=KEYS).reset_index(drop=True).reindex(source).reset_index(drop=True)
    out.insert(0, "unique_id", roster.ids[series])
    out.insert(1, "ds", roster.times(series, np.arange(len(series)) - row_of_position_zero[series]))
    return out, series


def _rows_to_copy(known: np.ndarray, series: np.ndarray, period: int) -> np.ndarray:
    """For each row, the row whose value it takes, or NaN. Filling row numbers works for text as for numbers."""
    source = np.where(known, np.arange(len(known)), np.nan)
    with_holes = np.unique(series[~known])
    starts, ends = np.searchsorted(series, with_holes), np.searchsorted(series, with_holes, side="right")
    for start, end in zip(starts, ends, strict=True):
        source[start:end] = from_the_past(source[start:end], period)
    return source
