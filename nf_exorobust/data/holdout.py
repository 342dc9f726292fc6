"""The last rows of each series, as windows to score or calibrate on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nf_exorobust.data.panel import Panel
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.data.windows import Windows

MAX_FORECASTS = 200_000_000
WINDOWS_PER_CHUNK = 1024
FEWEST_ORIGINS = 8  # of each series, where a step is chosen


class Moments(NamedTuple):
    """Of the target and the feeds, [N, 1 + K]."""

    mean: np.ndarray
    sd: np.ndarray


def moments_of(panel: Panel) -> Moments:
    """The mean and standard deviation of each series' real values. NaN where it has none."""
    real = np.where(panel.available, panel.without_codes().values, np.nan).astype(np.float64)
    known, series = ~np.isnan(real), panel.series

    def mean_by_series(values: np.ndarray) -> np.ndarray:
        totals = [np.bincount(series, column, len(panel.sizes)) for column in np.where(known, values, 0)]
        counts = np.array([np.bincount(series, column, len(panel.sizes)) for column in known])
        return totals / np.where(counts > 0, counts, np.nan)

    mean = mean_by_series(real)
    variance = mean_by_series(np.square(real - mean[:, series]))
    return Moments(mean.T, np.sqrt(variance).T)


def step_for(origins: int, n_series: int, windows: int, period: int) -> int:
    """A step between origins that gives about `windows` in all, and lands on every phase of the season."""
    step = max(1, origins // max(FEWEST_ORIGINS, windows // n_series))
    while math.gcd(step, period) > 1:
        step += 1
    return step


def long_enough(panel: Panel, test_size: int) -> Panel:
    """The series that have history before their last `test_size` rows. All of them, if none has."""
    has_history = panel.sizes > test_size + 1
    return panel.only(has_history) if has_history.any() else panel


def unseen_rows(panel: Panel, trained: TrainedRows | None, input_size: int) -> int:
    """How many last rows of every series come after its training rows and have some history before them.

    Series that were never trained on count only if all are such, so that a short new one does not set the size.
    """
    if trained is None:
        raise ValueError(
            "It is not known which rows these models were trained on. Pass test_size: the last rows of each series "
            "that they did not train on."
        )
    seen = trained.flags(panel)
    last_seen = panel.first - 1
    np.maximum.at(last_seen, panel.series[seen], panel.positions[seen])
    unseen = panel.ends - 1 - last_seen
    if (was_trained_on := unseen < panel.sizes).any():
        return int(unseen[was_trained_on].min())
    return int((panel.sizes - np.minimum(panel.sizes // 2, input_size)).min())


@dataclass(frozen=True, eq=False)
class Holdout:
    """Every `step`-th window in the last `test_size` rows of each of N series: W windows each.

    The last window ends on the last row. Rows that the models were trained on are refused.
    """

    panel: Panel
    h: int
    input_size: int
    test_size: int
    step: int
    trained: TrainedRows | None

    def __post_init__(self) -> None:
        whole = all(isinstance(count, int | np.integer) for count in (self.test_size, self.step))
        if not whole or self.test_size < self.h or self.step < 1:
            raise ValueError(
                f"test_size must be a whole number, at least h={self.h}, and step_size at least 1; "
                f"got {self.test_size!r} and {self.step!r}."
            )
        if len(short := self.panel.roster.ids[self.panel.sizes <= self.test_size]):
            raise ValueError(
                f"test_size={self.test_size} leaves no history for series {list(short[:5])}. "
                "Lower test_size, or leave those series out."
            )
        if self.n_series * self.n_windows * self.h > MAX_FORECASTS:
            raise ValueError(f"That is over {MAX_FORECASTS:,} forecasts a fault. Raise step_size or lower test_size.")
        self._refuse_trained_rows()

    @property
    def n_series(self) -> int:
        """N."""
        return len(self.panel.sizes)

    @property
    def n_windows(self) -> int:
        """W."""
        return int((self.test_size - self.h) // self.step + 1)

    @property
    def rows_scored(self) -> int:
        """Of each series, from the first window's origin on."""
        return int(self.h + (self.n_windows - 1) * self.step)

    @cached_property
    def origins(self) -> np.ndarray:
        """The position of each window's first row to forecast, [N, W]."""
        return self.panel.ends[:, None] - self.rows_scored + self.step * np.arange(self.n_windows)

    @cached_property
    def truth(self) -> np.ndarray:
        """The target, [N, W, H]. NaN where it is not real."""
        series = np.arange(self.n_series).repeat(self.n_windows)
        return self.panel.truth(series, self.origins.ravel(), self.h).reshape(*self.origins.shape, self.h)

    @cached_property
    def before(self) -> Panel:
        """The rows before the test rows."""
        return self.panel.before(self.panel.ends - self.test_size)

    @cached_property
    def moments(self) -> Moments:
        """Of each series' training rows or, if few of those are here, of all its rows before the test rows."""
        panel = self.before
        counts = np.bincount(self.panel.series[self._is_trained], minlength=self.n_series)
        return moments_of(panel.before(np.where(counts >= self.input_size, panel.first + counts, panel.ends)))

    def windows(self, behind: int, chosen: slice | np.ndarray) -> Windows:
        """The `chosen` windows of every series, series after series."""
        origins = self.origins[:, chosen]
        return self.panel.windows(np.arange(self.n_series).repeat(origins.shape[1]), origins.ravel(), behind, self.h)

    def chunks(self) -> Iterator[slice]:
        """All the windows, a few origins at a time."""
        size = max(1, WINDOWS_PER_CHUNK // self.n_series)
        return (slice(start, start + size) for start in range(0, self.n_windows, size))

    @cached_property
    def _is_trained(self) -> np.ndarray:
        return np.zeros(self.panel.sizes.sum(), dtype=bool) if self.trained is None else self.trained.flags(self.panel)

    def _refuse_trained_rows(self) -> None:
        series, positions = self.panel.series, self.panel.positions
        flattering = np.flatnonzero(self._is_trained & (positions >= self.origins[series, 0]))
        if len(flattering):
            number, last = series[flattering[-1]], positions[flattering[-1]]
            start, end = self.panel.roster.times(number, np.array([self.origins[number, 0], last]))
            raise ValueError(
                f"The models were trained on series {self.panel.roster.ids[number]!r} up to {end}, so scores from "
                f"{start} on would flatter them. Lower test_size, or fit on fewer rows. If a loaded stock model did "
                "hold those rows out, say how many with held_out=."
            )
