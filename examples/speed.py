"""Time each feature beside its stock neuralforecast equivalent, in one run: the table of docs/speed.md.

Every timing runs on one thread in a process of its own, so that its peak memory is its own too.
"""

import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
from neuralforecast import NeuralForecast

from nf_exorobust import (
    Dataset,
    ModelSpec,
    SteadyEx,
    audit,
    evaluate_robustness,
    synthetic_market,
)
from nf_exorobust.study.models import nhits
from nf_exorobust.training.quiet import quiet

SHAPES = {  # days, series, covariates, days scored
    "one series": (2184, 1, 2, 436),
    "five markets": (2184, 5, 2, 30),
    "1,000 series": (20, 1000, 2, 2),
    "20 covariates": (2184, 1, 20, 30),
}
STOCK_WINDOW_LIMIT = 4e9  # bytes; past this, stock NHITS's copy of every window is not attempted
Call = Callable[[], object]


class Case:
    """One shape at one size. Each feature method prepares, then returns our call and the stock one."""

    def __init__(self, shape: str, scale: float, steps: int) -> None:
        days, series, covariates, scored = SHAPES[shape]
        if series > 100:
            series = max(2, int(series * scale))
        else:
            days, scored = max(30, int(days * scale)), max(2, int(scored * scale))
        df = synthetic_market(days, series).df
        extra = {f"x{k}": np.roll(df["wind"], 1000 * k) for k in range(1, covariates - 1)}
        self.data = Dataset(shape, df.assign(**extra), "h", 0, 24 * scored, ["load", "wind", *extra])
        self.steps, self.train = steps, self.data.train
        self.history = self.train.groupby("unique_id").tail(24 * 14)
        self.future = self.data.df.drop(self.train.index).groupby("unique_id").head(24).drop(columns="y")
        self.stock_fits = series == 1 or min(series, 32) * 24 * days * 192 * (covariates + 2) * 4 < STOCK_WINDOW_LIMIT

    def fitted(self, spec: ModelSpec, df: pd.DataFrame) -> NeuralForecast:
        nf = NeuralForecast([spec.build(self.data, 0)], "h")
        nf.fit(df)
        return nf

    @cached_property
    def steady(self) -> NeuralForecast:
        return self.fitted(ModelSpec(SteadyEx, max_steps=2), self.train)

    @cached_property
    def stock(self) -> NeuralForecast:
        return self.fitted(nhits("NHITS", max_steps=1), self.history)

    def stock_fit(self) -> Call | None:
        return (lambda: self.fitted(nhits("NHITS", max_steps=self.steps), self.train)) if self.stock_fits else None

    def fit_mixin(self, ours: bool) -> Call | None:
        return (
            (lambda: self.fitted(nhits("m", exo_dropout=0.3, max_steps=self.steps), self.train))
            if ours
            else self.stock_fit()
        )

    def fit_steadyex(self, ours: bool) -> Call | None:  # one step to NHITS's two, as their defaults have it
        spec = ModelSpec(SteadyEx, max_steps=max(1, self.steps // 2))
        return (lambda: self.fitted(spec, self.train)) if ours else self.stock_fit()

    def predict(self, ours: bool) -> Call:
        nf = self.steady if ours else self.stock
        return lambda: nf.predict(self.history, futr_df=self.future)

    def cross_validation(self, ours: bool) -> Call:
        nf = self.steady if ours else self.stock
        return lambda: nf.cross_validation(self.data.df, n_windows=None, test_size=self.data.test_size, use_fitted=True)

    def report(self, ours: bool) -> Call | None:
        results = audit(self.steady, self.data.df, 24, faults=["paper", "sweeps"]) if ours else None
        return results and (lambda: results.to_html("report.html"))


FEATURES = [
    "fit_mixin",
    "fit_steadyex",
    "predict",
    "cross_validation",
    "report",
]


def seconds(call: Call) -> float:
    """The best of up to five runs, stopping after four seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 4:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(case: Case, feature: str, ours: bool) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), quiet():
        call = getattr(case, feature)(ours)
        if call is None:
            return np.nan, np.nan
        taken = seconds(call)
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def show(shape: str, scale: float, feature: str, ours: tuple[float, float], stock: tuple[float, float]) -> None:
    cells = {
        "ours_s": ours[0],
        "stock_s": stock[0],
        "ratio": stock[0] / ours[0],
        "ours_gb": ours[1],
        "stock_gb": stock[1],
    }
    print(
        json.dumps({"shape": shape, "scale": scale, "feature": feature} | {k: round(v, 3) for k, v in cells.items()}),
        flush=True,
    )


def main(
    scales: str = "1,10",
    shapes: str = ";".join(SHAPES),
    features: str = ",".join([*FEATURES, "start_up", "grid"]),
    steps: int = 20,
    grid_steps: int = 500,
) -> None:
    torch.set_num_threads(1)
    chosen = features.split(",")
    for shape in filter(None, shapes.split(";")):
        for scale in map(float, scales.split(",")):
            case = Case(shape, scale, steps)
            for feature in (name for name in FEATURES if name in chosen):
                sides = []
                for ours in (True, False):
                    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                        sides.append(pool.submit(measure, case, feature, ours).result())
                show(shape, scale, feature, *sides)
    if "start_up" in chosen:
        commands = (
            [Path(sys.executable).with_name("exorobust"), "--help"],
            [sys.executable, "-c", "import neuralforecast"],
        )
        times = [
            seconds(lambda command=command: subprocess.run(command, check=True, capture_output=True))
            for command in commands
        ]
        show("none", 1, "start_up", *((taken, np.nan) for taken in times))
    if "grid" in chosen:  # twelve fits on Ray, against the same in this process
        grid = {"models": ModelSpec(SteadyEx, max_steps=grid_steps), "seeds": range(12), "floor": None}
        data = replace(synthetic_market(730), test_size=720)
        times = [
            seconds(lambda b=backend: evaluate_robustness(data=data, backend=b, **grid)) for backend in ("ray", "local")
        ]
        show("two years", 1, "grid", *((taken, np.nan) for taken in times))


if __name__ == "__main__":
    typer.run(main)
