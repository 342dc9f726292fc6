"""The pipeline's last step: conformal intervals.

A forecast comes with a `Spread`: the model's own quantiles, or else the window's volatility. An error's *score* is
how far out in that spread it lies. An interval reaches out to the score that calibration found for its level, times
a factor for the row (`Pattern`), one for what is broken (`Widening`) and one for the latest errors.
"""

from nf_exorobust.serving.intervals.calibrated import Intervals
from nf_exorobust.serving.intervals.situation import Situation

__all__ = ["Intervals", "Situation"]
