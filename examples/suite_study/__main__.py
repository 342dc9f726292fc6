"""Compare `fit` with Chronos-2, LightGBM and NHITS on a folder of tasks, clean and under faults.

    python examples/suite_study FOLDER

Each model's scores on each task are kept in `--out`, so a run resumes, and several can share the tasks.
It needs `pip install ".[chronos]" lightgbm`.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ours
import pandas as pd
import rivals
import tables
import torch
import typer
from ablation import FOR_BROKEN_FEEDS, FOR_CLEAN_FEEDS
from cached_chronos import CachedChronos
from tasks import FAULTS, Task, described_in

MODELS: dict[str, Callable[..., rivals.Predict]] = {
    "SteadyEx": ours.guarded,
    "SteadyEx, fast": partial(ours.guarded, fast=True),
    "Chronos-2": rivals.chronos,  # before Blend, which would fill the cache that this one is timed on
    "Blend": partial(ours.guarded, column="Blend", models=["SteadyEx", CachedChronos]),
    "LightGBM": rivals.lightgbm,
    "NHITS": rivals.nhits,
}
# The ablation varies the fast setting, which has one network. Name these in --models, with --validation.
ABLATION = {
    cls.__name__: partial(ours.guarded, column=cls.__name__, models=[cls], fast=True)
    for cls in (*FOR_BROKEN_FEEDS, *FOR_CLEAN_FEEDS)
}
READS_CHRONOS = ("Blend", "Chronos-2")
CLEAN_ONLY = ("Blend", "SteadyEx, fast", *(cls.__name__ for cls in FOR_CLEAN_FEEDS))
NO_FEEDS = "no feeds"


def score(task: Task, model: str, chronos_every: int, faults_every: int, max_steps: int | None) -> pd.DataFrame:
    """A row for each condition and origin."""
    numbers = list(range(len(task.origins)))
    conditions = {"clean": numbers[:: chronos_every if model in READS_CHRONOS else 1]}
    if model not in CLEAN_ONLY:
        conditions |= dict.fromkeys(FAULTS, numbers[::faults_every] if model in READS_CHRONOS else numbers)
    if model == "SteadyEx":
        conditions[NO_FEEDS] = numbers

    started = time.process_time()
    predict = (MODELS | ABLATION)[model](task, max_steps)
    fit_seconds = time.process_time() - started
    rows = []
    for condition, chosen in conditions.items():
        frames = [task.frames(number, condition) for number in chosen]
        started = time.process_time()
        quantiles = predict(frames)
        seconds = {"fit_seconds": fit_seconds, "forecast_seconds": (time.process_time() - started) / len(chosen)}
        key = {"task": task.name, "model": model, "condition": condition, "origin": chosen}
        rows.append(pd.DataFrame(key | task.scores(chosen, quantiles) | seconds))
    return pd.concat(rows)


def main(
    folder: Path,
    models: str = typer.Option(";".join(MODELS), help="Separated by semicolons."),
    tasks: str = typer.Option("", help="Separated by commas. Default: all."),
    chronos_every: int = typer.Option(1, help="Ask Chronos-2 at every n-th origin only."),
    faults_every: int = typer.Option(1, help="The same under faults. A multiple of --chronos-every."),
    chronos_dtype: str = typer.Option("float32", help="Or bfloat16, which is quicker on processors that have it."),
    validation: bool = typer.Option(False, help="Leave the test rows out, and score the rows before them."),
    useless_feeds: bool = typer.Option(False, help="Add four random feeds to each task."),
    max_steps: int | None = None,
    out: Path = Path("exorobust-results/suite"),
) -> None:
    torch.set_num_threads(1)
    CachedChronos.FOLDER = out / "chronos"
    CachedChronos.DTYPE = chronos_dtype
    kept = out / (("validation" if validation else "test") + (" with useless feeds" if useless_feeds else ""))
    scores = []
    for name in tasks.split(",") if tasks else described_in(folder):
        task = Task.read(folder, name)
        task = task.before_the_test() if validation else task
        task = task.with_useless_feeds() if useless_feeds else task
        for model in models.split(";"):
            file = kept / f"{name} {model}.csv"
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                score(task, model, chronos_every, faults_every, max_steps).to_csv(file, index=False)
            scores.append(pd.read_csv(file))
    tables.show(pd.concat(scores), {} if validation else described_in(folder))


if __name__ == "__main__":
    typer.run(main)
