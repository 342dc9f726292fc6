"""The named runs of `exorobust demo` and `exorobust benchmark`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nf_exorobust.data import EPF_MARKETS, load_dataset, synthetic_market
from nf_exorobust.evaluation.grid import FLOOR, evaluate_robustness, floor_spec
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.spec import ModelSpec
from nf_exorobust.faults.suites import Faults
from nf_exorobust.models import BoundEx, SteadyEx
from nf_exorobust.study.models import RATE, STUDY_FAULTS, nhits, published_models, study_models

DOMAINS = (*EPF_MARKETS, "Rapel", "Weather")


def _demo_models() -> list[ModelSpec]:
    short: dict[str, Any] = {"max_steps": 300, "val_check_steps": 300}
    small = {**short, "mlp_units": [[128, 128]] * 3}
    return [
        floor_spec(**short),
        nhits("NHITS", **small),
        nhits("NHITS+dropout", exo_dropout=RATE, **small),
        ModelSpec(BoundEx, exo_dropout=0.0, **short),
        ModelSpec(BoundEx, "BoundEx+dropout", **short),
        ModelSpec(SteadyEx, **short),
    ]


def _comparison_models() -> list[ModelSpec]:
    return [
        floor_spec(),
        nhits("NHITS, no covariates", covariates=False),
        nhits("NHITS"),
        nhits("NHITS+dropout", exo_dropout=RATE),
        nhits("NHITS+faults", exo_faults=True),
        ModelSpec(BoundEx, exo_dropout=0.0),
        ModelSpec(BoundEx, "BoundEx+dropout"),
        ModelSpec(SteadyEx),
    ]


@dataclass(frozen=True)
class Preset:
    """Models, the floor first, with the data sets, seeds and faults to run them on."""

    models: Callable[[], list[ModelSpec]]
    datasets: Sequence[str]
    seeds: int = 1
    faults: Faults = "paper"
    step_size: int = 1


PRESETS = {
    "demo": Preset(_demo_models, ["synthetic"], step_size=5),
    "epf": Preset(_comparison_models, EPF_MARKETS),
    "paper": Preset(lambda: study_models("paper"), DOMAINS, 5, STUDY_FAULTS),
    "quick": Preset(lambda: study_models("quick"), DOMAINS, 1, STUDY_FAULTS, step_size=5),
    "published": Preset(published_models, EPF_MARKETS, faults="clean"),
}


def run_preset(
    name: str,
    datasets: Sequence[str] = (),
    models: Sequence[str] = (),
    seeds: int | None = None,
    extra: Sequence[ModelSpec] = (),
    max_steps: int | None = None,
    **options: Any,
) -> Results:
    """Run a preset, or part of it.

    Args:
        name: One of `PRESETS`.
        datasets: Names for `load_dataset`, or "synthetic". By default the preset's.
        models: Names of the preset's models to run. By default all. The floor always runs.
        seeds: How many seeds, counting from 0. By default the preset's number.
        extra: Your own models, to run beside the preset's.
        max_steps: Cut every fit to this many steps, for a dry run.
        **options: Passed to `evaluate_robustness`.
    """
    if name not in PRESETS:
        raise ValueError(f"Unknown preset {name!r}. Choose from {list(PRESETS)}.")
    preset = PRESETS[name]
    specs = preset.models()
    if unknown := sorted(set(models) - {spec.name for spec in specs}):
        raise ValueError(f"Preset {name!r} has no model {unknown}. It has {[spec.name for spec in specs]}.")
    specs = [spec for spec in specs if not models or spec.name in (FLOOR, *models)] + [ModelSpec.of(m) for m in extra]
    for spec in specs if max_steps else ():
        spec.epochs, spec.budget = None, f"{max_steps} steps"
        spec.kwargs = spec.kwargs | {"max_steps": max_steps, "val_check_steps": max_steps}
    data = [
        synthetic_market(730) if item == "synthetic" else load_dataset(item) for item in datasets or preset.datasets
    ]
    options = {"step_size": preset.step_size, "faults": preset.faults, **options}
    return evaluate_robustness(specs, data, range(preset.seeds if seeds is None else seeds), **options)
