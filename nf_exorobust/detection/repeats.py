"""A stale feed: an old delivery that is sent again."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nf_exorobust.data.filling import SHORT_HOLE, otherwise
from nf_exorobust.detection import rows
from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.normal import STEPWISE_TIES, Normal

RUN_MARGIN, RUN_SLACK = 1.5, 5
LEAST_MOVE = 0.003  # of the largest usual step
FILLER_MOVES = 3
PERIODIC = 0.5  # a column that repeats this share of its moves is a calendar or a standard profile


@dataclass(frozen=True)
class RepeatCheck(Check):
    """Finds a column that copies itself from one horizon or one season earlier.

    Attributes:
        copies: This many copied moves in a row are too many.
        least_move: A smaller change is no move. Values that barely stir, as at night, repeat by chance.
    """

    copies: np.ndarray
    least_move: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        least_move = otherwise(LEAST_MOVE * normal.usual_step, 0)
        moves = np.abs(rows.steps(past)) > least_move[:, None]
        usual, exempt = np.zeros(len(past)), normal.stepwise
        for lag in timing.lags:
            same = rows.equal_to_earlier(past, lag)
            runs = rows.Runs.of(same)
            usual = np.maximum(usual, runs.kth_longest(runs.tally(moves), normal.habit_rank))
            exempt = exempt | (rows.share(same[:, lag:], moves[:, lag:]) > PERIODIC)
        return cls(copies=np.where(exempt, np.inf, RUN_MARGIN * usual + RUN_SLACK), least_move=least_move)

    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        moves = np.abs(rows.steps(x)) > self.least_move[:, None]
        by_lag = [rows.long_runs(rows.equal_to_earlier(x, lag), self.copies, moves) for lag in timing.lags]
        found = [copied for copied in by_lag if copied is not None]
        return Problem.REPEATED.where(np.logical_or.reduce(found)) if found else None


def without_fillers(past: np.ndarray, timing: Timing) -> np.ndarray:
    """`past` [R, T] with NaN again where `fill_holes` filled a feed, which leaves no mask.

    Its mark is the last value for `SHORT_HOLE` rows, and then an exact copy of an earlier season.
    """
    if not timing.seasons:
        return past
    season, tie = timing.seasons[0], rows.equal_to_earlier(past)
    copied = rows.equal_to_earlier(past, season) | rows.equal_to_earlier(past, 2 * season)
    runs = rows.Runs.of(copied | tie)
    runs = runs.where(runs.length > SHORT_HOLE)
    starts_flat = tie[runs.row[:, None], runs.start[:, None] + np.arange(SHORT_HOLE)].all(axis=1)
    filled = runs.where(starts_flat & (runs.tally(~tie) >= FILLER_MOVES)).paint(past.shape)
    moves = ~tie & ~np.isnan(past)
    is_repetitive = (rows.share(copied, moves) > PERIODIC) | (rows.share(tie, ~np.isnan(past)) > STEPWISE_TIES)
    return np.where(filled & ~is_repetitive[:, None], np.nan, past)
