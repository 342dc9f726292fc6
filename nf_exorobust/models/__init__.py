"""One file per model, over one small base."""

from nf_exorobust.models.auto import AutoBoundEx, AutoSteadyEx
from nf_exorobust.models.base import ExoModel
from nf_exorobust.models.boundex import BoundEx
from nf_exorobust.models.chronos import Chronos
from nf_exorobust.models.crosslinear import CrossLinear
from nf_exorobust.models.dag import DAG
from nf_exorobust.models.deciles import Deciles
from nf_exorobust.models.floor import FloorPatchTST
from nf_exorobust.models.futuretimexer import FutureTimeXer
from nf_exorobust.models.steadyex import SteadyEx

MODELS = {cls.__name__: cls for cls in (SteadyEx, BoundEx, DAG, CrossLinear, FutureTimeXer)}

__all__ = [
    "DAG",
    "MODELS",
    "AutoBoundEx",
    "AutoSteadyEx",
    "BoundEx",
    "Chronos",
    "CrossLinear",
    "Deciles",
    "ExoModel",
    "FloorPatchTST",
    "FutureTimeXer",
    "SteadyEx",
]
