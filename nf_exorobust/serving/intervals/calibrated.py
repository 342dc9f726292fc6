"""One model's calibrated intervals."""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.forecasters import Forecast
from nf_exorobust.forecasters.protocol import Interval
from nf_exorobust.serving.intervals.pattern import NEAR_A_LIMIT, Pattern
from nf_exorobust.serving.intervals.situation import Situation
from nf_exorobust.serving.intervals.spread import ABOVE, BELOW, Side, Spread
from nf_exorobust.serving.intervals.table import ScoreTable
from nf_exorobust.serving.intervals.widening import Widening
from nf_exorobust.serving.rolling import Answer


def spread_of(answer: Answer, where: Situation, uses_quantiles: bool, by_step: np.ndarray) -> Spread:
    """From the model's own quantiles, or else from the volatility and the size of its errors `by_step` [H]."""
    forecast, yardstick = answer.forecast, where.volatility * by_step[where.step]
    if not uses_quantiles:
        return Spread(forecast.point, Side.even(yardstick), Side.even(yardstick))
    below, above = (Side.of_quantiles(forecast, sign, yardstick, answer.failed) for sign in (BELOW, ABOVE))
    return Spread(forecast.point, below, above)


@dataclass(frozen=True, eq=False)
class Intervals:
    """What calibration found of one model's errors.

    Attributes:
        uses_quantiles: Whether they are measured against the model's own quantiles.
        pattern: How they differ from row to row.
        widening: How they grow when something is broken.
        table: What is left once both are allowed for.
    """

    uses_quantiles: bool
    pattern: Pattern
    widening: Widening
    table: ScoreTable

    def scores(self, answer: Answer, where: Situation, truth: np.ndarray) -> np.ndarray:
        """The errors as `table` holds them, [B, A]. NaN where they tell nothing."""
        scores = self._spread(answer, where).scores(truth) / self._factors(answer, where)
        was_sure = self.pattern.is_sure(answer.forecast.point, where) & self.pattern.is_sure(truth, where)
        return np.where(was_sure, np.nan, scores)

    def around(self, answer: Answer, where: Situation, levels: list[float], recent: np.ndarray) -> list[Interval]:
        """An interval for each level. `recent` is from `recent_factors`."""
        spread, h = self._spread(answer, where), len(self.widening.by_step)
        factors = self._factors(answer, where) * np.take_along_axis(recent, where.part, axis=1)
        least = self.pattern.is_sure(spread.point, where) * NEAR_A_LIMIT * where.volatility  # so as to hold the limit
        is_exact = _is_exactly_at_the_lowest(answer, where)
        intervals = []
        for level in levels:
            low, high = spread.ends(factors * self.table.at(level, h))
            low, high = np.minimum(low, spread.point - least), np.maximum(high, spread.point + least)
            low, high = (np.where(is_exact, spread.point, end) for end in (low, high))
            intervals.append(Interval(where.limited(low), where.limited(high), level))
        return intervals

    def widened(self, forecast: Forecast, where: Situation) -> Forecast:
        """The model's own outputs, with its quantiles moved out as far as a calibrated interval would be."""
        if not forecast.quantiles:
            return forecast
        factors = self.widening.factors(where)
        centre = forecast.extras.get("-median", forecast.point)
        extras = dict(forecast.extras)
        for suffix in forecast.quantiles:
            moved = where.limited(centre + factors * (extras[suffix] - centre))
            extras[suffix] = np.where(factors > 1, moved, extras[suffix])
        return Forecast(forecast.point, extras)

    def _spread(self, answer: Answer, where: Situation) -> Spread:
        return spread_of(answer, where, self.uses_quantiles, self.widening.by_step)

    def _factors(self, answer: Answer, where: Situation) -> np.ndarray:
        return self.pattern.factors(answer.forecast.point, where) * self.widening.factors(where)


def _is_exactly_at_the_lowest(answer: Answer, where: Situation) -> np.ndarray:
    """Where all the model's own quantiles lie at the target's lower limit, as for a shop that is closed. [B, A]."""
    widest = answer.forecast.interval(100)
    if widest is None:
        return np.zeros(answer.forecast.point.shape, dtype=bool)
    return (widest.high == where.lowest) & ~answer.failed[:, None]
