"""What SteadyEx knows about each series, where it is told which one a window is from."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nf_exorobust.data.columns import FEEDS
from nf_exorobust.training.statistics import ROUNDING, moments

WIDTH = 8
INITIAL_SPREAD = 0.3
LEAST_SHARE_OF_USUAL_SD = 0.5  # so that a price which barely moved in one series is not magnified there
FEWEST_ROWS = 12
UNKNOWN = 0  # the code of a series that was not trained on


class Identities(nn.Module):
    """A learned vector for each series, and the mean and standard deviation of its target and its feeds."""

    moments: Tensor  # NaN where they are not known, [mean and sd, code, 1 + K]

    def __init__(self, series: int, columns: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(INITIAL_SPREAD * torch.randn(1 + series, WIDTH))
        self.register_buffer("moments", torch.full((2, 1 + series, columns), math.nan))

    def learn(self, codes: Sequence[int], series: Sequence[Tensor], sd_per_level: Tensor) -> None:
        """From each series' training rows, [T, 1 + K]. `sd_per_level` is what is usual among the series."""
        self.moments.fill_(math.nan)
        for code, rows in zip(codes, series, strict=True):
            if code == UNKNOWN or rows[:, 0].isfinite().sum() < FEWEST_ROWS:
                continue
            mean, sd = moments(rows.double())
            level = rows.abs().nanmean(0)
            sd = sd.masked_fill(sd <= ROUNDING * level, math.nan)
            sd[FEEDS] = sd[FEEDS].maximum(LEAST_SHARE_OF_USUAL_SD * (sd_per_level * level)[FEEDS])
            self.moments[:, code] = torch.stack([mean, sd])

    def checked(self, codes: Tensor) -> Tensor:
        """The codes [B], with `UNKNOWN` for any series that has no training rows."""
        codes = codes.detach().nan_to_num(UNKNOWN).round().long()
        codes = codes.masked_fill((codes < 0) | (codes >= len(self.vectors)), UNKNOWN)
        target_means = self.moments[0, :, 0]
        return codes.masked_fill(target_means[codes].isnan(), UNKNOWN)

    def moments_or(self, codes: Tensor, mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
        """The series' own moments [B, 1 + K], and the estimates `mean` and `sd` where those are not known."""
        own_mean, own_sd = self.moments[:, codes]
        return torch.where(own_mean.isnan(), mean, own_mean), torch.where(own_sd.isnan(), sd, own_sd)
