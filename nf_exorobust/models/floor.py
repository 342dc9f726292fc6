"""The endogenous-only floor."""

from neuralforecast.models import PatchTST

from nf_exorobust._upstream import register_model
from nf_exorobust.training.fitting import LeanFit


class FloorPatchTST(LeanFit, PatchTST):
    """The library's PatchTST, with lazy windows and best-weights restore like the models it is compared with."""


register_model(FloorPatchTST.__name__, FloorPatchTST)
