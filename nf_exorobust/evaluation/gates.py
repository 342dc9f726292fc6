"""The gate diagnostic of the paper's section 5."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast

from nf_exorobust.evaluation.backtest import Backtest, on_device
from nf_exorobust.evaluation.outputs import find_outputs
from nf_exorobust.faults import Fault
from nf_exorobust.faults.suites import CLEAN, Faults, resolve
from nf_exorobust.models import BoundEx


def _explain(test: Backtest, model: BoundEx, fault: Fault | None, seed: int) -> pd.DataFrame:
    point = find_outputs(model, 80).point
    parts: list[Any] = []
    opened, closed, per_window = [], [], []
    for _, windows in test.chunks(fault, seed):
        with model.register_forward_pre_hook(lambda _, args: parts.append(model.explain_gates(args[0]))):
            opened.append(test.forecast(model, windows)[..., point])
        with model.without_feeds():
            closed.append(test.forecast(model, windows)[..., point])
        forecast, floor, gates, bound = (torch.cat(values).cpu() for values in zip(*parts, strict=True))
        tightness = (forecast - floor).flatten(1).norm(dim=1) / bound
        per_window.append(torch.column_stack([gates.mean(1), tightness, gates]).view(*windows.shape[:2], -1))
        parts.clear()
    columns = ["gate", "tightness", *(f"gate_{name}" for name in model.gate_names)]
    values = torch.cat(per_window, 1).flatten(0, 1).repeat_interleave(test.h, 0).numpy()
    origins = test.origins.flatten().numpy()
    frame = pd.DataFrame(
        {
            "model": repr(model),
            "fault": fault.label if fault else CLEAN,
            "unique_id": test.uids.repeat(test.n_windows * test.h),
            "cutoff": test.times[origins.repeat(test.h) - 1],
            "ds": test.times[(origins[:, None] + np.arange(test.h)).ravel()],
            "y": test.y.ravel(),
            "forecast": np.concatenate(opened, 1).ravel(),
            "gate_closed": np.concatenate(closed, 1).ravel(),
            "head_norm": model.head_norm,
        }
    )
    return frame.assign(**dict(zip(columns, values.T, strict=True)))


def gate_diagnostic(
    nf: NeuralForecast, df: Any, test_size: int, step_size: int = 1, faults: Faults = "paper", seed: int = 0
) -> pd.DataFrame:
    """Each `BoundEx` model's gates and gate-closed forecast, for every test window and fault.

    The arguments are those of `audit`. The result is a long frame with `forecast`, `gate_closed`, the mean `gate`,
    `gate_<feed>`, the head's spectral norm `head_norm`, and `tightness`: the distance between the two forecasts
    over Proposition 1's bound, so at most 1.
    """
    test = Backtest(nf, df, test_size, step_size)
    models = [model for model in test.models.values() if isinstance(model, BoundEx)]
    if not models:
        raise ValueError(f"Only BoundEx has gates, and the models are {list(test.models)}.")
    frames: list[pd.DataFrame] = []
    for model in models:
        with on_device(model):
            frames += [_explain(test, model, fault, seed) for fault in [None, *resolve(faults, test.feeds)]]
    return pd.concat(frames, ignore_index=True)
