"""Each step of a forecaster's job with the default settings, through Python and through the command line."""

from pathlib import Path

import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust import Chronos, FeedGuard, audit, backtest, fit, read_series, synthetic_market
from timings.clock import command_seconds, history_and_future, no_progress, seconds, show_row

H, FEEDS, WEEK = 24, ["load", "wind"], 168
SIZES = {"one series of a year": (365, 1), "1,000 series of 30 days": (30, 1000)}  # days, series
TRIAL_SIZE = {"one series of 20 days": (20, 1)}
BACKTEST_DAYS = 7
CHRONOS_ROWS, CHRONOS_SERIES = 2048, 16
NOT_A_COMMAND = ""


def chronos_seconds(history: pd.DataFrame, future: pd.DataFrame) -> float:
    """Chronos-2 forecasts a few of the series, and its time is scaled up to all of them."""
    ids = history["unique_id"].unique()
    sample = ids[:CHRONOS_SERIES]
    history, future = (frame[frame["unique_id"].isin(sample)] for frame in (history, future))
    rows = min(CHRONOS_ROWS, len(history) // len(sample))
    nf = NeuralForecast([Chronos(H, rows, futr_exog_list=FEEDS)], "h")
    nf.fit(history)
    nf.predict(history, futr_df=future)  # loads the weights
    return seconds(lambda: nf.predict(history, futr_df=future)) * len(ids) / len(sample)


def time_job(days: int, series: int, max_steps: int | None) -> None:
    history, future = history_and_future(synthetic_market(days, series).df, H)
    last_week, _ = history_and_future(history, WEEK)
    for name, frame in {"history": history, "future": future, "last_week": last_week}.items():
        frame.to_csv(f"{name}.csv", index=False)
    training = {"max_steps": max_steps, "progress": no_progress}
    roles = ["--target", "y", "--h", H, "--future", ",".join(FEEDS), *(["--max-steps", max_steps] if max_steps else [])]

    def show(step: str, python: float, command: float | None = None) -> None:
        show_row(step, f"{python:.3g} s", NOT_A_COMMAND if command is None else f"{command:.3g} s")

    show("inspect", seconds(lambda: read_series("history.csv")), command_seconds("inspect", "history.csv"))
    show(
        "fit",
        seconds(lambda: fit(last_week, H, FEEDS, **training)),
        command_seconds("fit", "last_week.csv", *roles, "--out", "model"),
    )
    guard = FeedGuard.load(Path("model"))
    show(
        "predict",
        seconds(lambda: guard.predict(history, future)),
        command_seconds("predict", "model", "history.csv", "future.csv"),
    )
    show("Chronos-2's predict", chronos_seconds(history, future))
    show(
        "update",
        seconds(lambda: guard.update(history)),
        command_seconds("update", "model", "history.csv", "--out", "updated"),
    )
    show(
        "audit",
        seconds(lambda: audit(guard, history, test_size=2 * H, step_size=H)),
        command_seconds("audit", "model", "history.csv", "--faults", "paper", "--test-size", 2 * H, "--step-size", H),
    )
    show("calibrate", seconds(lambda: guard.calibrate(history, progress=no_progress)))
    show(
        "backtest",
        seconds(lambda: backtest(history, H, FEEDS, n_windows=BACKTEST_DAYS, **training)),
        command_seconds("backtest", "history.csv", *roles, "--windows", BACKTEST_DAYS),
    )


def main(small: bool) -> None:
    for size, (days, series) in (TRIAL_SIZE if small else SIZES).items():
        show_row(size, "Python", "Command")
        time_job(days, series, max_steps=2 if small else None)
