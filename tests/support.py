"""Small data and small models that the tests share."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust import synthetic_market
from nf_exorobust._upstream import QUIET_TRAINER

ROOT = Path(__file__).parents[1]
H, L = 6, 24
FEEDS = ["load", "wind"]
_SMALL = {
    "hidden_size": 8,
    "linear_hidden_size": 8,
    "encoder_hidden_size": 8,
    "decoder_hidden_size": 8,
    "lstm_hidden_size": 8,
    "conv_hidden_size": 4,
    "d_ff": 8,
    "ff_dim": 8,
    "n_head": 2,
    "n_heads": 2,
    "top_k": 2,
    "num_kernels": 2,
    "patch_len": 6,
    "stride": 6,
    "trajectory_samples": 10,
    "mlp_units": [[16, 16]] * 3,
    "n_series": 1,
}


def market(days=20, n_series=1, seed=0):
    return synthetic_market(days, n_series, seed).df


def tiny(cls, **options):
    """A small model of any class, reading FEEDS unless told otherwise."""
    own = [base for base in cls.__mro__ if base.__name__ != "BaseModel" and "__init__" in vars(base)]
    takes = {name for base in own for name in inspect.signature(base.__init__).parameters}
    settings = {name: value for name, value in _SMALL.items() if name in takes}
    if "FEDformer" in cls.__name__:
        settings |= {"n_head": 8, "hidden_size": 16}
    if cls.EXOGENOUS_FUTR or cls.EXOGENOUS_HIST:
        settings["futr_exog_list" if cls.EXOGENOUS_FUTR else "hist_exog_list"] = FEEDS
    fit = {"h": H, "input_size": L, "max_steps": 3, "windows_batch_size": 16, **QUIET_TRAINER}
    return cls(**{**settings, **fit, **options})


def fitted(models, df, freq="h", **fit):
    nf = NeuralForecast(models if isinstance(models, list) else [models], freq)
    nf.fit(df, **fit)
    return nf


def split(df, rows=H):
    """The history before the last `rows` of each series, and the first horizon of them without its target."""
    back = df.groupby("unique_id").cumcount(ascending=False)
    return df[back >= rows], df[(back < rows) & (back >= rows - H)].drop(columns="y")


def values(forecast):
    frame = forecast if isinstance(forecast, pd.DataFrame) else forecast.to_pandas()
    return frame.drop(columns=["unique_id", "ds", "cutoff", "y"], errors="ignore").to_numpy(np.float64)


def forward_inputs(model):
    """A list that receives every batch that `model.forward` is given, as (training, batch)."""
    seen = []
    model.register_forward_pre_hook(lambda module, args: seen.append((module.training, args[0])))
    return seen


def python(code, *args):
    done = subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
