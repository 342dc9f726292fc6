"""Flags under which the target is always zero, such as a shop's "closed"."""

import math

import torch
from torch import Tensor, nn

NEARLY_ALWAYS = 0.99
CHANCE = 1e-3  # the accepted odds that the zeros fell on the flagged rows by accident
FEWEST_ROWS = 3


class Shutdowns(nn.Module):
    """Rows that such a flag marks are forecast as zero, and say nothing about the level of the others.

    A network would need many closed days to learn that, and some series have only a few.
    """

    closed_at: Tensor  # for each feed, the value that means closed, or NaN, [K]

    def __init__(self, feeds: int) -> None:
        super().__init__()
        self.register_buffer("closed_at", torch.full((feeds,), math.nan))

    def learn(self, y: Tensor, feeds: Tensor) -> None:
        """From all the training rows, [R] and [R, K]. NaN is no value."""
        self.closed_at.fill_(math.nan)
        for feed, values in enumerate(feeds.T):
            real = y.isfinite() & values.isfinite()
            values, is_zero = values[real], y[real] == 0
            if not is_zero.any() or ((values != values.min()) & (values != values.max())).any():
                continue
            for value in (values.min(), values.max()):
                if _means_closed(is_zero[values == value], is_zero[values != value]):
                    self.closed_at[feed] = value

    def forward(self, feeds: Tensor, is_nonzero: Tensor) -> Tensor:
        """Which rows of the raw feeds [K, B, T] are closed, [B, T].

        A flag is not believed in a window whose history contradicts it, where `is_nonzero` [B, L] is true.
        """
        flags = self.closed_at.isfinite()
        closed = feeds[flags] == self.closed_at[flags, None, None]
        contradicted = (closed[..., : is_nonzero.shape[1]] & is_nonzero).any(-1, keepdim=True)
        return (closed & ~contradicted).any(0)


def _means_closed(zero_when_flagged: Tensor, zero_otherwise: Tensor) -> bool:
    if len(zero_when_flagged) < FEWEST_ROWS or not len(zero_otherwise):
        return False
    by_chance = zero_otherwise.double().mean() ** len(zero_when_flagged)
    return bool(zero_when_flagged.double().mean() >= NEARLY_ALWAYS and by_chance < CHANCE)
