"""Are a window's feeds late? A linear regression at each delay says so, and then they are moved back together.

K counts feeds, B windows, C the rows of context, H the horizon, and T both. The feeds are 0 where they are lost.
"""

from typing import NamedTuple

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust.models.steadyex.history import Rhythm

MAX_DELAY = 24  # rows
RIDGE, VARIANCE_FLOOR = 0.05, 0.01  # saved models of every version forecast through `regress`, so these are fixed
STEP_GAIN, EVIDENCE_GAIN = 2, 3
LEAST_EVIDENCE = 0.1  # in shares of the target's variance, summed over the views
FALSE_ALARMS = 0.01  # the share of healthy training windows that would be moved
ANOMALY_KEPT = 0.6  # on the rows that a late feed has not reached
SUMMARY_FEATURES = 5


class Lateness(NamedTuple):
    """What the regressions found in B windows."""

    delay: Tensor  # the likeliest, [B, 1]
    evidence: Tensor  # how much more the feeds explain at that delay, [B, 1]
    explained: Tensor  # of each view of the target, by the feeds as they came, [B, view]


class Realigned(NamedTuple):
    """The feeds of some windows, moved back where they were late."""

    values: Tensor  # [K, B, T]
    valid: Tensor
    reached: Tensor  # 0 on the steps whose values have not come yet, [1, B, H]
    summary: Tensor  # how well the feeds fit as they came, the delay, and its evidence, [SUMMARY_FEATURES, B]


class Realigner(nn.Module):
    """Holds how late healthy feeds can look: bike hires peak before the temperature does, with nothing wrong."""

    enough_evidence: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("enough_evidence", torch.tensor(LEAST_EVIDENCE))

    def learn(self, x: Tensor, valid: Tensor, y: Tensor, known: Tensor, rhythm: Rhythm) -> None:
        """From windows of the training rows."""
        evidence = _lateness(x, valid, y, known, rhythm).evidence
        self.enough_evidence.copy_(evidence.quantile(1 - FALSE_ALARMS).clamp(min=LEAST_EVIDENCE))

    def forward(self, x: Tensor, valid: Tensor, y: Tensor, known: Tensor, rhythm: Rhythm) -> Realigned:
        """From the feeds and their validity [K, B, T], and the target and its mask [B, C]."""
        found = _lateness(x, valid, y, known, rhythm)
        delay = found.delay * (found.evidence > self.enough_evidence)
        reached = torch.arange(rhythm.h, device=y.device) + delay < rhythm.h
        summary = torch.cat([found.explained, 2 * delay / MAX_DELAY, EVIDENCE_GAIN * found.evidence], dim=1)
        return Realigned(*_moved_back(x, valid, delay, _season(rhythm)), reached[None].to(y), summary.T)


def _season(rhythm: Rhythm) -> int:
    return rhythm.short if 2 * rhythm.short <= rhythm.context else 1


def _lateness(x: Tensor, valid: Tensor, y: Tensor, known: Tensor, rhythm: Rhythm) -> Lateness:
    targets = _views(y, known, rhythm).transpose(0, 1)  # [B, view, C]
    if valid.any():
        views = _views(x, valid, rhythm).permute(2, 0, 1, 3)  # [B, view, K, T]
        _, explained = regress(views, targets, min(MAX_DELAY, rhythm.context // 2) + 1)
    else:
        explained = torch.zeros_like(targets[..., :1])
    best, delay = explained.sum(1).max(1, keepdim=True)
    as_they_came = explained[..., 0]
    return Lateness(delay, best - as_they_came.sum(1, keepdim=True), as_they_came)


def regress(x: Tensor, y: Tensor, delays: int) -> tuple[Tensor, Tensor]:
    """Ridge-regress y [..., C] on x [..., K, T], supposing x to be late by each of 0 to `delays` - 1 rows.

    Returns the weights [..., K, delays] and the share of y that they explain, [..., delays].
    """
    steps, size = y.shape[-1], next_fast_len(max(x.shape[-1], y.shape[-1] + delays), real=True)
    spectrum = torch.fft.rfft(x, size) * torch.fft.rfft(y, size).conj()[..., None, :]
    moment = torch.fft.irfft(spectrum, size)[..., :delays] / steps
    gram = x @ x.mT / x.shape[-1] + RIDGE * torch.eye(x.shape[-2], device=x.device)
    weights = torch.linalg.inv_ex(gram).inverse @ moment
    return weights, (weights * moment).sum(-2) / (y.square().mean(-1, keepdim=True) + VARIANCE_FLOOR)


def _views(values: Tensor, valid: Tensor, rhythm: Rhythm) -> Tensor:
    """The values [..., T] about their mean, and their changes over a season and over one row: [view, ..., T]."""

    def change(lag: int) -> Tensor:
        return F.pad((values[..., lag:] - values[..., :-lag]) * valid[..., lag:] * valid[..., :-lag], (lag, 0))

    total, count = ((part * valid)[..., : rhythm.context].sum(-1, keepdim=True) for part in (values, 1))
    return torch.stack([(values - total / count.clamp(min=1)) * valid, change(_season(rhythm)), STEP_GAIN * change(1)])


def _moved_back(x: Tensor, valid: Tensor, delay: Tensor, season: int) -> tuple[Tensor, Tensor]:
    """The values and their validity. Rows that have not come yet repeat the last season, with part of its change."""
    size = x.shape[-1]
    rows = torch.arange(size, device=x.device) + delay
    seasons_back = (rows - size).clamp(min=-1) // season + 1
    source = (rows - season * seasons_back).expand_as(x)
    last, season_before = (..., -1, None), (..., -1 - season, None)
    anomaly = (x[last] - x[season_before]) * valid[last] * valid[season_before]
    moved_valid = valid.gather(2, source)
    return (x.gather(2, source) + ANOMALY_KEPT * anomaly * (seasons_back > 0)) * moved_valid, moved_valid
