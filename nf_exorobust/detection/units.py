"""Values of the wrong size: a spike, or a stretch in another unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nf_exorobust.data.filling import otherwise
from nf_exorobust.detection import rows
from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.normal import USUAL, Normal

# How many times the largest size seen a value may be.
FEED_GROWTH = 3
LOOSE_GROWTH = 20  # for plans, counters, rain and short series, whose records are broken by a lot
TARGET_GROWTH = 20  # of its largest usual size, and only a lasting stretch counts
ABSURD_GROWTH = 10  # times more again, which is a fault however it came about
NEVER_SEEN = 1e9  # for a column that has only been zero, such as a promotion yet to run
BURST = 10  # a largest size of this many times the mean size

# How many times smaller than the smallest seen a value may be, in a feed that keeps well above zero.
FEED_SHRINKAGE = 5
LOOSE_SHRINKAGE = 30

LEAP = 0.5  # a change by this share of the larger of two neighbouring values
TENFOLD_LEAP = 0.9  # the same share, when a value grows tenfold
STRETCH = 3  # this many wrong values close together are a change of unit
TARGET_STRETCH = 4  # fewer odd targets in a row are a real spike


@dataclass(frozen=True)
class UnitCheck(Check):
    """Finds values far outside the seen range.

    A storm, a cold spell or a counter gets there step by step, and is data. A wrong unit arrives in one leap.

    Attributes:
        low: A value below this is odd.
        high: A value above this is odd.
        absurd: A size above this is a fault, with or without a leap.
        usual_step: A leap is larger than this. At 0, an odd value needs no leap to be a fault.
        shortest: Fewer odd values in a row are data.
    """

    low: np.ndarray
    high: np.ndarray
    absurd: np.ndarray
    usual_step: np.ndarray
    shortest: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        comes_in_bursts = normal.rests & (normal.magnitude > BURST * normal.level)
        loose = normal.stepwise | normal.counts_up | comes_in_bursts | (normal.is_short & ~normal.is_narrow)
        feed_high = np.where(loose, LOOSE_GROWTH, FEED_GROWTH) * normal.magnitude
        target_high = np.fmax(TARGET_GROWTH * rows.quantile(np.abs(past), USUAL), FEED_GROWTH * normal.magnitude)
        high = np.where(normal.is_target, target_high, feed_high)
        high = np.where(high > 0, high, NEVER_SEEN)

        may_be_negative = (normal.low < 0) | normal.is_target | ~(normal.spread > 0)
        low = np.where(may_be_negative, -high, -FEED_GROWTH * np.fmax(normal.spread, normal.level))
        low = np.where(normal.keeps_above_zero, normal.low / np.where(loose, LOOSE_SHRINKAGE, FEED_SHRINKAGE), low)
        needs_no_leap = (normal.is_narrow | normal.stepwise) & normal.keeps_above_zero
        return cls(
            low=low,
            high=high,
            absurd=ABSURD_GROWTH * high,
            usual_step=np.where(needs_no_leap, 0, otherwise(normal.usual_step, 0)),
            shortest=np.where(normal.is_target, TARGET_STRETCH, 1),
        )

    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        odd = (x < self.low[:, None]) | (x > self.high[:, None])
        if not odd.any():
            return None
        runs = rows.Runs.of(odd & (x != 0))  # zeros are for `ZeroFillCheck` to judge
        leapt = self._is_leap(x, runs.row, runs.start) | self._is_leap(x, runs.row, runs.stop)
        leapt |= self._follows_a_tenfold_leap(x, runs, timing.h)
        unexplained = (leapt | (self.usual_step[runs.row] == 0)) & (runs.length >= self.shortest[runs.row])
        absurd = runs.tally(np.abs(x) > self.absurd[:, None]) > 0
        wrong = runs.where(unexplained | absurd).paint(x.shape)
        hit = wrong.any(axis=1)
        if not hit.any():
            return None
        problems = np.zeros(x.shape, dtype=np.uint8)
        varies_widely = (self.low <= 0) | (self.usual_step > 0)
        problems[hit] = _name_problems(x[hit], wrong[hit], varies_widely[hit], timing.h, ahead)
        return problems

    def _follows_a_tenfold_leap(self, x: np.ndarray, runs: rows.Runs, h: int) -> np.ndarray:
        """In a lull, a wrong unit starts within the plausible range and leaves it step by step."""
        hit, row = np.unique(runs.row, return_inverse=True)
        size = np.abs(x[hit])
        growth = rows.steps(size)
        is_tenfold = (growth > TENFOLD_LEAP * size) & (growth > self.usual_step[hit, None])
        leaps_so_far = rows.running_total(is_tenfold)
        return leaps_so_far[row, runs.start] > leaps_so_far[row, (runs.start - h).clip(min=0)]

    def _is_leap(self, x: np.ndarray, row: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Whether each `row` leaps as it reaches `time`. A value beside a hole counts as one."""
        inside = (time > 0) & (time < x.shape[1])
        time = time.clip(1, x.shape[1] - 1)
        before, after = x[row, time - 1], x[row, time]
        limit = np.fmax(LEAP * np.fmax(np.abs(before), np.abs(after)), self.usual_step[row])
        return inside & ~(np.abs(after - before) <= limit)


def _name_problems(x: np.ndarray, wrong: np.ndarray, varies_widely: np.ndarray, h: int, ahead: int) -> np.ndarray:
    """Tell spikes from changes of unit. The history and the horizon are separate deliveries, so each stands alone."""
    distance = max(h, STRETCH)
    history, horizon = np.split(wrong, [x.shape[1] - ahead], axis=1)
    earlier, later = np.concatenate([_count_nearby(history, distance), _count_nearby(horizon, distance)], axis=2)
    crowded = earlier + wrong + later >= STRETCH
    # A feed in the wrong unit can pass through the plausible range, at dawn, in a lull or at its peak.
    is_amid = (earlier > 0) & (later > 0)
    is_amid[:, history.shape[1] :] = True
    other_unit = crowded & (wrong | (is_amid & varies_widely[:, None])) & ~np.isnan(x)
    return np.where(other_unit, np.uint8(Problem.UNIT_CHANGE), Problem.SPIKE.where(wrong))


def _count_nearby(flags: np.ndarray, distance: int) -> np.ndarray:
    """How many `flags` lie less than `distance` before each time, and after it: [2, R, T]."""
    total, times = rows.running_total(flags), np.arange(flags.shape[1])
    earlier = total[:, times] - total[:, (times - distance + 1).clip(min=0)]
    later = total[:, (times + distance).clip(max=len(times))] - total[:, times + 1]
    return np.stack([earlier, later])
