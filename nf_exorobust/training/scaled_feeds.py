"""What keeps feeds in range under the library's window scalers. Tensors are [window, row, feed, series].

This runs at every training step, so it keeps to slices, sums and products: indexing and maxima are far slower on a CPU.
"""

import torch
from torch import Tensor

SCALED_LIMIT = 10.0


def quickest_index(at: list[int]) -> slice | list[int]:
    """The columns `at`, as a slice if they follow each other."""
    if at and at == list(range(at[0], at[-1] + 1)):
        return slice(at[0], at[-1] + 1)
    return at


def with_flat_feeds_rescaled(scaled: Tensor, raw: Tensor, seen: Tensor, training_sd: Tensor, neutral: float) -> Tensor:
    """A flat lookback has no scale of its own, so such a feed is scaled by its training deviation.

    Args:
        scaled: What the window scaler made of `raw`.
        raw: The feeds, without holes.
        seen: 1 for each available row of the lookback, and 0 for the others.
        training_sd: Each feed's deviation over the training rows.
        neutral: What the flat value becomes.
    """
    lookback = raw[:, : seen.shape[1]]
    any_seen, first_seen = seen.max(1, keepdim=True)
    level = lookback.take_along_dim(first_seen, dim=1)
    movement = ((lookback - level).abs_() * seen).sum(1, keepdim=True)
    is_flat = (movement == 0) & (any_seen > 0)
    if not is_flat.any():
        return scaled
    return torch.where(is_flat, neutral + (raw - level) / training_sd, scaled)


def within_limit(scaled: Tensor, padded: Tensor) -> Tensor:
    """A nearly flat lookback magnifies the horizon without limit. Padding alone is left as the library has it."""
    cut = scaled.clamp(-SCALED_LIMIT, SCALED_LIMIT)
    if torch.equal(cut, scaled):
        return scaled
    excess = (scaled - cut).abs().masked_fill(padded, 0.0).sum(1, keepdim=True)
    return torch.where(excess > 0, cut, scaled)
