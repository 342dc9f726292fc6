"""What the target can be. No forecast or bound leaves that range."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

AUTO = "auto"
SHARES_UP_TO = (1.0, 100.0)
ROWS_AT_A_CAP = 5


@dataclass(frozen=True)
class Limits:
    """The lowest and the highest value of the target. None is no limit.

    Attributes:
        is_guess: Whether they were read from the data. A window whose own history passes one is then free of it.
    """

    low: float | None = None
    high: float | None = None
    is_guess: bool = False

    @classmethod
    def given(cls, limits: Any) -> Limits | None:
        """The user's `limits`, or None if they are to be learned."""
        if isinstance(limits, str) and limits == AUTO:
            return None
        try:
            low, high = (None if end is None or math.isinf(end) else float(end) for end in limits or (None, None))
        except TypeError, ValueError:
            low = high = math.nan
        if not (-math.inf if low is None else low) < (math.inf if high is None else high):
            raise ValueError(f'limits must be "auto", None or a pair such as (0, None) or (0, 100), got {limits!r}.')
        return cls(low, high)

    @classmethod
    def learn(cls, y: np.ndarray) -> Limits:
        """Zero, for a target that was never below it; and 1 or 100, for a share that was often full."""
        y = y[np.isfinite(y)]
        if not len(y) or y.min() < 0:
            return cls(is_guess=True)
        is_share = y.max() in SHARES_UP_TO and (y == y.max()).sum() >= ROWS_AT_A_CAP and len(np.unique(y)) > 2
        return cls(0.0, float(y.max()) if is_share else None, is_guess=True)

    def widened_for(self, y: np.ndarray) -> Limits:
        """Without any guessed limit that these targets pass."""
        if not self.is_guess:
            return self
        low = None if self.low is None or (y < self.low).any() else self.low
        high = None if self.high is None or (y > self.high).any() else self.high
        return Limits(low, high, is_guess=True)

    def for_windows(self, history: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both limits [B, 1], for windows with these targets [B, L]."""
        low = np.full((len(history), 1), -np.inf if self.low is None else self.low, history.dtype)
        high = np.full((len(history), 1), np.inf if self.high is None else self.high, history.dtype)
        if self.is_guess:
            low[(history < low).any(axis=1)] = -np.inf
            high[(history > high).any(axis=1)] = np.inf
        return low, high
