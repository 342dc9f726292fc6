"""Train and audit every model on every data set with every seed."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from neuralforecast.losses.pytorch import MSE

from nf_exorobust.data import Dataset, load_dataset
from nf_exorobust.data.dataset import fingerprint
from nf_exorobust.data.frames import listed, require_columns
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.spec import ModelSpec
from nf_exorobust.evaluation.trial import Trial
from nf_exorobust.evaluation.tune_runner import run_on_ray
from nf_exorobust.faults.suites import Faults, resolve
from nf_exorobust.models import FloorPatchTST

FLOOR = "PatchTST"
MAX_TRIALS = 100_000
_FLOOR_STEPS = 2000


def floor_spec(**kwargs: Any) -> ModelSpec:
    """The default floor: the library's PatchTST, the size of BoundEx's backbone, with no covariates."""
    size = {
        "hidden_size": 64,
        "linear_hidden_size": 128,
        "encoder_layers": 1,
        "n_heads": 4,
        "patch_len": 24,
        "stride": 24,
    }
    fit = {"max_steps": _FLOOR_STEPS, "learning_rate": 1e-3, "num_lr_decays": 4, "windows_batch_size": 128}
    options = {
        **size,
        **fit,
        "loss": MSE(),
        "dropout": 0.0,
        "revin_subtract_last": False,
        "val_check_steps": _FLOOR_STEPS,
    }
    return ModelSpec(FloorPatchTST, **{"name": FLOOR, **options, **kwargs})


def _specs(models: Any) -> list[ModelSpec]:
    if isinstance(models, Mapping):
        named = list(models.items())
    else:
        named = [(None, model) for model in (models if isinstance(models, list | tuple) else [models])]
    specs = [ModelSpec.of(model) for _, model in named]
    names = [str(name or spec.name) for (name, _), spec in zip(named, specs, strict=True)]
    for i, spec in enumerate(specs):
        spec.name = names[i] + str(names[:i].count(names[i]) or "")
    if not specs:
        raise ValueError("models is empty. Give at least one model.")
    return specs


def _datasets(data: Any, specs: list[ModelSpec], options: dict[str, Any]) -> dict[str, Dataset]:
    if isinstance(data, Mapping):
        named = list(data.items())
    else:
        named = [(None, item) for item in (data if isinstance(data, list | tuple) else [data])]
    roles = {
        role: list(dict.fromkeys(name for spec in specs for name in spec.kwargs.get(role) or []))
        for role in ("futr_exog_list", "hist_exog_list")
    }
    datasets: dict[str, Dataset] = {}
    for name, item in named:
        item = load_dataset(item) if isinstance(item, str) else item
        if isinstance(item, Dataset):
            item = Dataset(**{**vars(item), **options, "name": name or item.name})
        else:
            item = Dataset.from_frame(item, name or "data", **{**roles, **options})
            if not item.feeds:
                raise ValueError(
                    "No model names a covariate, so pass futr_exog_list= or hist_exog_list= with the frame."
                )
        needed = [*roles["futr_exog_list"], *roles["hist_exog_list"]]
        require_columns(item.df, needed, f"Data set {item.name!r} (a ModelSpec takes each data set's own feeds)")
        if datasets.setdefault(item.name, item) is not item:
            raise ValueError(f"Two data sets are called {item.name!r}. Pass a dict from distinct names to data sets.")
    if not datasets:
        raise ValueError("data is empty. Give at least one data set.")
    return datasets


def _with_floor(specs: list[ModelSpec], floor: Any) -> tuple[list[ModelSpec], str | None]:
    names = [spec.name for spec in specs]
    if floor is None or (isinstance(floor, str) and floor in names):
        return specs, floor
    if not isinstance(floor, str):
        spec = ModelSpec.of(floor)
        spec.covariates, spec.name = False, spec.name + " (floor)" * (spec.name in names)
    elif floor == FLOOR:
        shape = {key: specs[0].kwargs[key] for key in ("h", "input_size") if key in specs[0].kwargs}
        steps = min(_FLOOR_STEPS, max(spec.kwargs.get("max_steps", _FLOOR_STEPS) for spec in specs))
        patch = min(24, max(1, shape.get("input_size", 168) // 4))
        spec = floor_spec(**shape, max_steps=steps, val_check_steps=steps, patch_len=patch, stride=patch)
    else:
        raise ValueError(f"floor={floor!r} is not among the models {names}. Name one, or pass a model or None.")
    return [spec, *specs], spec.name


def _trusted(data: Dataset, specs: list[ModelSpec]) -> tuple[str, ...]:
    """The feeds that the data set or any model trusts. They are spared for all, so that all meet the same faults."""
    by_models = {name for spec in specs for key in ("trusted", "exo_exempt") for name in listed(spec.kwargs.get(key))}
    return tuple(sorted({*data.trusted, *by_models.intersection(data.feeds)}))


def _kept_results(file: Path | None) -> Results | None:
    """None if the trial is still to run. So is one whose file is damaged."""
    try:
        return None if file is None else Results.load(file)
    except FileNotFoundError, ValueError:
        return None


def evaluate_robustness(
    models: Any,
    data: Any,
    seeds: Iterable[int] = (0,),
    faults: Faults = "paper",
    *,
    floor: Any = FLOOR,
    step_size: int = 1,
    out_dir: str | Path | None = None,
    backend: str = "ray",
    address: str | None = None,
    cpus_per_trial: float = 1,
    gpus_per_trial: float = 0,
    progress: Callable[[int, int], None] | None = None,
    **split: Any,
) -> Results:
    """Fit each model once per data set and seed, as Ray Tune trials, and audit each fit.

    Args:
        models: Model instances (only their settings are used), classes or `ModelSpec`s; a list, or a dict by name.
        data: `Dataset`s, names for `load_dataset` or long frames; one, a list, or a dict by name.
        seeds: Each seeds a model's training and the faults that it is scored on.
        faults: As in `audit`.
        floor: The covariate-free model behind `vs_floor`: the name of one of `models`, a model to add, or None.
            By default a small PatchTST is added.
        step_size: Rows between forecast origins.
        out_dir: Folder that keeps each finished trial. A later run reuses those whose data and settings match.
        backend: "ray", or "local" to run in this process. Both give the same numbers.
        address: A Ray cluster to join. By default a private Ray starts on loopback.
        cpus_per_trial: CPUs, and so threads, for each trial.
        gpus_per_trial: GPUs for each trial, possibly a fraction.
        progress: Called with the trials done and their total.
        **split: Fields of `Dataset` to set for every data set, such as `val_size`, `test_size` and `trusted`.
    """
    if backend not in ("ray", "local") or (backend == "local" and address):
        raise ValueError(f"backend must be 'ray' or 'local', and only 'ray' takes an address; got {backend!r}.")
    if not cpus_per_trial > 0 or not gpus_per_trial >= 0:
        raise ValueError(
            f"cpus_per_trial must be positive and gpus_per_trial 0 or more, got {cpus_per_trial}, {gpus_per_trial}."
        )
    seeds = list(dict.fromkeys(map(int, seeds))) if isinstance(seeds, Iterable) else []
    if not seeds:
        raise ValueError("seeds must list at least one seed, such as range(5).")
    specs, floor_name = _with_floor(_specs(models), floor)
    datasets = _datasets(data, specs, split)
    if len(seeds) * len(specs) * len(datasets) > MAX_TRIALS:
        raise ValueError(f"That is over {MAX_TRIALS:,} trials. Split the grid into several runs.")
    prints = {name: fingerprint(item.df, item.static_df) for name, item in datasets.items()}
    trusted = {name: _trusted(item, specs) for name, item in datasets.items()}
    conditions = {
        name: tuple(resolve(faults, sorted(set(item.feeds) - set(trusted[name])))) for name, item in datasets.items()
    }
    trials = [
        Trial(
            name, spec, seed, conditions[name], step_size, math.ceil(cpus_per_trial), gpus_per_trial > 0, trusted[name]
        )
        for seed in seeds
        for name in datasets
        for spec in specs
    ]
    folder = None if out_dir is None else Path(out_dir).absolute() / "trials"
    files = [folder and folder / f"{t.key(datasets[t.dataset], prints[t.dataset])}.json" for t in trials]
    finished = {i: kept for i, file in enumerate(files) if (kept := _kept_results(file)) is not None}
    pending = [i for i in range(len(trials)) if i not in finished]
    report = progress or (lambda done, total: None)

    def finish(position: int, results: Results) -> None:
        finished[pending[position]] = results
        if (file := files[pending[position]]) and not results.meta.get("failed"):
            results.save(file)
        report(len(finished), len(trials))

    report(len(finished), len(trials))
    if backend == "local":
        for position, i in enumerate(pending):
            finish(position, trials[i].run(datasets[trials[i].dataset]))
    elif pending:
        run_on_ray([trials[i] for i in pending], datasets, finish, address, cpus_per_trial, gpus_per_trial)

    parts = [trial.label(finished[i]) for i, trial in enumerate(trials)]
    about = {
        name: {"fingerprint": prints[name], "val_size": d.val_size, "test_size": d.test_size, "step_size": step_size}
        for name, d in datasets.items()
    }
    meta = {"floor": floor_name, "datasets": about}
    return Results.combine([p.scores for p in parts], [p.worst for p in parts], [p.blocks for p in parts], meta)
