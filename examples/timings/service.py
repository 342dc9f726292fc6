"""The guard, the audit and the Ray grid, beside the stock calls that they replace."""

from dataclasses import replace

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust import Dataset, FeedGuard, ModelSpec, SteadyEx, audit, evaluate_robustness, faults, synthetic_market
from nf_exorobust.study.models import nhits
from timings.clock import against, history_and_future, no_progress, seconds, show_row

H = 24
TWENTY_FAULTS = ["paper", "real", faults.sweep("gaussian", [0.1, 0.25, 0.5, 2.0, 4.0])]
SPECS = [ModelSpec(SteadyEx, max_steps=2), nhits("NHITS", max_steps=2)]  # the weights do not change the time
GRID_FITS, GRID_STEPS = 12, 100


def fitted(spec: ModelSpec, data: Dataset, df: pd.DataFrame, val_size: int) -> NeuralForecast:
    nf = NeuralForecast([spec.build(data, seed=0)], data.freq)
    nf.fit(df, val_size=val_size)
    return nf


def guarded_predict(spec: ModelSpec, data: Dataset) -> str:
    history, future = history_and_future(data.df, H)
    nf = fitted(spec, data, history, val_size=4 * H)
    guard = FeedGuard(nf).calibrate(history, level=[80], progress=no_progress)
    stock = seconds(lambda: nf.predict(history, futr_df=future))
    return against(seconds(lambda: guard.predict(history, future)), stock)


def audit_20_faults(spec: ModelSpec, data: Dataset) -> str:
    nf = fitted(spec, data, data.train, data.val_size)
    one = seconds(lambda: nf.cross_validation(data.df, n_windows=None, test_size=data.test_size, use_fitted=True))
    return against(seconds(lambda: audit(nf, data.df, data.test_size, faults=TWENTY_FAULTS)), 20 * one)


def calibrate(spec: ModelSpec, feeds: int) -> str:
    rows = 2000
    walks = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, feeds)).cumsum(0)).add_prefix("x")
    df = pd.concat([synthetic_market(84).df[["unique_id", "ds", "y"]][:rows], walks], axis=1)
    nf = fitted(spec, Dataset.from_frame(df, futr_exog_list=list(walks)), df, val_size=rows // 2)
    return f"{seconds(lambda: FeedGuard(nf).calibrate(df, progress=no_progress)):.3g} s"


def grid_on_ray() -> str:
    data = replace(synthetic_market(730), test_size=10 * H)
    grid = {"models": ModelSpec(SteadyEx, max_steps=GRID_STEPS), "data": data, "seeds": range(GRID_FITS), "floor": None}
    in_process = seconds(lambda: evaluate_robustness(**grid, backend="local"))
    return against(seconds(lambda: evaluate_robustness(**grid, backend="ray")), in_process)


def main(small: bool) -> None:
    specs = SPECS[:1] if small else SPECS
    one_series, panel = synthetic_market(20 if small else 200), synthetic_market(20, 2 if small else 1000)
    two_years = synthetic_market(20 if small else 730)
    show_row("Job", *(spec.name for spec in specs))
    show_row("Guarded predict, one series", *(guarded_predict(spec, one_series) for spec in specs))
    show_row("Guarded predict, 1,000 series", *(guarded_predict(spec, panel) for spec in specs))
    show_row("Audit of 20 faults", *(audit_20_faults(spec, two_years) for spec in specs))
    show_row("Calibrate 100 feeds", *(calibrate(spec, 1 if small else 100) for spec in specs))
    if not small:
        show_row(f"{GRID_FITS} fits on Ray", grid_on_ray())
