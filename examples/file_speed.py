"""Time `read_series` beside `pandas.read_csv`, and `fill_holes`, at three sizes: the files table of docs/speed.md.

Each timing runs in a process of its own, so that its peak memory is its own too.
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import typer

from nf_exorobust import fill_holes, read_series, synthetic_market

DAYS, SERIES = 365, 100
EVERY_HOLE = 50  # rows
RUNS = 5


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(job, *arguments).result()


def write(path: Path, days: int, series: int) -> None:
    df = synthetic_market(days, n_series=series).df.round({"y": 2, "load": 1, "wind": 1})
    df.to_csv(path, index=False)
    df[df.index % EVERY_HOLE != 1].to_parquet(path.with_suffix(".parquet"))


def cost_of(call: Callable[[], object]) -> Cost:
    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before = peak()
    call()
    return Cost(megabytes=peak() - before, seconds=min(timeit.repeat(call, number=1, repeat=RUNS)))


def ours(path: Path) -> Cost:
    return cost_of(lambda: read_series(path))


def pandas(path: Path) -> Cost:
    return cost_of(lambda: pd.read_csv(path, parse_dates=["ds"]))


def filling(path: Path) -> Cost:
    df = pd.read_parquet(path.with_suffix(".parquet"))
    return cost_of(lambda: fill_holes(df))


def main(small: bool = False) -> None:
    """With `small`, only the smallest file."""
    sizes = [(DAYS, 1), (DAYS, SERIES // 10), (DAYS, SERIES), (DAYS, SERIES * 10), (10 * DAYS, 1), (100 * DAYS, 1)]
    print("| Series | Rows | `read_series` | Time over pandas' | Peak MB | `fill_holes` | Peak MB |")
    with tempfile.TemporaryDirectory() as folder:
        for days, series in sizes[: 1 if small else None]:
            path = Path(folder) / f"{days}-{series}.csv"
            apart(write, path, days, series)
            read, stock, fill = (apart(job, path) for job in (ours, pandas, filling))
            print(
                f"| {series:,} | {24 * days * series:,} | {read.seconds:.3f} s | {read.seconds / stock.seconds:.1f} "
                f"| {read.megabytes:,.0f} | {fill.seconds:.3f} s | {fill.megabytes:,.0f} |"
            )
        command = [Path(sys.executable).with_name("exorobust"), "inspect", Path(folder) / f"{DAYS}-1.csv"]
        runs = timeit.repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=3)
    print(f"exorobust inspect on a year of hours: {min(runs):.2f} s")


if __name__ == "__main__":
    typer.run(main)
