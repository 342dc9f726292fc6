"""A column that sticks at one value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nf_exorobust.detection import rows
from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.normal import Normal

RUN_MARGIN, RUN_SLACK, FEWEST_TIES = 3, 2, 4  # a run must clearly outlast the usual ones, however short those are
CAP_ZONE = 0.01  # the top of its range
CAP_TIES = 3


@dataclass(frozen=True)
class FrozenCheck(Check):
    """Finds a column that stands still for longer than it used to. Zeros are left to `ZeroFillCheck`.

    Attributes:
        ties: This many repeats of a value are too many. Infinite for a column that moves in steps, such as a price.
        cap: From this value up it may rest, as humidity does at 100%.
    """

    ties: np.ndarray
    cap: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        tie = rows.equal_to_earlier(past) & (past != 0)
        top = normal.high - CAP_ZONE * (normal.high - normal.low)
        has_cap = np.count_nonzero(tie & (past >= top[:, None]), axis=1) >= CAP_TIES
        cap = np.where(has_cap, top, np.inf)
        runs = rows.Runs.of(tie & (past < cap[:, None]))
        limit = np.maximum(RUN_MARGIN * runs.kth_longest(runs.length, normal.habit_rank) + RUN_SLACK, FEWEST_TIES)
        exempt = normal.stepwise | (normal.is_short & tie.any(axis=1))  # too few runs to know how long they get
        return cls(ties=np.where(exempt, np.inf, limit), cap=cap)

    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        tie = rows.equal_to_earlier(x)  # the value that it froze at was still a real one
        if not tie.any():
            return None
        frozen = rows.long_runs(tie & (x != 0) & (x < self.cap[:, None]), self.ties)
        if frozen is None:
            return None
        frozen[:, 0] = frozen[:, 1]  # it may have frozen before the window began
        return Problem.FROZEN.where(frozen)
