"""Small data and small models that the tests share."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from typer.testing import CliRunner

from nf_exorobust import read_series, synthetic_market
from nf_exorobust._upstream import QUIET_TRAINER
from nf_exorobust.cli import app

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


def price_model(history, futr_df):
    """Nearly the synthetic market's own formula, moved to the last day's level. It leans hard on both feeds."""

    def formula(rows):
        net = (rows["load"] - rows["wind"] - 40_000) / 10_000
        return 12 * net + 2 * net**2

    level = (
        (history["y"] - formula(history)).groupby(history["unique_id"]).tail(24).groupby(history["unique_id"]).mean()
    )
    return futr_df[["unique_id", "ds"]].assign(M=formula(futr_df) + futr_df["unique_id"].map(level))


def mean_model(history, futr_df):
    """Each series' mean, plus the sum of the numeric future feeds, so that a test can see what it was given."""
    feeds = futr_df.drop(columns=["unique_id", "ds"]).select_dtypes("number").sum(axis=1)
    return futr_df[["unique_id", "ds"]].assign(
        M=futr_df["unique_id"].map(history.groupby("unique_id")["y"].mean()) + feeds
    )


def problems(status):
    return set(zip(status["feed"], status["problem"], strict=True))


def save_tiny_chronos(folder):
    """A Chronos-2 of random weights."""
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    patches = {"input_patch_size": 8, "input_patch_stride": 8, "output_patch_size": 8, "max_output_patches": 8}
    quantiles = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
    config = Chronos2CoreConfig(d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, initializer_factor=1.0)
    config.chronos_config = {"context_length": 512, "quantiles": quantiles, "use_reg_token": True, **patches}
    config.chronos_pipeline_class = "Chronos2Pipeline"
    torch.manual_seed(0)
    Chronos2Model(config).save_pretrained(folder)
    return folder


def read(text, target="y", *columns, name="data.csv", **options):
    """`read_series` of a file with this text, or with these lines."""
    Path(name).write_text(text if isinstance(text, str) else "\n".join(text) + "\n", newline="")
    return read_series(name, target, *columns, **options)


def run(*args, code=0):
    """The command, which must exit with `code`."""
    result = CliRunner().invoke(app, [str(arg) for arg in args])
    assert result.exit_code == code, result.output
    assert isinstance(result.exception, SystemExit | None)
    return result
