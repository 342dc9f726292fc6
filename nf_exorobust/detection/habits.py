"""Limits for today's checks, from the `habits` tables in guards of format 1 and in SteadyEx weights saved with them."""

from typing import NamedTuple

import numpy as np

from nf_exorobust.detection.check import Timing
from nf_exorobust.detection.detector import Detector, named_limits
from nf_exorobust.detection.frozen import FrozenCheck
from nf_exorobust.detection.jumps import PRICE_CUT, JumpCheck
from nf_exorobust.detection.normal import FEW_ROWS, Normal
from nf_exorobust.detection.repeats import RepeatCheck
from nf_exorobust.detection.sentinels import SentinelCheck
from nf_exorobust.detection.shrunk import ShrunkCheck
from nf_exorobust.detection.units import UnitCheck
from nf_exorobust.detection.zeros import ZeroFillCheck

WANDER = 2  # standard deviations; the tables do not say how far a level moves by itself


class Habits(NamedTuple):
    """The saved fields, in their order. An infinite limit means that anything goes."""

    flat: np.ndarray  # limit on ties in a row, at any value but zero
    zero: np.ndarray  # the same, at zero
    repeat: np.ndarray  # limit on moving values in a row that equal those one lag earlier
    floor: np.ndarray  # a tenth of the smallest value, over the level, if the feed keeps well above zero
    peak: np.ndarray  # smallest plausible peak over one horizon, over the level
    span: np.ndarray  # the training range, in standard deviations
    jump: np.ndarray  # twice the largest usual step, in standard deviations
    cap: np.ndarray  # a largest value at which the feed has rested

    @classmethod
    def anything_goes(cls, shape: tuple[int, ...]) -> Habits:
        """For a column of which no habits were saved."""
        off, zero = np.full(shape, np.inf), np.zeros(shape)
        return cls(flat=off, zero=off, repeat=off, floor=zero, peak=zero, span=zero, jump=off, cap=off)


def detector_from_habits(
    habits: Habits, low: np.ndarray, high: np.ndarray, level: np.ndarray, is_target: np.ndarray, timing: Timing
) -> Detector:
    """A detector for N series and C columns. `is_target` is [C], and every other array [N, C]."""
    shape = low.shape
    habits = Habits(*(field.ravel() for field in habits))
    low, high, level = low.ravel(), high.ravel(), level.ravel()
    with np.errstate(invalid="ignore"):  # infinite limits of columns that never moved
        sd = np.where(habits.span > 0, high - low, 0) / np.where(habits.span > 0, habits.span, 1)
        leap = np.where(sd > 0, habits.jump * sd, np.inf)
    normal = Normal(
        is_target=np.tile(is_target, shape[0]),
        count=np.full(len(low), FEW_ROWS),
        low=low,
        high=high,
        level=level,
        spread=sd,
        usual_step=np.where(np.isfinite(leap), leap / 2, 0),
        stepwise=np.isinf(habits.flat),
        rests=np.isinf(habits.zero),
        counts_up=np.zeros(len(low), dtype=bool),
    )
    least_leap = np.fmax(leap, normal.is_narrow * PRICE_CUT * level)
    extremes = np.column_stack([low, high])
    checks = [
        SentinelCheck.learn(extremes, normal, timing),
        ZeroFillCheck(zeros=np.where(normal.keeps_above_zero, 1, habits.zero + 1)),
        FrozenCheck(ties=habits.flat, cap=habits.cap),
        RepeatCheck(copies=habits.repeat, least_move=np.zeros_like(low)),
        ShrunkCheck(peak=habits.peak * level),
        UnitCheck.learn(extremes, normal, timing),
        JumpCheck(least_leap, least_first_leap=least_leap, lowest_level=low, highest_level=high, wander=WANDER * sd),
    ]
    return Detector.of({name: limit.reshape(shape) for name, limit in named_limits(checks).items()}, timing)
