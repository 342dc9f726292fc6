"""Do a guard's intervals hold, and does it catch quiet faults? On a folder of tasks, for three kinds of model.

    python examples/suite_study/daily.py FOLDER

Guards and scores are kept in `--out`, so a run resumes, and several can share the tasks. It needs lightgbm.
"""

from pathlib import Path

import boosted
import coverage_study
import episode_study
import pandas as pd
import torch
import typer
from ours import fitted
from tasks import Task, described_in

from nf_exorobust import FeedGuard

NHITS_STEPS = 300
STUDIES = {"coverage": coverage_study, "episodes": episode_study}


def guard_for(task: Task, model: str, folder: Path, max_steps: int | None) -> FeedGuard:
    """Fitted once on the training rows."""
    if model == "LightGBM":
        return boosted.guarded(task, max_steps)
    if not folder.exists():
        steps = max_steps or (NHITS_STEPS if model == "NHITS" else None)
        fitted(task, steps, models=[model]).save(folder)
    return FeedGuard.load(folder)


def main(
    folder: Path,
    models: str = typer.Option("SteadyEx,NHITS,LightGBM", help="Separated by commas."),
    tasks: str = typer.Option("", help="Separated by commas. Default: all."),
    validation: bool = typer.Option(False, help="Leave the test rows out, and score the rows before them."),
    max_steps: int | None = None,
    out: Path = Path("exorobust-results/daily"),
) -> None:
    torch.set_num_threads(1)
    kept = out / ("validation" if validation else "test")
    kept.mkdir(parents=True, exist_ok=True)
    tables: dict[str, list[pd.DataFrame]] = {study: [] for study in STUDIES}
    for name in tasks.split(",") if tasks else described_in(folder):
        task = Task.read(folder, name)
        task = task.before_the_test() if validation else task
        for model in models.split(","):
            files = {study: kept / f"{name} {model} {study}.csv" for study in STUDIES}
            if to_do := [study for study, file in files.items() if not file.exists()]:
                guard = guard_for(task, model, kept / f"{name} {model}", max_steps)
                for study in to_do:
                    STUDIES[study].score(task, guard).assign(task=name, model=model).to_csv(files[study], index=False)
            for study, file in files.items():
                tables[study].append(pd.read_csv(file))
    for study, parts in tables.items():
        STUDIES[study].show(pd.concat(parts, ignore_index=True))


if __name__ == "__main__":
    typer.run(main)
