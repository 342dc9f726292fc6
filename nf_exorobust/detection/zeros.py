"""Zeros that stand where values should be."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nf_exorobust.detection import rows
from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.normal import Normal

RUN_MARGIN, RUN_SLACK = 3.0, 5
AFTERNOON = 0.6  # share of a horizon
REGULAR_RUNS = 7
TARGET_HABIT_RANK = 2  # a target that was at zero twice has closures


@dataclass(frozen=True)
class ZeroFillCheck(Check):
    """Finds more zeros in a row than a column used to have.

    Attributes:
        zeros: This many are too many. Infinite for a flag, and for a column with dry spells, such as rain.
    """

    zeros: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        runs = rows.Runs.of(past == 0)
        usual = runs.kth_longest(runs.length, np.where(normal.is_target, TARGET_HABIT_RANK, normal.habit_rank))
        limit = RUN_MARGIN * usual + RUN_SLACK

        # Sunshine rests every night, but never for a whole day.
        season = timing.seasons[0] if timing.seasons else np.inf
        run_count = np.bincount(runs.row, minlength=len(past))
        typical = runs.kth_longest(runs.length, run_count // 2 + 1)
        rests_regularly = (
            normal.rests & (run_count >= REGULAR_RUNS) & (typical > 1) & (usual < np.minimum(2 * typical, season))
        )
        limit = np.where(rests_regularly, np.minimum(limit, max(season, RUN_SLACK)), limit)
        limit = np.where(normal.keeps_above_zero, 1, limit)
        # A price that can be negative may well sit at zero for a sunny afternoon.
        limit = np.where(normal.is_target & (normal.low < 0), np.maximum(limit, AFTERNOON * timing.h), limit)

        is_flag = normal.stepwise & ((run_count > 0) | (normal.magnitude == 1)) & ~normal.is_target
        has_dry_spells = normal.rests & (normal.stepwise | ~rests_regularly)
        return cls(zeros=np.where(is_flag | has_dry_spells | (normal.count == 0), np.inf, limit))

    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        filled = rows.long_runs(x == 0, self.zeros)
        return None if filled is None else Problem.ZERO_FILL.where(filled)
