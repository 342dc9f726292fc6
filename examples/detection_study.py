"""How often the detector cries wolf, and how often it finds each fault: the tables of docs/guard-results.md.

It reads the tasks in `suite/` and the M5 and stallion panels from the folder that NF_EXOROBUST_DATA names.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import typer

from nf_exorobust import FeedGuard, faults, from_function
from nf_exorobust.data.holdout import Holdout, step_for
from nf_exorobust.data.panel import read_panel
from nf_exorobust.detection import Detector, Problem
from nf_exorobust.evaluation.damage import Damage
from nf_exorobust.serving.findings import examine
from nf_exorobust.serving.pipeline import backtest_request

FAULTS = {
    "x1000": faults.UnitChange(1000),
    "/1000": faults.UnitChange(0.001),
    "spike": faults.Spike(),
    "zero fill": faults.ZeroFill(),
    "frozen": faults.Frozen(),
    "stale": faults.Stale(),
    "partial": faults.PartialTotal(),
}
ALARM_WINDOWS, FAULT_WINDOWS = 20_000, 500
STALLION = ["price_regular", "price_actual", "discount_in_percent", "avg_max_temp", "industry_volume", "soda_volume"]


class Task(NamedTuple):
    name: str
    df: pd.DataFrame
    freq: str
    h: int
    lookback: int
    feeds: list[str]
    calendar: list[str]


def tasks(folder: Path) -> Iterator[Task]:
    for name, about in json.loads((folder / "suite/tasks.json").read_text()).items():
        df = pd.read_parquet(folder / f"suite/{name}.parquet")
        yield Task(name, df, about["freq"], about["h"], about["lookback"], about["future"], about["calendar"])
    m5 = pd.read_csv(folder / "panels/m5_sales_exog_small.csv", parse_dates=["ds"])
    yield Task("m5", m5, "D", 28, 112, ["sell_price"], [name for name in m5 if name.startswith("event")])
    beer = pd.read_parquet(folder / "panels/stallion.parquet").rename(columns={"date": "ds", "volume": "y"})
    yield Task("stallion", beer.assign(unique_id=beer["timeseries"]).sort_values("ds"), "MS", 6, 24, STALLION, [])


def last_value(history: pd.DataFrame, futr_df: pd.DataFrame) -> pd.DataFrame:
    """The detector does not depend on the model, so any will do."""
    return futr_df[["unique_id", "ds"]].assign(last=futr_df["unique_id"].map(history.groupby("unique_id")["y"].last()))


def study(task: Task, validation: bool) -> tuple[dict[str, object], dict[str, float]]:
    """The alarms on the last fifth of the rows, and each fault's detection rate on the feed where it is lowest."""
    from_the_end = task.df.groupby("unique_id").cumcount(ascending=False)
    test_size = task.df.groupby("unique_id").size().min() // 5 // task.h * task.h
    skipped = test_size * validation
    model = from_function(last_value, task.h, task.lookback, task.freq, [*task.feeds, *task.calendar])
    calibration_rows = task.df[from_the_end >= skipped + test_size]
    known = FeedGuard(model).calibrate(calibration_rows, test_size=task.h + max(2 * task.h, 20)).calibration
    panel = read_panel(task.df[from_the_end >= skipped], known.columns, known.grid)
    detector = Detector(known.profile.limits, known.timing)

    def findings(fault: faults.Fault | None, windows_wanted: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each chunk's problems [B, 1 + K, T], and which columns the fault changed, [B, 1 + K]."""
        step = step_for(test_size - task.h, len(panel.sizes), windows_wanted, known.timing.reach)
        damage = Damage(Holdout(panel, task.h, task.lookback, test_size, step, trained=None))
        rows = known.rows_remembered
        for clean, windows in zip(damage.chunks(None, rows), damage.chunks(fault, rows), strict=True):
            request = backtest_request(panel, windows, known, known.profile)
            changed = (np.abs(windows.values - clean.values) > 0).any(axis=2)
            yield examine(request, detector, task.lookback).problems, changed

    about_values = np.concatenate([problems.max(axis=2) for problems, _ in findings(None, ALARM_WINDOWS)])
    raised = about_values > Problem.MISSING
    causes = {
        f"{name} {Problem(np.bincount(about_values[raised[:, column], column]).argmax()).name.lower()}": 100
        * raised[:, column].mean()
        for column, name in enumerate(known.columns.names)
        if raised[:, column].any()
    }
    alarms = {"alarms": 100 * raised.any(axis=1).mean(), "causes": ", ".join(f"{k} {v:.1f}" for k, v in causes.items())}

    rates = {}
    for label, fault in FAULTS.items():
        chunks = list(findings(fault, FAULT_WINDOWS))
        found = np.concatenate([(problems[..., -task.h :] > Problem.MISSING).any(axis=2) for problems, _ in chunks])
        changed = np.concatenate([changed for _, changed in chunks])
        columns = [column for column in map(known.columns.names.index, task.feeds) if changed[:, column].any()]
        rates[label] = min((100 * found[changed[:, column], column].mean() for column in columns), default=np.nan)
    return alarms, rates


def main(only: str = "", validation: bool = False) -> None:
    """With --validation the test rows are left out, and the fifth before them is scored. Tune on that."""
    folder = Path(os.environ["NF_EXOROBUST_DATA"])
    results = {
        task.name: study(task, validation) for task in tasks(folder) if task.name in (only or task.name).split(",")
    }
    table = pd.DataFrame({name: {**rates, **alarms} for name, (alarms, rates) in results.items()}).T.infer_objects()
    print(table.round(1).to_string())
    print(f"Alarms about values: {table['alarms'].mean():.2f}% of windows on average")


if __name__ == "__main__":
    typer.run(main)
