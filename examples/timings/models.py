"""Bare models beside stock NHITS, on one thread, in four shapes of data and at ten times their size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from neuralforecast import NeuralForecast

from nf_exorobust import Dataset, ModelSpec, SteadyEx, synthetic_market
from nf_exorobust.study.models import RATE, nhits
from timings.clock import Call, against, apart, history_and_future, peak_megabytes, seconds, show_row

STEPS = 40
H, HISTORY_ROWS = 24, 24 * 15
SCALES = (1, 10)


class Shape(NamedTuple):
    days: int
    series: int
    covariates: int
    days_scored: int

    def times(self, scale: int) -> Shape:
        """More series for a wide panel, and else more rows."""
        if self.series > self.days:
            return self._replace(series=scale * self.series)
        return self._replace(days=scale * self.days)

    def data(self) -> Dataset:
        df = synthetic_market(self.days, self.series).df
        more = {f"x{k}": np.roll(df["wind"], 1000 * k) for k in range(1, self.covariates - 1)}
        return Dataset("timed", df.assign(**more), "h", 0, H * self.days_scored, ["load", "wind", *more])


SHAPES = {
    "One series": Shape(days=2184, series=1, covariates=2, days_scored=30),
    "Five markets": Shape(days=2184, series=5, covariates=2, days_scored=30),
    "1,000 series": Shape(days=20, series=1000, covariates=2, days_scored=1),
    "20 covariates": Shape(days=2184, series=1, covariates=20, days_scored=30),
}
TRIAL_SHAPES = {"One series": Shape(days=20, series=1, covariates=2, days_scored=1)}


def fitted(spec: ModelSpec, data: Dataset) -> NeuralForecast:
    nf = NeuralForecast([spec.build(data, seed=0)], data.freq)
    nf.fit(data.train)
    return nf


def fitting(spec: ModelSpec, data: Dataset) -> Call:
    return lambda: fitted(spec, data)


def predicting(spec: ModelSpec, data: Dataset) -> Call:
    nf = fitted(spec, data)
    history, future = history_and_future(data.df.groupby("unique_id").tail(HISTORY_ROWS), H)
    return lambda: nf.predict(history, futr_df=future)


def cross_validating(spec: ModelSpec, data: Dataset) -> Call:
    nf = fitted(spec, data)
    return lambda: nf.cross_validation(data.df, n_windows=None, test_size=data.test_size, use_fitted=True)


JOBS = {"fit": fitting, "predict": predicting, "cross-validate": cross_validating}


@dataclass(frozen=True)
class Contest:
    job: str
    ours: ModelSpec
    stock: ModelSpec


def contests(steps: int) -> dict[str, Contest]:
    stock = nhits("NHITS", max_steps=steps)
    untrained = ModelSpec(SteadyEx, max_steps=1), nhits("NHITS", max_steps=1)  # the weights do not change the time
    return {
        "Fit NHITS with the mixin": Contest("fit", nhits("mixin", exo_dropout=RATE, max_steps=steps), stock),
        # One step to NHITS's two, as their defaults have it.
        "Fit SteadyEx": Contest("fit", ModelSpec(SteadyEx, max_steps=steps // 2), stock),
        "Predict with SteadyEx": Contest("predict", *untrained),
        "Cross-validate SteadyEx": Contest("cross-validate", *untrained),
    }


def cost(job: str, spec: ModelSpec, data: Dataset) -> tuple[float, float]:
    torch.set_num_threads(1)
    return seconds(JOBS[job](spec, data)), peak_megabytes()


def cell(contest: Contest, data: Dataset) -> str:
    ours, our_memory = apart(cost, contest.job, contest.ours, data)
    stock, stock_memory = apart(cost, contest.job, contest.stock, data)
    return f"{against(ours, stock)} ({our_memory / stock_memory:.2f} of its memory)"


def main(small: bool) -> None:
    chosen = contests(steps=2 if small else STEPS)
    show_row("Data", *chosen)
    for scale in SCALES[: 1 if small else None]:
        for name, shape in (TRIAL_SHAPES if small else SHAPES).items():
            data = shape.times(scale).data()
            show_row(f"{name}, times {scale}", *(cell(contest, data) for contest in chosen.values()))
