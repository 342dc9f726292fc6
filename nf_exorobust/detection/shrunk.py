"""A unit that is too large, in a column whose single values may well be near zero: GW for MW of wind."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nf_exorobust.detection import rows
from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.normal import Normal

FEED_SHRINKAGE, TARGET_SHRINKAGE = 10, 20  # times smaller than the calmest stretch seen
SHORTEST_STRETCH = 4


@dataclass(frozen=True)
class ShrunkCheck(Check):
    """Finds a whole delivery that stays far smaller than the calmest one seen.

    Attributes:
        peak: The size that some value of a delivery reaches. 0 for a column that has stood at zero for that long.
    """

    peak: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        peaks = rows.blocks(np.abs(past), _stretch(timing)).max(axis=2)  # NaN for a block with a hole
        limit = rows.lowest(peaks) / np.where(normal.is_target, TARGET_SHRINKAGE, FEED_SHRINKAGE)
        exempt = normal.stepwise | normal.counts_up | np.isnan(limit)
        return cls(peak=np.where(exempt, 0, limit))

    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        tiny = np.abs(x) < self.peak[:, None]
        if not tiny.any():
            return None
        runs = rows.Runs.of(tiny)
        runs = runs.where(runs.length >= _stretch(timing))
        runs = runs.where(runs.tally(x != 0) >= SHORTEST_STRETCH)  # zeros alone are a closure or a zero fill
        return Problem.UNIT_CHANGE.where(runs.paint(x.shape)) if len(runs.row) else None


def _stretch(timing: Timing) -> int:
    return max(timing.h, SHORTEST_STRETCH)
