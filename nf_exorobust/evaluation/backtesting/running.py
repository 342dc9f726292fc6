"""Run the stretches between refits: one after another or on Ray, and keep each so that a run can resume."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import ray

from nf_exorobust.data.json_tables import from_columns, to_columns
from nf_exorobust.data.storage import write_atomically
from nf_exorobust.evaluation.backtesting.job import Job, Published
from nf_exorobust.evaluation.backtesting.schedule import Run
from nf_exorobust.serving import FeedGuard
from nf_exorobust.training.ray_session import as_they_end, local_ray

Stretches = dict[int, Sequence[Run]]  # by their number
Finished = Iterator[tuple[int, Published]]
STRETCH = "backtest_stretch"  # in the metadata of the guard that is kept


@dataclass(frozen=True)
class Kept:
    """A folder for one backtest's finished stretches and its latest guard. With none, nothing is kept."""

    folder: Path | None

    def read(self, number: int) -> Published | None:
        """None if that stretch is still to do."""
        if self.folder is None or not (file := self.folder / f"{number}.json").is_file():
            return None
        try:
            saved = json.loads(file.read_text())
        except ValueError:  # cut short, as by a copy that broke off
            return None
        return Published(from_columns(*saved["forecasts"]), from_columns(*saved["status"]), saved["about"])

    def write(self, number: int, done: Published) -> None:
        """Keep one stretch."""
        if self.folder is not None:
            saved = {"forecasts": to_columns(done.forecasts), "status": to_columns(done.status), "about": done.about}
            write_atomically(self.folder / f"{number}.json", json.dumps(saved).encode())

    def guard_by(self, number: int) -> FeedGuard | None:
        """The guard that is kept, unless it has seen rows that came after the refit of stretch `number`."""
        if self.folder is None or not (self.folder / "guard").is_dir():
            return None
        try:
            guard = FeedGuard.load(self.folder / "guard")
        except FileNotFoundError:  # killed during its first save
            return None
        return guard if guard.metadata[STRETCH] <= number else None

    def write_guard(self, guard: FeedGuard) -> None:
        """In place of the one before."""
        if self.folder is not None:
            guard.save(self.folder / "guard")


def with_updates(job: Job, stretches: Stretches, to_do: Sequence[int], kept: Kept) -> Finished:
    """One fit, and then `FeedGuard.update` at each refit."""
    guard = kept.guard_by(min(to_do))
    first = 0 if guard is None else guard.metadata[STRETCH]
    for number in range(first, max(to_do) + 1):
        history = job.history(stretches[number][0])
        guard = job.train(history) if guard is None else guard.update(history)
        guard.metadata[STRETCH] = number
        kept.write_guard(guard)
        if number in to_do:
            yield number, job.publish(guard, stretches[number])


def with_fits(job: Job, stretches: Stretches, to_do: Sequence[int]) -> Finished:
    """A new fit at each refit."""
    for number in to_do:
        yield number, job.fit_and_publish(stretches[number])


def with_fits_on_ray(job: Job, stretches: Stretches, to_do: Sequence[int], address: str | None) -> Finished:
    """The same, one to a core."""
    with local_ray(address=address):
        shipped, task = ray.put(job), ray.remote(Job.fit_and_publish)
        running = {task.remote(shipped, stretches[number]): number for number in to_do}
        for number, ended in as_they_end(running):
            yield number, ray.get(ended)
