"""Make history with holes fit for training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.frames import (
    KEYS,
    MASK,
    Freq,
    infer_freq,
    like,
    pandas_freq,
    require_columns,
    seasons,
    time_range,
    to_pandas,
)

MAX_GROWTH = 20
_SHORT_HOLE = 2


def _regular(df: pd.DataFrame, freq: Freq) -> pd.DataFrame:
    spans = df.groupby("unique_id", observed=True)["ds"].agg(["min", "max"])
    grids: dict[tuple[Any, Any], pd.Index] = {}
    parts, rows = [], 0
    for uid, start, end in spans.itertuples():
        if (start, end) not in grids:
            step = time_range(start, start, freq)
            step = (step + (freq if isinstance(freq, int) else step.freq))[0] - step[0] if len(step) else end - start
            if step and rows + (end - start) / step > MAX_GROWTH * len(df) + 1000:
                raise ValueError(
                    f"Series {uid!r} runs from {start} to {end}, so at freq={freq!r} fewer than 1 in {MAX_GROWTH} "
                    "rows would be real. Check the frequency, and look for a mistyped date."
                )
            grids[start, end] = time_range(start, end, freq)
        parts.append(grids[start, end])
        rows += len(parts[-1])
    grid = pd.DataFrame({"unique_id": spans.index.repeat([len(p) for p in parts]), "ds": parts[0].append(parts[1:])})
    out = grid.merge(df, on=KEYS, how="outer", indicator=True, sort=True)
    if len(stray := out[out.pop("_merge") == "right_only"]):
        raise ValueError(f"{stray['ds'].iloc[0]} is not on the grid of freq={freq!r}. Fix that row, or set freq.")
    return out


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
    out = _regular(frame.drop_duplicates(KEYS, keep="last"), step).replace([np.inf, -np.inf], np.nan)
    if out["y"].isna().any() or MASK in out:
        out[MASK] = out["y"].notna() * (out[MASK].fillna(0.0) if MASK in out else 1.0)
    series = out["unique_id"]
    phase = out.groupby(series, observed=True).cumcount() % [*seasons(step), 1][0]
    for name in out.columns[out.isna().any()]:
        known = out[name]
        filled = known.groupby(series, observed=True).ffill(limit=_SHORT_HOLE)
        filled = filled.fillna(known.groupby([series, phase], observed=True).ffill())
        out[name] = filled.groupby(series, observed=True).ffill().groupby(series, observed=True).bfill()
        if len(empty := series[out[name].isna()].unique()):
            raise ValueError(f"{name!r} has no value at all for series {list(empty[:5])}. Leave out one or the other.")
    return like(out, df)
