"""Tell broken values from real ones: a file for each check, and the detector that runs them."""

from nf_exorobust.detection.check import Problem, Timing
from nf_exorobust.detection.detector import Detector

__all__ = ["Detector", "Problem", "Timing"]
