"""What the width of an interval depends on, besides the forecast itself."""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.detection import Timing, rows
from nf_exorobust.serving.findings import Findings, Lost
from nf_exorobust.serving.limits import Limits

SD_IN_VOLATILITY = 0.25  # so that a flat lookback does not give an interval of no width
PARTS_OF_A_SEASON = 12


@dataclass(frozen=True, eq=False)
class Situation:
    """Of B windows, with A rows ahead.

    Attributes:
        lead: How many rows after its last good target each row lies, counting from 1, [B, A].
        step: Its place in the pass of the model that forecast it, counting from 0, [B, A].
        part: The part of the shortest season that it lies in, out of `PARTS_OF_A_SEASON`, [B, A].
        history: How many rows of the lookback there are, [B].
        centre: The target's mean over them, [B, 1].
        volatility: The yardstick of the errors, [B, 1].
        lowest: What the target can be at least, [B, 1], and `highest` at most.
        lost: How much of each feed is gone.
    """

    lead: np.ndarray
    step: np.ndarray
    part: np.ndarray
    history: np.ndarray
    centre: np.ndarray
    volatility: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    lost: Lost

    @classmethod
    def of(cls, found: Findings, input_size: int, timing: Timing, limits: Limits, sd: np.ndarray) -> Situation:
        """`sd` [B] is the standard deviation of each window's series."""
        windows, h = found.windows, timing.h
        lookback = windows.around(windows.behind - found.lag, input_size, ahead=0)
        y = np.where(lookback.available, lookback.values[:, TARGET], np.nan)
        centre = rows.mean(y)[:, None]
        volatility = np.nan_to_num(rows.mean(np.abs(y - centre))) + SD_IN_VOLATILITY * sd
        lowest, highest = limits.for_windows(y)

        rows_before = found.lag[:, None] + np.arange(windows.ahead)
        last_pass = (found.lag + found.asked - h).clip(min=0)[:, None]  # it ends where the period does
        step = rows_before - np.minimum(rows_before // h * h, last_pass)
        season = timing.seasons[0] if timing.seasons else 1
        phase = windows.roster.grid.phases(windows.origin[:, None] + np.arange(windows.ahead), season)
        return cls(
            lead=rows_before + 1,
            step=step.clip(max=h - 1),
            part=phase * PARTS_OF_A_SEASON // season,
            history=np.count_nonzero(lookback.present, axis=1),
            centre=np.nan_to_num(centre),
            volatility=np.where(volatility > 0, volatility, 1.0)[:, None],
            lowest=lowest,
            highest=highest,
            lost=found.lost,
        )

    def limited(self, values: np.ndarray) -> np.ndarray:
        """`values` [B, A], within what the target can be."""
        return values.clip(self.lowest, self.highest)
