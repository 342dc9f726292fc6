"""Which rows a fitted `NeuralForecast` was trained on."""

from typing import Any

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust.data.frames import require_columns


def _held_out(model: Any) -> int:
    return int(model.held_out.sum()) if hasattr(model, "held_out") else model.val_size + model.test_size


def trained_spans(nf: NeuralForecast, held_out: int | None = None) -> pd.DataFrame | None:
    """The `first` and `last` time of each series that moved any model's weights. None if `nf` kept no data.

    Args:
        nf: A `snapshot` of fitted models.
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


def unseen_rows(nf: NeuralForecast, df: pd.DataFrame, spans: pd.DataFrame | None) -> int:
    """How many last rows of every series come after its training rows and have some history before them."""
    if spans is None:
        raise ValueError("These models were saved without their data. Pass test_size: the rows they did not train on.")
    require_columns(df, [nf.id_col, nf.time_col])
    if df.empty:
        return 0
    ids, times = df[nf.id_col].to_numpy(), pd.Index(df[nf.time_col])
    unseen = pd.Series(~(times <= pd.Index(spans["last"].reindex(ids)))).groupby(ids).agg(["sum", "size"])
    history = (unseen["size"] // 2).clip(upper=max(model.input_size for model in nf.models))
    return int(unseen["sum"].where(unseen["sum"] < unseen["size"], unseen["size"] - history).min())
