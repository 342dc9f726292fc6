"""Is a window's feed much noisier than it was in training? Then a Wiener filter takes the noise out.

K counts feeds, B windows, and T the rows of context and horizon. The feeds are standardised, and NaN is no value.
"""

import math

import torch
from torch import Tensor, nn

MARGIN = 1.25  # over the roughest windows of the training rows
ROUGHEST_SHARE = 0.02
BEND_PER_NOISE = 0.6745 * math.sqrt(6)  # the median second difference of white noise with a deviation of 1
LEAST_NOISE = 0.1  # standard deviations


class Denoiser(nn.Module):
    """Holds each feed's usual spectrum and its greatest usual roughness. A feed within that is left as it is."""

    power: Tensor  # [K, frequency]
    roughest: Tensor  # [K]

    def __init__(self, feeds: int, rows: int) -> None:
        super().__init__()
        self.register_buffer("power", torch.ones(feeds, rows + 1))
        self.register_buffer("roughest", torch.full((feeds,), math.inf))

    def learn(self, x: Tensor, windows_by_series: list[int]) -> None:
        """From windows of the training rows [K, B, T], series after series. The roughest series sets the limit."""
        if not x.numel():
            return
        self.power.copy_(torch.stack([_power(feed) for feed in x]))
        by_series = _roughness(x).split(windows_by_series, dim=1)
        limits = torch.stack([roughness.nanquantile(1 - ROUGHEST_SHARE, dim=1) for roughness in by_series])
        self.roughest.copy_(limits.nan_to_num(0.0).amax(0))

    def forward(self, x: Tensor) -> Tensor:
        """[K, B, T], with the noisy feeds smoothed."""
        roughness, roughest = _roughness(x), self.roughest[:, None]
        variance = (roughness.square() - roughest.square()) / BEND_PER_NOISE**2
        is_noisy = (roughness > MARGIN * roughest) & (variance > LEAST_NOISE**2)
        if not is_noisy.any():
            return x
        noisy, power = x[is_noisy], self.power[is_noisy.nonzero()[:, 0]]
        level = noisy.nanmean(-1, keepdim=True)
        kept = _spectrum(noisy - level) * (power / (power + variance[is_noisy][:, None]))
        smooth = level + torch.fft.irfft(kept, norm="ortho")[:, : x.shape[-1]]
        return x.index_put((is_noisy,), smooth.masked_fill(noisy.isnan(), math.nan))


def _roughness(x: Tensor) -> Tensor:
    """The median size of a second difference. Showers and promotions barely move it, and noise does."""
    return x.diff(n=2).abs().nanmedian(-1).values


def _power(x: Tensor) -> Tensor:
    """The mean over one feed's windows [B, T], at each frequency."""
    return _spectrum(x - x.nanmean(-1, keepdim=True)).abs().square().mean(0)


def _spectrum(x: Tensor) -> Tensor:
    """Of the rows and their mirror image, so that the last row does not wrap round to the first."""
    return torch.fft.rfft(torch.cat([x, x.flip(-1)], dim=-1).nan_to_num(0.0), norm="ortho")
