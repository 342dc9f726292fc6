"""Ways to stand in for lost values. Each works on rows [B, T] of one feed, in which NaN is lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor
from torch.nn import functional as F

SHORT_HOLE = 2


class Loss(IntEnum):
    """How much of a feed's window is gone. Holes in under half of its history count as none."""

    NONE = 0
    HORIZON = 1
    HISTORY = 2
    BOTH = 3


WORDS = {
    "masked": "the model's own masking",
    "neutral": "its neutral value",
    "typical": "its typical profile",
    "last_week": "last week",
    "last_season": "last season",
    "last_value": "its last value",
    "season_mean": "the mean of recent seasons",
    "fade": "its last value, fading to the mean of recent seasons",
}


def candidates(loss: Loss, cycles: Sequence[int], categorical: bool, maskable: bool) -> list[str]:
    """The fallbacks worth trying. A flat history under a live horizon would blow up a window scaler, so none is."""
    names = ["masked" if maskable and not categorical else "neutral", "typical"][: 1 + bool(cycles)]
    if loss != Loss.BOTH:
        names += ["last_season", "last_week"][: len(cycles)]
    if loss == Loss.HORIZON:
        names += ["last_value"] if categorical else ["last_value", "season_mean", "fade"]
    return names


def _last_known(x: Tensor) -> tuple[Tensor, Tensor]:
    """The last known value along the last axis, and how many steps back it lies."""
    steps = torch.arange(x.shape[-1])
    source = (steps * ~x.isnan()).cummax(-1).values
    return x.gather(-1, source), steps - source


def _or(x: Tensor, other: Tensor) -> Tensor:
    return torch.where(x.isnan(), other, x)


def _by_phase(x: Tensor, period: int) -> Tensor:  # [B, T] -> [B, period, cycles]
    return F.pad(x, (0, -x.shape[1] % period), value=torch.nan).unflatten(1, (-1, period)).mT


def copy_seasons(x: Tensor, cycles: Sequence[int]) -> Tensor:
    """Fill from the same phase of an earlier season or, failing that, a later one. The longest season goes first."""
    for period in reversed(cycles or [1]):
        folded = _last_known(_by_phase(x, period))[0]
        x = _last_known(folded.flip(-1))[0].flip(-1).mT.flatten(1)[:, : x.shape[1]]
    return x


def bridge(x: Tensor, categorical: bool = False) -> Tensor:
    """Fill holes of up to `SHORT_HOLE` steps from their neighbours."""
    before, back = _last_known(x)
    after, ahead = (values.flip(-1) for values in _last_known(x.flip(-1)))
    line = before if categorical else _or(before + (after - before) * back / (back + ahead).clamp(min=1), before)
    return _or(x, line.masked_fill(back + ahead - after.isfinite().long() > SHORT_HOLE, torch.nan))


@dataclass(frozen=True)
class Filler:
    """Fills one feed.

    Attributes:
        cycles: The frequency's seasons.
        h: Rows in the horizon.
        neutral: The feed's neutral value, [B, 1].
        typical: Its usual value at each row, [B, T].
    """

    cycles: Sequence[int]
    h: int
    neutral: Tensor
    typical: Tensor

    def __call__(self, x: Tensor, method: str) -> Tensor:
        if method == "masked":  # the library refuses NaN, and SteadyEx reads infinity the same way
            return x.nan_to_num(torch.inf)
        if method == "neutral":  # over the whole window, which is what dropout trains a model to expect
            return self.neutral.expand_as(x)
        if method == "typical":  # moved to the level of whatever is known
            return _or(x, self.typical + (x - self.typical).nanmean(1, keepdim=True).nan_to_num(0.0))
        if method in ("last_season", "last_week"):
            return _or(copy_seasons(x, self.cycles[: 1 + (method == "last_week")]), self.typical)
        known = x
        x = torch.cat([_or(copy_seasons(x, self.cycles), self.typical)[:, : -self.h], x[:, -self.h :]], 1)
        if method == "last_value":
            return _last_known(x)[0]
        period = [*self.cycles, 1][0]
        usual = _or(
            _by_phase(known, period).nanmean(-1).repeat(1, x.shape[1] // period + 1)[:, : x.shape[1]], self.typical
        )
        anomaly, age = _last_known(x - usual)
        return _or(x, usual + (anomaly * (-age / self.h).exp() if method == "fade" else 0))
