"""How a call is timed and shown."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

MOST_RUNS = 5
ENOUGH_SECONDS = 4
DEGRADED = 3  # the exit code of a forecast that needed a repair
Call = Callable[[], object]


def seconds(call: Call) -> float:
    """The best of a few runs, or of one if that is slow."""
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def command_seconds(*arguments: object) -> float:
    """The time of an `exorobust` command, from the start of its process."""
    command = [Path(sys.executable).with_name("exorobust"), *map(str, arguments)]

    def run() -> None:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode not in (0, DEGRADED):
            raise RuntimeError(done.stderr)

    return seconds(run)


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run `job` in a process of its own, so that its peak memory is its own too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(job, *arguments).result()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def history_and_future(df: pd.DataFrame, h: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    future = df.groupby("unique_id").tail(h).drop(columns="y")
    return df.drop(future.index), future


def no_progress(done: int, total: int) -> None:
    """Keeps a bar out of the tables."""


def against(ours: float, theirs: float) -> str:
    """Our time, and how many times faster that is."""
    return f"{ours:.3g} s, **{theirs / ours:.2f}×**"  # noqa: RUF001


def show_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
