"""How much wider an interval gets when something is broken: by what the same thing cost in calibration."""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.serving.fallbacks import Loss
from nf_exorobust.serving.intervals.situation import Situation

ALL_FEEDS = -1  # the place, after the feeds' own, of the factors when all are lost together
HORIZONS_LATE = (1, 4)  # the delays that calibration tries
LEADS = (1.0, *(late + 0.5 for late in HORIZONS_LATE))  # in horizons: where the first ends, and the middle of those
RANDOM_WALK = 0.5  # the power of the lead by which its errors grow
LEAST_GROWTH, MOST_GROWTH = 0.02, 1.0


@dataclass(frozen=True, eq=False)
class Widening:
    """Factors on one model's scores.

    Attributes:
        by_step: The size of its errors at each step of the horizon, [H].
        by_outage: For each feed lost alone and then for all together, and for each `Loss`: [K + 1, Loss, H].
        by_lead: At each of `LEADS`, over the errors of the horizon's worst step.
        short_histories: Some numbers of rows, rising, of which the last is a whole history.
        by_history: For each of those.
    """

    by_step: np.ndarray
    by_outage: np.ndarray
    by_lead: np.ndarray
    short_histories: np.ndarray
    by_history: np.ndarray

    def factors(self, where: Situation) -> np.ndarray:
        """For each row, [B, A]."""
        history = np.interp(np.log(where.history.clip(min=1)), np.log(self.short_histories), self.by_history)
        return history[:, None] * self.for_outages(where) * self.for_rolling(where)

    def for_rolling(self, where: Situation) -> np.ndarray:
        """A model that is rolled on takes its own forecasts for facts, and starts each pass as sure as ever."""
        lead = np.log(where.lead / len(self.by_step))  # so 0 is the end of the first horizon
        leads, factors = np.log(LEADS), np.log(self.by_lead)
        power = np.clip((factors[-1] - factors[-2]) / (leads[-1] - leads[-2]), LEAST_GROWTH, MOST_GROWTH)
        growth = np.exp(np.interp(lead, leads, factors) + power * (lead - leads[-1]).clip(min=0))
        return np.where(lead > 0, growth * self.by_step.max() / self.by_step[where.step], 1.0)

    def for_outages(self, where: Situation) -> np.ndarray:
        """Several lost feeds add their variances, up to that of losing them all."""
        factors = np.ones(where.lead.shape)
        hit = np.flatnonzero(where.lost.behind.any(axis=1) | where.lost.ahead.any(axis=(1, 2)))
        if not len(hit):
            return factors
        lost, behind = where.lost.ahead[hit], where.lost.behind[hit, :, None]
        share = lost.sum(axis=2, keepdims=True) / where.lost.asked[hit, None, None].clip(min=1)
        # A lost row costs in full. The others move by about the lost share, so their variance by its square.
        ahead = np.where(lost, 1, share**2)
        step = (where.lead[hit] - 1).clip(max=len(self.by_step) - 1)
        added = np.maximum(self.by_outage, 1)[..., step] ** 2 - 1  # [K + 1, Loss, hit, A]

        added_by_each = np.moveaxis(added[:ALL_FEEDS], 0, 2)  # [Loss, hit, K, A]
        alone = _partly(added_by_each, ahead, behind)
        together = _partly(added[ALL_FEEDS], ahead.max(axis=1), behind.max(axis=1))
        all_are_lost = (where.lost.kinds[hit] > 0)[:, where.lost.is_breakable].all(axis=1, keepdims=True)
        combined = np.where(all_are_lost, together, np.minimum(alone.sum(axis=1), together))
        factors[hit] = np.sqrt(1 + np.maximum(combined, alone.max(axis=1)))
        return factors


def _partly(added: np.ndarray, ahead: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """The variance added by losing these shares of the horizon and of the history, from that of each whole `Loss`."""
    return (
        ahead * (1 - behind) * added[Loss.HORIZON]
        + behind * (1 - ahead) * added[Loss.HISTORY]
        + ahead * behind * added[Loss.BOTH]
    )
