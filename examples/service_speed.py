"""Time the guard and the audit beside what they replace, in one run: the service table of docs/speed.md."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np
import pandas as pd
import torch
import typer
from neuralforecast import NeuralForecast

from nf_exorobust import (
    Chronos,
    Dataset,
    FeedGuard,
    ModelSpec,
    SteadyEx,
    audit,
    faults,
    fit,
    load_dataset,
    synthetic_market,
)
from nf_exorobust.study.models import nhits
from nf_exorobust.training.quiet import quiet

TWENTY_FAULTS = ["paper", "real", faults.sweep("gaussian", [0.1, 0.25, 0.5, 2.0, 4.0])]
SPECS = [ModelSpec(SteadyEx, max_steps=2), nhits("NHITS", max_steps=2)]  # the weights do not change the time
CHRONOS_DAYS, CHRONOS_SERIES = 87, 16
WEEK = 168  # rows


def seconds(call: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def fitted(spec: ModelSpec, data: Dataset, df: pd.DataFrame, val_size: int) -> NeuralForecast:
    nf = NeuralForecast([spec.build(data, seed=0)], data.freq)
    nf.fit(df, val_size=val_size)
    return nf


def history_and_future(df: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    future = df.groupby("unique_id").tail(24).drop(columns="y")
    return df.drop(future.index), future


def predict(spec: ModelSpec, days: int, n_series: int, runs: int) -> tuple[float, float]:
    data = synthetic_market(days, n_series)
    history, future = history_and_future(data.df)
    nf = fitted(spec, data, history, val_size=96)
    guard = FeedGuard(nf).calibrate(history, level=[80], progress=lambda *_: None)
    return seconds(lambda: guard.predict(history, future), runs), seconds(
        lambda: nf.predict(history, futr_df=future), runs
    )


def against_chronos(n_series: int, dtype: str) -> tuple[float, float]:
    """Chronos-2 forecasts a few of the series, and its time is scaled up to all of them."""
    data = synthetic_market(CHRONOS_DAYS, n_series)
    history, future = history_and_future(data.df)
    guard = fit(history, 24, data.feeds, max_steps=2, progress=lambda *_: None)
    sample = data.df["unique_id"].unique()[:CHRONOS_SERIES]
    few, ahead = (frame[frame["unique_id"].isin(sample)] for frame in (history, future))
    nf = NeuralForecast([Chronos(24, 2048, dtype=dtype, futr_exog_list=data.feeds)], "h")
    nf.fit(few)
    theirs = seconds(lambda: nf.predict(few, futr_df=ahead), runs=3) * n_series / len(sample)
    return seconds(lambda: guard.predict(history, future), runs=3), theirs


def audit_20_faults(spec: ModelSpec, data: Dataset, runs: int) -> tuple[float, float]:
    nf = fitted(spec, data, data.train, data.val_size)
    one = seconds(lambda: nf.cross_validation(data.df, n_windows=None, test_size=data.test_size, use_fitted=True), runs)
    return seconds(lambda: audit(nf, data.df, data.test_size, faults=TWENTY_FAULTS), runs), 20 * one


def calibrate(spec: ModelSpec, feeds: int) -> tuple[float, float]:
    walks = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, feeds)).cumsum(0)).add_prefix("x")
    df = pd.concat([synthetic_market(84).df[["unique_id", "ds", "y"]][:2000], walks], axis=1)
    nf = fitted(spec, Dataset.from_frame(df, futr_exog_list=list(walks)), df, val_size=1000)
    return seconds(lambda: FeedGuard(nf).calibrate(df, progress=lambda *_: None), 1), np.nan


def update(data: Dataset, max_steps: int | None) -> tuple[float, float]:
    """A week's update, and the fit before it."""
    start = time.perf_counter()
    guard = fit(data.df[:-WEEK], 24, data.feeds, max_steps=max_steps, progress=lambda *_: None)
    fitting = time.perf_counter() - start
    return seconds(lambda: guard.update(data.df), runs=3), fitting


def main(threads: int = torch.get_num_threads(), small: bool = False, chronos_dtype: str = "float32") -> None:
    """With --small every case is cut down, to see that it runs."""
    torch.set_num_threads(threads)
    market = load_dataset("DE").tail(1000) if small else load_dataset("DE")
    cases = {
        "predict, one series": lambda spec: predict(spec, 200, 1, runs=3 if small else 100),
        "predict, 1,000 series": lambda spec: predict(spec, 20, 2 if small else 1000, runs=9),
        "audit of 20 faults": lambda spec: audit_20_faults(spec, market, runs=1 if small else 3),
        "calibrate 100 feeds": lambda spec: calibrate(spec, 1 if small else 100),
    }
    for name, case in cases.items():
        for spec in SPECS[:1] if small else SPECS:
            with quiet():
                ours, stock = case(spec)
            print(f"{name:22} {spec.name:9} {ours:8.4f} s against {stock:8.4f} s: {stock / ours:.2f} times", flush=True)
    ours, whole = update(market, max_steps=2 if small else None)
    print(f"An update: {ours:.2f} s against {whole:.1f} s for the fit: {whole / ours:.1f} times")
    if not small:
        with quiet():
            ours, theirs = against_chronos(1000, chronos_dtype)
        print(f"1,000 series after fit: {ours:.2f} s against {theirs:.0f} s for Chronos-2: {theirs / ours:.0f} times")


if __name__ == "__main__":
    typer.run(main)
