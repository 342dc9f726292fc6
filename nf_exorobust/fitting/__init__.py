"""`fit`: from a frame to a calibrated guard, with nothing to tune."""

from nf_exorobust.fitting.steps import fit

__all__ = ["fit"]
