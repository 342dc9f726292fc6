"""Run trials on Ray Tune. Ray only schedules: results travel as JSON, and the caller stores them."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest.mock import patch

import ray
from ray import tune

from nf_exorobust.data import Dataset
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.trial import Trial
from nf_exorobust.training.ray_session import as_they_end, local_ray

RETRIES = 2  # for a trial whose worker dies
CLIENT_SCHEME = "ray://"
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # so that Ctrl-C reaches the caller
    "RAY_AIR_NEW_OUTPUT": "0",
}


def _work(config: dict[str, int], jobs: Sequence[tuple[Any, Any]]) -> dict[str, str]:
    trial, data = ray.get(list(jobs[config["number"]]))
    return {"results": trial.run(data).to_json()}


class _Collect(tune.Callback):
    def __init__(self, finish: Callable[[int, Results], None]) -> None:
        self.finish, self.done = finish, set[int]()

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        number = trial.config["number"]
        if number not in self.done:
            self.done.add(number)
            self.finish(number, Results.from_json(result["results"]))

    def __reduce__(self) -> tuple[Any, ...]:  # Tune pickles its callbacks into a state file that nothing here reads
        return tune.Callback, ()


def run_on_ray(
    trials: Sequence[Trial],
    datasets: Mapping[str, Dataset],
    finish: Callable[[int, Results], None],
    address: str | None,
    cpus: float,
    gpus: float,
) -> None:
    """Call `finish(number, results)` for each trial as it ends. Workers are reused, and each data set is sent once."""
    with local_ray(address=address) as scratch, patch.dict(os.environ, _TUNE_SETTINGS):
        total = ray.cluster_resources()
        if address is None and (cpus > total.get("CPU", 0) or gpus > total.get("GPU", 0)):
            raise ValueError(
                f"A trial asks for {cpus} CPUs and {gpus} GPUs, but Ray has {total.get('CPU', 0):g} and "
                f"{total.get('GPU', 0):g}. Lower cpus_per_trial or gpus_per_trial."
            )
        shipped = {name: ray.put(datasets[name]) for name in {trial.dataset for trial in trials}}
        jobs = [(ray.put(trial), shipped[trial.dataset]) for trial in trials]
        if address is not None and address.startswith(CLIENT_SCHEME):
            return _run_as_tasks(trials, jobs, finish, cpus, gpus)
        collect = _Collect(finish)
        grid = tune.Tuner(
            tune.with_resources(tune.with_parameters(_work, jobs=jobs), {"cpu": cpus, "gpu": gpus}),
            param_space={"number": tune.grid_search(list(range(len(trials))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=str(scratch),
                callbacks=[collect],
                verbose=0,
                failure_config=tune.FailureConfig(max_failures=RETRIES),
            ),
        ).fit()
        errors = [str(error).strip().splitlines()[0] for error in grid.errors] or ["Ray returned no result"]
        for number in sorted(set(range(len(trials))) - collect.done):
            finish(number, trials[number].failure(f"The worker failed: {errors[0]}"))


def _run_trial(trial: Trial, data: Dataset) -> str:
    return trial.run(data).to_json()


def _run_as_tasks(
    trials: Sequence[Trial],
    jobs: Sequence[tuple[Any, Any]],
    finish: Callable[[int, Results], None],
    cpus: float,
    gpus: float,
) -> None:
    """Through Ray Client, Tune itself runs on the cluster, where its callbacks cannot reach `finish`."""
    task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=RETRIES)(_run_trial)
    running = {task.remote(*job): number for number, job in enumerate(jobs)}
    for number, ended in as_they_end(running):
        try:
            results = Results.from_json(ray.get(ended))
        except ray.exceptions.RayError as error:
            results = trials[number].failure(f"The worker failed: {str(error).strip().splitlines()[0]}")
        finish(number, results)
