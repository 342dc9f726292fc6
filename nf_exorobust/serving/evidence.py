"""How much some errors say against feeds: the log of the error with them over the error without."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nf_exorobust.detection import rows

CUSHION = 0.3  # of the usual error without feeds; it is added to both, so that a quiet day says little
CHANGES_WEIGHT = 0.8  # errors in the changes from row to row show noise and delay sooner than errors in the level
# Evidence is weighted so that one healthy horizon in twenty reaches `USUAL_TOP`.
TOP_SHARE, USUAL_TOP, MOST_WEIGHT = 0.95, 0.3, 1.5
ROWS_FOR_FULL_WEIGHT = 12  # in a horizon; with fewer, one row can look like a fault
MOST_IN_FAVOUR = 0.3  # a feed may break on the day after its best

ByModel = Mapping[str, np.ndarray]  # each model's, over the volatility, [..., H]


@dataclass(frozen=True)
class Evidence:
    """What is usual for one guard.

    Attributes:
        readers: The models that the feeds move.
        cushions: See `CUSHION`: for errors in the level, and in the changes.
        weight: See `USUAL_TOP`.
    """

    readers: tuple[str, ...]
    cushions: tuple[float, ...]
    weight: float = 1.0

    @classmethod
    def learn(cls, with_feeds: ByModel, without: ByModel) -> Evidence | None:
        """From healthy windows. None if the feeds move no model."""
        readers = tuple(name for name in without if not np.allclose(with_feeds[name], without[name], equal_nan=True))
        if not readers:
            return None
        usual = rows.mean(np.array(_sizes(without, readers)))
        plain = cls(readers, tuple(np.nan_to_num(CUSHION * usual).tolist()))
        top = float(np.quantile(plain._raw(with_feeds, without), TOP_SHARE))
        weight = USUAL_TOP / max(top, USUAL_TOP / MOST_WEIGHT)
        h = without[readers[0]].shape[-1]
        return cls(readers, plain.cushions, weight * min(1.0, math.sqrt(h / ROWS_FOR_FULL_WEIGHT)))

    def against(self, with_feeds: ByModel, without: ByModel) -> np.ndarray:
        """For each horizon, [...]. It is 0 where the errors are not known."""
        if not (with_feeds.keys() & without.keys()) >= set(self.readers):
            return np.zeros(1)
        return (self.weight * self._raw(with_feeds, without)).clip(min=-MOST_IN_FAVOUR)

    def _raw(self, with_feeds: ByModel, without: ByModel) -> np.ndarray:
        pairs = zip(_sizes(with_feeds, self.readers), _sizes(without, self.readers), self.cushions, strict=True)
        with np.errstate(all="ignore"):
            level, changes = (
                np.nan_to_num(np.log((ours + cushion) / (bare + cushion))) for ours, bare, cushion in pairs
            )
        share_known = np.isfinite(without[self.readers[0]]).mean(axis=-1)
        return share_known * (level + CHANGES_WEIGHT * changes)


def _sizes(errors: ByModel, readers: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The mean error in the level and in the changes over each horizon."""
    by_model = np.stack([errors[name] for name in readers], axis=-2)
    shape = by_model.shape[:-2]
    level, changes = (
        rows.mean(np.abs(part).reshape(int(np.prod(shape)), -1)).reshape(shape)
        for part in (by_model, np.diff(by_model))
    )
    return level, changes
