"""The pipeline's last step: split-conformal intervals, calibrated for each outage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nf_exorobust.detection import rows
from nf_exorobust.serving.fallbacks import Loss

COVERAGES = np.linspace(0, 1, 401)  # at which the errors' quantiles are kept
ALL_FEEDS = -1  # the place, after the feeds' own, of the errors when all are lost together
SD_IN_VOLATILITY = 0.25  # so that a flat lookback does not give an interval of no width
STEP_FLOOR = 0.1  # share of the mean error that is added to each step's factor
LARGEST_ERROR = 1e12
RANDOM_WALK = 0.5  # the power of the lead by which its errors grow
LEAST_GROWTH, MOST_GROWTH = 0.1, 1.0
GROWTH_COVERAGE = 0.8
MIDDLE_OF_SECOND_HORIZON = 1.5  # horizons


def volatility(y: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """The yardstick for each window's errors [B], from its target history [B, L] and its series' deviation [B]."""
    deviation = rows.mean(np.abs(y - rows.mean(y)[:, None]))
    spread = np.nan_to_num(deviation) + SD_IN_VOLATILITY * sd
    return np.where(spread > 0, spread, 1.0)


class ErrorTable(NamedTuple):
    """Absolute errors over volatility, as a factor for each step times one distribution."""

    steps: np.ndarray  # [..., H]
    quantiles: np.ndarray  # [..., COVERAGES]

    @classmethod
    def of(cls, errors: np.ndarray) -> ErrorTable:
        """From errors [n, H], in which NaN is not known."""
        errors = np.minimum(errors, LARGEST_ERROR)
        steps = np.nan_to_num(rows.quantile(errors.T, 0.5)) + STEP_FLOOR * np.nanmean(errors) + 1 / LARGEST_ERROR
        return cls(steps, np.nanquantile(errors / steps, COVERAGES, method="higher"))

    @classmethod
    def stack(cls, tables: Sequence[ErrorTable]) -> ErrorTable:
        """Several tables along a new first axis."""
        return cls(np.array([table.steps for table in tables]), np.array([table.quantiles for table in tables]))

    def times(self, factor: float) -> ErrorTable:
        """The same errors, all larger by `factor`."""
        return ErrorTable(self.steps * factor, self.quantiles)

    def half_widths(self, coverage: float) -> np.ndarray:
        """[..., H], for a coverage between 0 and 1."""
        rank = np.searchsorted(COVERAGES, coverage - 1e-9)
        return self.steps * self.quantiles[..., rank, None]

    def growth_to(self, rolled: np.ndarray) -> float:
        """The power of the lead at which these errors become the `rolled` ones of the second horizon."""
        widest = self.half_widths(GROWTH_COVERAGE).max()
        if not widest > 0 or not np.nansum(rolled) > 0:
            return RANDOM_WALK
        ratio = max(np.nanquantile(rolled, GROWTH_COVERAGE) / widest, 1.0)
        return float(np.clip(np.log(ratio) / np.log(MIDDLE_OF_SECOND_HORIZON), LEAST_GROWTH, MOST_GROWTH))


@dataclass(frozen=True, eq=False)
class Intervals:
    """One model's errors.

    Attributes:
        tables: For each feed lost alone and then for all together, and for each `Loss`: [K + 1, Loss, ...].
        growth: Beyond the horizon, widths grow with this power of the lead.
        stretch: For a model with quantiles of its own, the factor on their reach in each of those cases.
    """

    tables: ErrorTable
    growth: float = RANDOM_WALK
    stretch: np.ndarray | None = None

    def for_another_model(self, clean: ErrorTable, stretch: float | None) -> Intervals:
        """For a model with these clean errors and this stretch, if outages cost it as much as they cost this one."""
        widths = self.tables.half_widths(GROWTH_COVERAGE).mean(axis=-1, keepdims=True)
        healthy = widths[ALL_FEEDS, Loss.NONE]
        factors = widths / healthy if healthy > 0 else np.ones_like(widths)
        tables = ErrorTable(factors * clean.steps, np.ones_like(factors) * clean.quantiles)
        own = np.ones(factors.shape[:-1]) if self.stretch is None else self.stretch / self.stretch[ALL_FEEDS, Loss.NONE]
        return Intervals(tables, self.growth, None if stretch is None else stretch * own)

    def half_widths(self, level: float, losses: np.ndarray, lead: np.ndarray) -> np.ndarray:
        """Half-widths in units of volatility, [B, rows].

        Args:
            level: Coverage in percent.
            losses: Each window's `Loss` by feed, [B, K].
            lead: How many rows after its last good target each row lies, counting from 1, [B, rows].
        """
        widths = self.tables.half_widths(level / 100)
        by_step = np.tile(widths[ALL_FEEDS, Loss.NONE], (len(losses), 1))
        if (hit := losses.any(axis=1)).any():
            by_step[hit] = _under_outages(widths, losses[hit])
        h = by_step.shape[1]
        within = np.take_along_axis(by_step, lead.clip(max=h) - 1, axis=1)
        if (lead <= h).all():
            return within
        return np.where(lead <= h, within, by_step.max(axis=1, keepdims=True) * (lead / h) ** self.growth)

    def widening(self, losses: np.ndarray, lead: np.ndarray, level: float = 80) -> np.ndarray:
        """How many times wider than on a healthy day each row's interval should be, and at least 1."""
        h = self.tables.steps.shape[-1]
        healthy = self.half_widths(level, np.zeros_like(losses), (lead - 1) % h + 1)
        ratio = np.divide(self.half_widths(level, losses, lead), healthy, out=np.ones(lead.shape), where=healthy > 0)
        return ratio.clip(min=1)


def stretches(stretch: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """From `Intervals.stretch`, the factor [B, 1] for windows with these losses [B, K]."""
    factors = np.full((len(losses), 1), stretch[ALL_FEEDS, Loss.NONE])
    if (hit := losses.any(axis=1)).any():
        factors[hit] = _under_outages(stretch[..., None], losses[hit])
    return factors


def _under_outages(widths: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Several lost feeds add their variances, up to that of losing them all. [B, H]."""
    healthy = widths[ALL_FEEDS, Loss.NONE]
    widths = np.maximum(widths, healthy)
    alone = widths[np.arange(losses.shape[1]), losses]  # [B, K, H]
    together = widths[ALL_FEEDS, np.bitwise_or.reduce(losses, axis=1)]
    added = np.sqrt(healthy**2 + (alone**2 - healthy**2).sum(axis=1))
    combined = np.where(losses.all(axis=1, keepdims=True), together, np.minimum(added, together))
    return np.maximum(combined, alone.max(axis=1))
