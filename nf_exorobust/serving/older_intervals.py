"""Today's intervals from the tables of absolute errors that formats 1 and 2 hold."""

import numpy as np

from nf_exorobust.serving.fallbacks import Loss
from nf_exorobust.serving.intervals import Intervals
from nf_exorobust.serving.intervals.pattern import Pattern
from nf_exorobust.serving.intervals.table import COVERAGES, ScoreTable
from nf_exorobust.serving.intervals.widening import ALL_FEEDS, LEADS, RANDOM_WALK, Widening

COMPARED_AT = 0.8  # the coverage at which an outage's errors are set against the healthy ones


def from_error_tables(steps: np.ndarray, quantiles: np.ndarray, growth: float = RANDOM_WALK) -> Intervals:
    """Errors over volatility were a factor for each of the `steps` [K + 1, Loss, H] times one set of `quantiles`."""
    widths = steps * quantiles[..., np.searchsorted(COVERAGES, COMPARED_AT - 1e-9), None]
    healthy = widths[ALL_FEEDS, Loss.NONE]
    widening = Widening(
        by_step=steps[ALL_FEEDS, Loss.NONE],
        by_outage=np.divide(widths, healthy, out=np.ones_like(widths), where=healthy > 0),
        by_lead=np.power(LEADS, growth),
        short_histories=np.ones(1),
        by_history=np.ones(1),
    )
    return Intervals(False, Pattern.flat(), widening, ScoreTable(quantiles[ALL_FEEDS, Loss.NONE], rows=None))
