"""Is a window's feed late? A linear regression at each delay says so, and moves it back. Nothing here is learned.

K counts feeds, B windows, C the rows of context, H the horizon, and T both.
"""

from typing import NamedTuple

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from nf_exorobust.models.steadyex.history import Rhythm

MAX_DELAY = 24  # rows
RIDGE = 0.05
VARIANCE_FLOOR = 0.01
STEP_GAIN, EVIDENCE_GAIN = 2, 3
FORECASTS, SUMMARY_FEATURES = 3, 5


class Realigned(NamedTuple):
    """What the feeds say of the horizon, once they are moved back by their likeliest delay."""

    changes: Tensor  # of the target: from its usual profile, from the last season, and that with no delay, [3, B, H]
    reached: Tensor  # 1 on the steps that the moved feeds still cover, [1, B, H]
    summary: Tensor  # how well the feeds fit as they came, the delay, and what it gains, [SUMMARY_FEATURES, B]


def regress(x: Tensor, y: Tensor, delays: int) -> tuple[Tensor, Tensor]:
    """Ridge-regress y [..., L] on x [..., K, T], supposing x to be late by each of 0 to `delays` - 1 rows.

    Returns the weights [..., K, delays] and the share of y that they explain, [..., delays].
    """
    steps, size = y.shape[-1], next_fast_len(max(x.shape[-1], y.shape[-1] + delays), real=True)
    spectrum = torch.fft.rfft(x, size) * torch.fft.rfft(y, size).conj()[..., None, :]
    moment = torch.fft.irfft(spectrum, size)[..., :delays] / steps
    gram = x @ x.mT / x.shape[-1] + RIDGE * torch.eye(x.shape[-2], device=x.device)
    weights = torch.linalg.inv_ex(gram).inverse @ moment
    return weights, (weights * moment).sum(-2) / (y.square().mean(-1, keepdim=True) + VARIANCE_FLOOR)


def realign(x: Tensor, valid: Tensor, y: Tensor, known: Tensor, rhythm: Rhythm) -> Realigned:
    """From the feeds and their validity [K, B, T], and the target and its mask [B, C]."""
    context, h = rhythm.context, rhythm.h
    if not valid.any():
        changes, reached = y.new_zeros(FORECASTS + 1, len(y), h).split(FORECASTS)
        return Realigned(changes, reached, y.new_zeros(SUMMARY_FEATURES, len(y)))
    season = rhythm.short if 2 * rhythm.short <= context else 1
    views = _views(x, valid, context, season).permute(2, 0, 1, 3)  # [B, view, K, T]
    targets = _views(y, known, context, season).transpose(0, 1)
    weights, explained = regress(views, targets, min(MAX_DELAY, context // 2) + 1)
    best, delay = explained.sum(1).max(1, keepdim=True)

    at_delay = weights.gather(3, delay[:, None, None].expand(*weights.shape[:3], 1))
    rows = torch.arange(context + h, device=x.device) + delay  # [B, T]
    moved = (
        (at_delay * views).sum(2).gather(2, rows.clamp(max=context + h - 1)[:, None].expand(-1, len(targets[0]), -1))
    )
    level, change, _ = moved.unbind(1)
    cycles = level[:, context % season : context].unflatten(1, (-1, season))
    usual = cycles.mean(1)[:, torch.arange(h) % season]
    reached = ((rows[:, context:] < context + h) & (best > 0)).to(y)
    _, change_as_it_came, _ = (weights[..., :1] * views[..., context:]).sum(2).unbind(1)
    changes = [(level[:, context:] - usual) * reached, change[:, context:] * reached, change_as_it_came]

    as_it_came = explained[..., 0]
    evidence = EVIDENCE_GAIN * (best - as_it_came.sum(1, keepdim=True))
    summary = torch.cat([as_it_came, 2 * delay / MAX_DELAY, evidence], dim=1)
    return Realigned(torch.stack(changes), reached[None], summary.T)


def _views(values: Tensor, valid: Tensor, context: int, season: int) -> Tensor:
    """The values [..., T] about their mean, and their changes over a season and over one row: [view, ..., T]."""

    def change(lag: int) -> Tensor:
        return F.pad((values[..., lag:] - values[..., :-lag]) * valid[..., lag:] * valid[..., :-lag], (lag, 0))

    total, count = ((part * valid)[..., :context].sum(-1, keepdim=True) for part in (values, 1))
    return torch.stack([(values - total / count.clamp(min=1)) * valid, change(season), STEP_GAIN * change(1)])
