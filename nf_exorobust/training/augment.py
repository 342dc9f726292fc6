"""Fault training: a share of each batch gets the evaluator's faults."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from nf_exorobust.faults import Context, Fault, Frozen, Gaussian, Misalign, Outage, Stale, inject

# Zero fills, unit changes, spikes, partial totals, drift and swaps are left out, so that audits can measure
# faults which a model has never seen.
MENU: tuple[tuple[Fault, int], ...] = (  # fault, weight
    (Gaussian(0.5), 1),
    (Gaussian(1.0), 3),
    (Gaussian(1.5), 1),
    (Misalign(min_steps=1), 5),
    (Outage(), 4),
    (Outage(part="horizon"), 1),
    (Outage(part="history"), 1),
    (Stale(), 1),
    (Frozen(), 1),
)
_ALL_FEEDS_AT_ONCE, _EACH_FEED_OTHERWISE = 0.6, 0.5  # chances


def menu_reach(menu: Sequence[tuple[Fault, int]], h: int, input_size: int) -> int:
    """Rows before the history that the menu's faults read."""
    return max(fault.reach(h) - (input_size if fault.part == "horizon" else 0) for fault, _ in menu)


def augment(
    x: Tensor, share: float, menu: Sequence[tuple[Fault, int]], rng: torch.Generator, context: Context
) -> Tensor:
    """Give about `share` of the windows [B, T, K] one fault each, in all their feeds or in a random half."""
    weights = torch.tensor([float(weight) for _, weight in menu])
    odds = torch.cat([share * weights / weights.sum(), torch.tensor([1.0 - share])])
    drawn = torch.multinomial(odds, len(x), replacement=True, generator=rng).to(x.device)
    damaged = x.clone()
    for number, (fault, _) in enumerate(menu):
        rows = (drawn == number).nonzero()[:, 0]
        if len(rows):
            damaged[rows] = inject(fault, x[rows], rng, replace(context, mean=context.mean[rows], sd=context.sd[rows]))
    everything = torch.rand(len(x), 1, 1, generator=rng) < _ALL_FEEDS_AT_ONCE
    hit = everything | (torch.rand(len(x), 1, x.shape[2], generator=rng) < _EACH_FEED_OTHERWISE)
    return torch.where(hit.to(x.device), damaged, x)
