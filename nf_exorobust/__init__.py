"""Forecast with covariate feeds that break: robust models, audits and safe serving for neuralforecast."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nf_exorobust import faults
    from nf_exorobust.data import Dataset, fill_holes, load_dataset, read_series, synthetic_market
    from nf_exorobust.evaluation import ModelSpec, Results, audit, backtest, evaluate_robustness, gate_diagnostic
    from nf_exorobust.fitting import fit
    from nf_exorobust.forecasters import Forecaster, from_function
    from nf_exorobust.models import (
        DAG,
        AutoBoundEx,
        AutoSteadyEx,
        BoundEx,
        Chronos,
        CrossLinear,
        FutureTimeXer,
        SteadyEx,
    )
    from nf_exorobust.serving import FeedGuard
    from nf_exorobust.training import ExoDropoutMixin, local_ray, with_exo_dropout

__all__ = [
    "DAG",
    "AutoBoundEx",
    "AutoSteadyEx",
    "BoundEx",
    "Chronos",
    "CrossLinear",
    "Dataset",
    "ExoDropoutMixin",
    "FeedGuard",
    "Forecaster",
    "FutureTimeXer",
    "ModelSpec",
    "Results",
    "SteadyEx",
    "audit",
    "backtest",
    "evaluate_robustness",
    "faults",
    "fill_holes",
    "fit",
    "from_function",
    "gate_diagnostic",
    "load_dataset",
    "local_ray",
    "read_series",
    "synthetic_market",
    "with_exo_dropout",
]


def __getattr__(name: str) -> Any:
    if name == "faults":
        return import_module(f"{__name__}.faults")
    if name in __all__:
        for folder in ("data", "training", "models", "forecasters", "serving", "fitting", "evaluation"):
            if name in (module := import_module(f"{__name__}.{folder}")).__all__:
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


# Importing the package registers its models with `NeuralForecast.load`. That takes seconds, so the command
# line puts it off until a command runs.
if Path(sys.argv[0] if sys.argv else "").name not in ("exorobust", "exorobust.exe"):
    import_module(f"{__name__}.models")
