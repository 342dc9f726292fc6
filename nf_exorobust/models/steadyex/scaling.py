"""What SteadyEx learns about its columns before training, and how that scales a window."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.models.steadyex.history import fading
from nf_exorobust.models.steadyex.identity import Identities
from nf_exorobust.training.statistics import ColumnStatistics, Summary, moments

SCALE_FLOOR = 0.2  # training standard deviations added to a window's scale
CENTRE_MEMORY = 0.25  # contexts
STATIC_LIMIT = 6  # standard deviations
FEED_LIMIT = 1e4


class Moments(NamedTuple):
    """Of the target and then the feeds, for the series of B windows: [B, 1 + K]."""

    mean: Tensor
    sd: Tensor

    @property
    def of_target(self) -> tuple[Tensor, Tensor]:
        """[B, 1] each."""
        return self.mean[:, TARGET, None], self.sd[:, TARGET, None]

    def standardised(self, feeds: Tensor) -> Tensor:
        """The raw feeds [K, B, T] in standard deviations."""
        mean, sd = (stat[:, FEEDS].T[..., None] for stat in self)
        return ((feeds - mean) / sd).clamp(-FEED_LIMIT, FEED_LIMIT)


def series_moments(
    y: Tensor, feeds: Tensor, codes: Tensor, statistics: ColumnStatistics, identities: Identities
) -> Moments:
    """Each window's series' own moments, or else an estimate from its history `y` [B, C] and `feeds` [K, B, C + H]."""
    if statistics.uniform:
        mean, sd = statistics(y.new_zeros(len(y), 1, 1 + len(feeds), 1))
    else:
        history, horizon = feeds.tensor_split([y.shape[1]], dim=-1)
        # With no history, only the horizon tells which series' scale a feed has.
        history = torch.where(history.isnan().all(-1, keepdim=True), horizon.nanmean(-1, keepdim=True), history)
        mean, sd = statistics(torch.cat([y[None], history]).permute(1, 2, 0)[..., None])
    return Moments(*identities.moments_or(codes, mean.flatten(1), sd.flatten(1)))


def learn_moments(
    series: Sequence[Tensor], codes: Sequence[int], statistics: ColumnStatistics, identities: Identities
) -> list[Tensor]:
    """Learn them from each series' training rows [T, 1 + K]. Returns those rows, standardised."""
    statistics.fit(list(series))
    usual = Summary(*statistics.table.to(series[0]))
    identities.learn(codes, series, usual.sd_per_level)
    standardised = []
    for code, rows in zip(codes, series, strict=True):
        rows = rows.to(statistics.table)
        y, feeds = rows[None, :, TARGET], rows[:, FEEDS].T[:, None]
        own = series_moments(y, feeds, torch.tensor([code], device=rows.device), statistics, identities)
        standardised.append(((rows - own.mean) / own.sd).clamp(-FEED_LIMIT, FEED_LIMIT))
    return standardised


def centre_and_scale(y: Tensor, mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    """Of contexts [B, C] in which NaN is no value, with most weight on the last rows. [B, 1] each."""
    known = ~y.isnan()
    weights = known * fading(y.shape[1], CENTRE_MEMORY * y.shape[1], y)
    weights = weights / weights.sum(1, keepdim=True).clamp(min=1e-6)
    # Sums are taken about a value of the window's own, or a level of 1e9 would round away all that moves.
    last_known = y.gather(1, weights.argmax(1, keepdim=True))
    reference = torch.where(last_known.isnan(), mean, last_known)
    offsets = torch.where(known, y - reference, 0.0)
    offset = (weights * offsets).sum(1, keepdim=True)
    scale = (weights * (offsets - offset).abs()).sum(1, keepdim=True) + SCALE_FLOOR * sd
    # A centre that is an exact multiple of the scale brings a forecast of zero back as exactly zero.
    return (reference + offset) / scale * scale, scale


class StaticScaler(nn.Module):
    """Standardises the numeric static covariates over the training series."""

    mean: Tensor
    sd: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("sd", torch.ones(columns))

    def learn(self, static: Tensor) -> None:
        """From [N, S]. A column that is the same for all is ignored."""
        mean, sd = moments(static.double())
        self.mean.copy_(mean)
        self.sd.copy_(torch.where(sd > 0, sd, math.inf))

    def forward(self, static: Tensor) -> Tensor:
        return ((static - self.mean) / self.sd).nan_to_num().clamp(-STATIC_LIMIT, STATIC_LIMIT)
