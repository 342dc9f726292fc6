"""The scores of calibration, and the one that a level needs."""

import math
from dataclasses import dataclass

import numpy as np

COVERAGES = np.linspace(0, 1, 401)  # at which the scores' quantiles are kept
FEWEST_HORIZONS_KEPT = 100  # new rows push old ones out only once there are this many


def independent(rows: np.ndarray | float, h: int) -> np.ndarray | float:
    """What the errors of so many rows are worth. Those of one horizon are neither one error nor h separate ones."""
    return rows / math.sqrt(h)


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """The distribution of one model's scores.

    Attributes:
        quantiles: At `COVERAGES`.
        rows: The different rows of the target that they are from. None if that is not known.
    """

    quantiles: np.ndarray
    rows: int | None

    @classmethod
    def of(cls, scores: np.ndarray, rows: int) -> ScoreTable:
        """From scores in which NaN is not known."""
        return cls(np.nanquantile(scores, COVERAGES, method="higher"), rows)

    def with_newer(self, scores: np.ndarray, rows: int, h: int) -> ScoreTable:
        """With the `scores` of so many new `rows`, which take the place of as many old ones once the table is full."""
        scores = scores[~np.isnan(scores)]
        if not len(scores):
            return self
        room = max(self.rows or 0, FEWEST_HORIZONS_KEPT * h)
        kept = max(0, min(self.rows or room, room - rows))
        old, new = np.full(len(COVERAGES), kept / len(COVERAGES)), np.full(len(scores), rows / len(scores))
        together, weights = np.append(self.quantiles, scores), np.append(old, new)
        quantiles = np.quantile(together, COVERAGES, weights=weights, method="inverted_cdf")
        return ScoreTable(quantiles, None if self.rows is None else kept + rows)

    def check(self, level: float) -> None:
        """Refuse a level that allows fewer misses than one in all the rows."""
        needed = math.ceil(level / (100 - level) - 1e-6)
        if self.rows is not None and self.rows < needed:
            highest = math.floor(1000 * self.rows / (self.rows + 1)) / 10
            raise ValueError(
                f"level={level:g} needs {needed:,} calibration rows, and this guard had {self.rows:,}. "
                f"Ask for {highest:g} or less, or calibrate on more rows (val_size or test_size)."
            )

    def at(self, level: float, h: int) -> float:
        """The score that a new one stays within, `level` times in 100."""
        self.check(level)
        coverage = level / 100
        if self.rows is None:
            return self.quantile(coverage)
        count = float(independent(self.rows, h))
        rank = coverage * (count + 1) / count  # the new score is one more
        if rank <= 1:
            return self.quantile(rank)
        # Beyond the largest score the tail is taken to be exponential: a score grows with the log of its rarity.
        rarity, rarity_of_the_largest = 1 / (1 - coverage), count + 1
        return self.quantile(1) * math.log(rarity) / math.log(rarity_of_the_largest)

    def quantile(self, coverage: float) -> float:
        """Of the scores themselves."""
        return float(self.quantiles[np.searchsorted(COVERAGES, coverage - 1e-9)])
