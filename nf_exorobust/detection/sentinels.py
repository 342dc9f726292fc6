"""Codes such as -999 that stand where a value should be."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nf_exorobust.data.filling import last_known, next_known, otherwise
from nf_exorobust.data.nines import NINES, SMALL_NINES
from nf_exorobust.detection import rows
from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.normal import Normal

SENTINELS = np.array([*NINES, *(-nines for nines in (*NINES, *SMALL_NINES))], dtype=np.float32)
APART = 0.25  # of its own size, from the values beside it. A price that goes from 979 to 999 is a price.


@dataclass(frozen=True)
class SentinelCheck(Check):
    """Finds a row of nines that lies outside the seen range, and far from its neighbours."""

    seen_low: np.ndarray
    seen_high: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        return cls(seen_low=otherwise(normal.low, np.inf), seen_high=otherwise(normal.high, -np.inf))

    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        unseen = (x < self.seen_low[:, None]) | (x > self.seen_high[:, None])
        if not unseen.any():
            return None
        suspect = np.zeros_like(unseen)
        suspect[unseen] = np.isin(x[unseen], SENTINELS)
        hit = suspect.any(axis=1)
        if not hit.any():
            return None
        values = x[hit]
        others = np.where(suspect[hit], np.nan, values)
        nearest_seen = np.clip(values, self.seen_low[hit, None], self.seen_high[hit, None])
        neighbour = otherwise(otherwise(last_known(others)[0], next_known(others)[0]), nearest_seen)
        suspect[hit] &= np.abs(values - neighbour) > APART * np.abs(values)
        return Problem.SPIKE.where(suspect)


def without_sentinels(past: np.ndarray, timing: Timing) -> np.ndarray:
    """`past` [R, T] with NaN for its sentinels, so that they are not learned as normal."""
    nines = np.isin(past, SENTINELS)
    if not nines.any():
        return past
    others = np.where(nines, np.nan, past)
    low, high = otherwise(rows.lowest(others), past[:, 0]), otherwise(rows.highest(others), past[:, 0])
    margin = APART * np.fmax(np.abs(low), np.abs(high))
    found = SentinelCheck(low - margin * (low < 0), high + margin).find(past, timing, ahead=0)
    return past if found is None else np.where(found, np.nan, past)
