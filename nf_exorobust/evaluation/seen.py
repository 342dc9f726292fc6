"""Which rows a fitted `NeuralForecast` was trained on."""

from typing import Any

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast


def _held_out(model: Any) -> int:
    model = getattr(model, "model", model) if hasattr(model, "cls_model") else model
    return int(model.held_out.sum()) if hasattr(model, "held_out") else model.val_size + model.test_size


def trained_spans(nf: NeuralForecast, held_out: int | None = None) -> pd.DataFrame | None:
    """The `first` and `last` time of each series that moved any model's weights. None if `nf` kept no data.

    Args:
        nf: Fitted models.
        held_out: Validation and test rows of the fit. A loaded stock model has forgotten them.
    """
    if not hasattr(getattr(nf, "dataset", None), "indptr"):
        return None
    held_out = min(map(_held_out, nf.models)) if held_out is None else held_out
    sizes = np.diff(nf.dataset.indptr)
    dated = sizes - (sizes.sum() - len(nf.ds)) // len(sizes)  # rows from `val_df` have no stored times
    starts = np.cumsum(dated) - dated
    trained = np.minimum(sizes - held_out, dated)
    spans = {"first": nf.ds[starts], "last": nf.ds[starts + np.maximum(trained, 1) - 1]}
    return pd.DataFrame(spans, index=pd.Index(np.asarray(nf.uids)))[trained > 0]


def rows_after(df: pd.DataFrame, spans: pd.DataFrame, id_col: str, time_col: str) -> pd.Series:
    """How many rows of each series come after its training rows."""
    last = spans["last"].reindex(df[id_col].to_numpy()).set_axis(df.index)
    return (last.isna() | (df[time_col] > last)).groupby(df[id_col], observed=True).sum()
