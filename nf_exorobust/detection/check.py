"""What a check is. Checks work on rows [R, T]: R columns of some series, over T times. NaN is no value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from nf_exorobust.detection.normal import Normal


class Problem(IntEnum):
    """What is wrong with one value."""

    NONE = 0
    MISSING = 1
    SPIKE = 2
    UNIT_CHANGE = 3
    ZERO_FILL = 4
    FROZEN = 5
    REPEATED = 6
    LEVEL_JUMP = 7
    UNHELPFUL = 8  # no check finds this; a guard does, by looking back at its forecasts

    def where(self, found: np.ndarray) -> np.ndarray:
        """This problem's code wherever `found` is true, and `NONE` elsewhere."""
        return found * np.uint8(self)


@dataclass(frozen=True)
class Timing:
    """The rhythm of the data, in rows.

    Attributes:
        h: One delivery of a feed, which is the model's horizon.
        seasons: The seasons, shortest first.
    """

    h: int
    seasons: tuple[int, ...] = ()

    @property
    def reach(self) -> int:
        """The longest season, or the horizon if that is longer."""
        return max([self.h, *self.seasons])

    @property
    def lags(self) -> list[int]:
        """Distances at which a stale feed would copy itself."""
        return sorted({self.h, *self.seasons} - {1})


@dataclass(frozen=True)
class Check(ABC):
    """One kind of fault. Its fields are limits, with one value for each row, [R]. Infinity switches a limit off."""

    @classmethod
    @abstractmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        """The limits that suit the healthy rows `past`."""

    @abstractmethod
    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        """The `Problem` of each value in `x`, whose last `ahead` times are the horizon. None if all is well."""
