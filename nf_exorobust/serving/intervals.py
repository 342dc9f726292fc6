"""Split-conformal intervals, calibrated for each outage pattern."""

import numpy as np
import torch
from torch import Tensor

from nf_exorobust.serving.fallbacks import Loss

GRID = np.linspace(0, 1, 401)


def volatility(y: Tensor, sd: Tensor) -> Tensor:
    """The yardstick for one window's errors, from its target history [..., L] and the series' deviation [...]."""
    spread = (y - y.nanmean(-1, keepdim=True)).abs().nanmean(-1).nan_to_num(0.0) + 0.25 * sd
    return torch.where(spread > 0, spread, 1.0)


def error_table(errors: np.ndarray) -> Tensor:
    """Summarise absolute errors over volatility [n, H]: a factor for each step, then quantiles of what is left."""
    errors = np.minimum(errors, 1e12)
    steps = np.nan_to_num(np.nanmedian(errors, 0)) + 0.1 * np.nanmean(errors) + 1e-12
    return torch.tensor(np.concatenate([steps, np.nanquantile(errors / steps, GRID, method="higher")])).float()


def half_widths(tables: Tensor, losses: Tensor, level: float) -> Tensor:
    """Half-widths [B, H] in units of volatility.

    Args:
        tables: `error_table`s, [K + 1, Loss, H + grid]: each feed lost alone, then all together.
        losses: Each window's `Loss` by feed, [B, K].
        level: Coverage in percent.
    """
    h = tables.shape[2] - len(GRID)
    widths = tables[..., :h] * tables[..., h + int(np.searchsorted(GRID, level / 100 - 1e-9)), None]
    healthy = widths[-1, Loss.NONE]
    if not losses.any():
        return healthy.expand(len(losses), h)
    widths = torch.maximum(widths, healthy)
    alone, together = widths[torch.arange(losses.shape[1]), losses], widths[-1, losses.amax(1)]
    # Several lost feeds add their variances, up to that of losing them all.
    added = (healthy.square() + (alone.square() - healthy.square()).sum(1)).sqrt()
    some = torch.maximum(torch.minimum(added, together), alone.amax(1))
    return torch.where((losses > 0).all(1, keepdim=True), together, some)
