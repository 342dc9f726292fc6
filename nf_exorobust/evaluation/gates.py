"""The gate diagnostic of the paper's section 5."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast

from nf_exorobust.data.frames import listed, to_pandas
from nf_exorobust.data.panel import read_panel
from nf_exorobust.evaluation.damage import Damage, as_one
from nf_exorobust.evaluation.unseen import hold_out, scaled_before_the_test
from nf_exorobust.faults import Fault
from nf_exorobust.faults.suites import CLEAN, Faults, resolve
from nf_exorobust.forecasters import Gaps, NeuralForecaster
from nf_exorobust.models import BoundEx
from nf_exorobust.serving.calibrating import fitted_grid


def gate_diagnostic(
    nf: NeuralForecast,
    df: Any,
    test_size: int,
    step_size: int = 1,
    faults: Faults = "paper",
    seed: int = 0,
    trusted: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Each `BoundEx` model's gates and gate-closed forecast, for every test window and fault.

    The arguments are those of `audit`. The result is a long frame with `forecast`, `gate_closed`, the mean `gate`,
    `gate_<feed>`, the head's spectral norm `head_norm`, and `tightness`: the distance between the two forecasts
    over Proposition 1's bound, so at most 1.
    """
    forecaster, df = NeuralForecaster.of(nf), to_pandas(df)
    members = [member for member in forecaster.members if isinstance(member.models[0], BoundEx)]
    if not members:
        raise ValueError(f"Only BoundEx has gates, and the models are {list(forecaster.models)}.")
    columns = forecaster.needs.columns.trusting(listed(trusted))
    panel = read_panel(df, columns, fitted_grid(forecaster, df), [df])
    test = hold_out(forecaster, panel, forecaster.trained(), test_size, step_size)
    damage = Damage(scaled_before_the_test(forecaster, test), seed)
    conditions = [None, *resolve(faults, columns.breakable)]
    return pd.concat([_explain(member, damage, fault) for member in members for fault in conditions], ignore_index=True)


def _explain(member: NeuralForecaster, damage: Damage, fault: Fault | None) -> pd.DataFrame:
    model, test = member.models[0], damage.holdout
    explanations: list[Any] = []
    opened, closed, per_window = [], [], []
    for damaged in damage.chunks(fault):
        windows = damage.unguarded(damaged, Gaps.NONE)
        with model.register_forward_pre_hook(lambda _, args: explanations.append(model.explain_gates(args[0]))):
            opened.append(member.predict(windows)[repr(model)].point)
        with model.without_feeds():
            closed.append(member.predict(windows)[repr(model)].point)
        forecast, floor, gates, bound = (torch.cat(values).cpu() for values in zip(*explanations, strict=True))
        tightness = (forecast - floor).flatten(1).norm(dim=1) / bound
        per_window.append(torch.column_stack([gates.mean(1), tightness, gates]).numpy())
        explanations.clear()

    roster, series = test.panel.roster, np.arange(test.n_series)[:, None, None]
    origins = test.origins[..., None]
    frame = pd.DataFrame(
        {
            "model": repr(model),
            "fault": fault.label if fault else CLEAN,
            "unique_id": roster.ids.repeat(test.n_windows * test.h),
            "cutoff": roster.times(series, origins.repeat(test.h, axis=2) - 1),
            "ds": roster.times(series, origins + np.arange(test.h)),
            "y": test.truth.ravel(),
            "forecast": as_one(test, opened).ravel(),
            "gate_closed": as_one(test, closed).ravel(),
            "head_norm": model.head_norm,
        }
    )
    names = ["gate", "tightness", *(f"gate_{name}" for name in model.gate_names)]
    by_row = as_one(test, per_window).reshape(-1, len(names)).repeat(test.h, axis=0)
    return frame.assign(**dict(zip(names, by_row.T, strict=True)))
