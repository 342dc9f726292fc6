"""SteadyEx: accurate on clean feeds, and trained for broken ones. `model.py` is the place to start reading."""

from nf_exorobust.models.steadyex.checked import ChecksFeeds
from nf_exorobust.models.steadyex.model import SteadyEx

__all__ = ["ChecksFeeds", "SteadyEx"]
