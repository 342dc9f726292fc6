"""What SteadyEx reads from its feeds. Nothing here is learned, and a dead feed gives exact zeros."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from nf_exorobust.models.seasonal import Seasonal

STEP_FEATURES, SUMMARY_FEATURES = 9, 5  # for each feed
FILTERS = 6  # of the step features, those that `feed_filters` gives
FIT_FEATURES, FIT_SUMMARY = 7, 5
_RIDGE = 0.05
_LIMIT = 6.0


def normalise(x: Tensor, history: slice) -> tuple[Tensor, Tensor, Tensor]:
    """Centre and scale standardised feeds [B, K, T] on `history`. Returns them, their validity and a summary."""
    valid = 1 - x.isnan().float()
    x = x.nan_to_num(0.0)
    count = valid[..., history].sum(-1, keepdim=True).clamp(min=1)
    level = x[..., history].sum(-1, keepdim=True) / count
    x = (x - level) * valid
    spread = x[..., history].abs().sum(-1, keepdim=True) / count
    x = (x / (0.5 * spread + 0.4)).clamp(-_LIMIT, _LIMIT)  # half the window's scale, half the training rows'
    rough = (x[..., 2:] + x[..., :-2] - 2 * x[..., 1:-1]).abs().sum(-1, keepdim=True) / x.shape[-1]  # shows noise
    alive = [valid[..., part].mean(-1, keepdim=True) for part in (history, slice(history.stop, None))]
    summary = [level.asinh(), (10 * spread).log1p(), (20 * rough).log1p(), *alive]
    return x, valid, torch.cat(summary, -1).flatten(1)


def feed_filters(seasonal: Tensor) -> Tensor:
    """Weights [6 * H, L + H]: each horizon value, less its seasonal counterparts, smoothed, and less the last one."""
    _, h, input_size = seasonal.shape
    distance = torch.arange(input_size + h) - torch.arange(input_size, input_size + h)[:, None]
    now, near = (distance == 0).float(), (distance.abs() <= 3).float()
    last = (torch.arange(input_size + h) == input_size - 1).float()
    changes = now - F.pad(seasonal[[Seasonal.LAST, Seasonal.EVERY_SEVENTH, Seasonal.ALL]], (0, h))
    return torch.cat([now, *changes, near / near.sum(1, keepdim=True), now - last])


def _changes(x: Tensor, lag: int, valid: Tensor | None = None) -> Tensor:
    change = x[..., lag:] - x[..., :-lag]
    return F.pad(change if valid is None else change * valid[..., lag:] * valid[..., :-lag], (lag, 0))


def regress(x: Tensor, y: Tensor, delays: int) -> tuple[Tensor, Tensor]:
    """Ridge-regress y [..., L] on x [..., K, T], supposing x to be late by each of 0 to `delays` - 1 rows.

    Returns the weights [..., K, delays] and the share of y that they explain, [..., delays].
    """
    steps, size = y.shape[-1], next_fast_len(max(x.shape[-1], y.shape[-1] + delays), real=True)
    spectrum = torch.fft.rfft(x.float(), size) * torch.fft.rfft(y.float(), size).conj()[..., None, :]
    moment = torch.fft.irfft(spectrum, size)[..., :delays] / steps
    gram = (x @ x.mT).float() / x.shape[-1] + _RIDGE * torch.eye(x.shape[-2], device=x.device)
    weights = torch.linalg.inv_ex(gram).inverse @ moment
    return weights, (weights * moment).sum(-2) / (y.square().mean(-1, keepdim=True) + 0.01)


def local_fits(
    x: Tensor, valid: Tensor, y: Tensor, seasonal: Tensor, season: int, max_delay: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Regress each window's target on its own feeds, as they came and moved back by their likeliest delay.

    A noisy or late feed explains the lookback less well, so the network learns to trust it less over the horizon.

    Returns:
        The fits over the horizon [B, FIT_FEATURES, H], the realigned feeds [B, 2 K, H], and [B, FIT_SUMMARY].
    """
    _, h, steps = seasonal.shape
    if not x.shape[1]:
        return y.new_zeros(len(y), FIT_FEATURES, h), y.new_zeros(len(y), 0, h), y.new_zeros(len(y), FIT_SUMMARY)
    x = x * valid[..., steps:].amax(-1, keepdim=True)  # a feed with no horizon cannot carry the fit forward
    lag = season if 2 * season <= steps else 1
    views = torch.stack([x, _changes(x, lag, valid), 2 * _changes(x, 1, valid)], 1)  # [B, view, K, T]
    targets = torch.stack([y - y.mean(1, keepdim=True), _changes(y, lag), 2 * _changes(y, 1)], 1)
    weights, explained = regress(views, targets, min(max_delay, steps // 2) + 1)
    best, delay = explained.sum(1).max(1, keepdim=True)

    rows = torch.arange(steps + h, device=x.device) + delay
    known = (rows[:, None, steps:] < steps + h) * (best[..., None] > 0)
    views, weights = views[:, :2], weights[:, :2]
    moved = views.gather(3, rows.clamp(max=steps + h - 1)[:, None, None].expand_as(views))
    moved = moved[..., steps:] - F.pad(F.linear(moved[:, :1, :, :steps], seasonal[Seasonal.ALL]), (0, 0, 0, 0, 0, 1))
    moved = moved * known[:, None]
    realigned = (weights.gather(3, delay[:, None, None].expand(*weights.shape[:3], 1)) * moved).sum(2)

    fit = (weights[..., :1] * views).sum(2)  # [B, view, T]
    earlier = F.linear(fit[:, 0, :steps], seasonal[[Seasonal.LAST, Seasonal.ALL]].flatten(0, 1)).view(-1, 2, h)
    fits = torch.cat([fit[..., steps:], fit[:, :1, steps:] - earlier, realigned, known], 1)
    gain = best - explained[..., 0].sum(1, keepdim=True)
    return fits, moved.flatten(1, 2), torch.cat([explained[..., 0], 2 * delay / max(max_delay, 1), 3 * gain], 1)
