"""The `Forecaster` protocol."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.data.windows import Windows

# neuralforecast's endings for the columns of a quantile: -lo-80, -hi-80, -median and _ql0.9.
QUANTILE_SUFFIX = re.compile(r"(?:-(?P<side>lo|hi)-(?P<level>\d+(?:\.\d+)?)|-median|_ql(?P<quantile>0?\.\d+))$")
MEDIAN = 0.5


class Gaps(IntEnum):
    """Which lost values a forecaster takes as NaN. It is given stand-ins for the others."""

    NONE = 0
    FEEDS = 1  # a lost history or horizon of a numeric feed, where that does better than a stand-in
    ALL = 2


@dataclass(frozen=True)
class Needs:
    """What a forecaster reads.

    Attributes:
        h: Rows that it forecasts at once.
        input_size: Rows of history.
        freq: Their frequency.
        columns: Its columns.
        gaps: Which lost values it takes as NaN.
        joint: Whether it must be given every series at once, with as many windows of each, in order.
        costly: Whether a forecast takes so long that calibration should make few.
        ensemble: Whether it runs several networks, so that fallbacks should be searched on fewer windows.
        scales_by_series: Whether it needs `Forecaster.scaling` of each series.
        takes_frames: Whether its categories and column types are whatever the user's frames hold.
    """

    h: int
    input_size: int
    freq: Any
    columns: Columns
    gaps: Gaps = Gaps.NONE
    joint: bool = False
    costly: bool = False
    ensemble: bool = False
    scales_by_series: bool = False
    takes_frames: bool = False


class Interval(NamedTuple):
    """Bounds for each forecast."""

    low: np.ndarray
    high: np.ndarray
    level: float  # the nominal coverage, in percent


def quantile_of(suffix: str) -> float | None:
    """The quantile that a column's ending stands for, if any."""
    match = QUANTILE_SUFFIX.fullmatch(suffix)
    if match is None:
        return None
    if match["side"]:
        return MEDIAN + float(match["level"]) / (200 if match["side"] == "hi" else -200)
    return float(match["quantile"] or MEDIAN)


@dataclass(frozen=True)
class Forecast:
    """One model's forecasts of some windows, in raw units.

    Attributes:
        point: [B, H].
        extras: Its other outputs [B, H], by the ending of their column, such as "-lo-80".
    """

    point: np.ndarray
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, outputs: Mapping[str, np.ndarray]) -> Forecast:
        """The one definition of the point forecast: the plain output, or else the quantile nearest the median."""
        extras = {suffix: values for suffix, values in outputs.items() if suffix}
        if "" in outputs:
            return cls(outputs[""], extras)
        quantiles = cls(np.empty(0), extras).quantiles
        nearest = min(quantiles, key=lambda suffix: abs(quantiles[suffix] - MEDIAN), default=next(iter(extras)))
        return cls(extras[nearest], extras)

    @classmethod
    def join(cls, parts: Sequence[Forecast], axis: int = 0) -> Forecast:
        """Several batches as one."""
        extras = {suffix: np.concatenate([part.extras[suffix] for part in parts], axis) for suffix in parts[0].extras}
        return cls(np.concatenate([part.point for part in parts], axis), extras)

    @property
    def outputs(self) -> dict[str, np.ndarray]:
        """Every output by its ending. The point forecast has none."""
        return {"": self.point, **self.extras}

    @property
    def quantiles(self) -> dict[str, float]:
        """The quantile of each output that is one."""
        return {suffix: quantile for suffix in self.extras if (quantile := quantile_of(suffix)) is not None}

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Forecast:
        """The same change to every output."""
        return Forecast(change(self.point), {suffix: change(values) for suffix, values in self.extras.items()})

    def within(self, lowest: np.ndarray, highest: np.ndarray) -> Forecast:
        """With the point forecast and the quantiles cut at those limits. A distribution's parameters stay."""
        cut = {suffix: self.extras[suffix].clip(lowest, highest) for suffix in self.quantiles}
        return Forecast(self.point.clip(lowest, highest), {**self.extras, **cut})

    def interval(self, level: float) -> Interval | None:
        """The model's own interval that is nearest to `level`, if it has one."""
        quantiles = self.quantiles
        if not quantiles:
            return None
        low = min(quantiles, key=lambda suffix: abs(quantiles[suffix] - (MEDIAN - level / 200)))
        high = min(quantiles, key=lambda suffix: abs(quantiles[suffix] - (MEDIAN + level / 200)))
        if not quantiles[low] < MEDIAN < quantiles[high]:
            return None
        return Interval(self.extras[low], self.extras[high], round(100 * (quantiles[high] - quantiles[low]), 2))


@runtime_checkable
class Forecaster(Protocol):
    """One or more fitted models. Its methods are safe to call from many threads."""

    @property
    def needs(self) -> Needs:
        """What it reads."""

    @property
    def members(self) -> Sequence[Forecaster]:
        """The parts that can be asked alone, each with needs of its own. Only itself, if it has no parts."""

    def trained(self, held_out: int | None = None) -> TrainedRows | None:
        """The rows that it was trained on, if known. `held_out` is as in `audit`."""

    def fitted_times(self) -> pd.Index | None:
        """The times of the frame that it was fitted on, if known. They show which closures it skips."""

    def scaling(self, columns: Columns, series: Sequence[np.ndarray]) -> np.ndarray | None:
        """What it must know of each series' whole past [1 + K, T], as [N, ...]. It gets that back in the roster."""

    def predict(self, windows: Windows) -> dict[str, Forecast]:
        """Each model's forecast of the `h` rows ahead. The windows have at least `input_size` rows of history."""
