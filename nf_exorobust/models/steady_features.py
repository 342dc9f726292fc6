"""What SteadyEx reads from its feeds. Nothing here is learned, and a dead feed gives exact zeros."""

import torch
from torch import Tensor
from torch.nn import functional as F

STEP_FEATURES, SUMMARY_FEATURES, FIT_FEATURES = 7, 5, 4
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
    changes = now - F.pad(seasonal[[0, 2, 4]], (0, h))
    return torch.cat([now, *changes, near / near.sum(1, keepdim=True), now - last])


def regress(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge-regress y [B, n] on the first n steps of x [B, K, T]: the fit over all T, and the share explained.

    A noisy or late feed explains the lookback less well, so it is trusted less over the horizon.
    """
    past = x[..., : y.shape[1]]
    gram = past @ past.mT / y.shape[1] + _RIDGE * torch.eye(x.shape[1], device=x.device)
    moment = past @ y[..., None] / y.shape[1]
    weights = torch.linalg.solve_ex(gram.float(), moment.float()).result
    return (weights * x).sum(1), (weights * moment).sum(1) / (y.square().mean(1, keepdim=True) + 0.01)


def local_fits(x: Tensor, valid: Tensor, y: Tensor, seasonal: Tensor, season: int) -> tuple[Tensor, Tensor]:
    """Regress each window's target on its feeds, in levels and in seasonal changes: [B, 4, H] and [B, 2]."""
    _, h, input_size = seasonal.shape
    x = x * valid[..., input_size:].amax(-1, keepdim=True)  # a feed with no horizon cannot carry the fit forward
    level, level_share = regress(x, y - y.mean(1, keepdim=True))
    lag = season if 2 * season <= input_size else 1
    changes = (x[..., lag:] - x[..., :-lag]) * valid[..., lag:] * valid[..., :-lag]
    change, change_share = regress(changes, y[:, lag:] - y[:, :-lag])
    earlier = F.linear(level[:, :input_size], seasonal[[0, 4]].flatten(0, 1)).view(-1, 2, h)
    fits = torch.cat([level[:, None, -h:], change[:, None, -h:], level[:, None, -h:] - earlier], 1)
    return fits, torch.cat([level_share, change_share], 1)
