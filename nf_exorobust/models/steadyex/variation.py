"""Random changes to training windows, so that a network learns to read each window and not to remember it."""

import math

import torch
from torch import Tensor

# At full strength:
LEVEL_SHIFT = 1.0  # standard deviations
LOG_STRETCH = 0.5
WANDERING_SHARE = 0.5  # of windows that get a random walk
FEED_LOSS = 0.2  # the chance that a window loses a feed

FEW_ROWS, MANY_ROWS = 2000, 30_000
LEAST_STRENGTH = 0.15
LIGHTEST_MEMBER = 0.4  # of the strength that the last member gets


def strength_for(training_rows: int) -> float:
    """From 1 for few rows down to `LEAST_STRENGTH` for many."""
    scarcity = math.log(MANY_ROWS / training_rows) / math.log(MANY_ROWS / FEW_ROWS)
    return min(max(scarcity, LEAST_STRENGTH), 1.0)


def strengths_by_member(strength: float, windows: int, members: int) -> Tensor:
    """[W, 1]. The members take equal runs of the windows. They vary by different amounts, so that they err apart."""
    by_member = torch.linspace(1, LIGHTEST_MEMBER, members).flip(0)
    runs = torch.ones(windows).tensor_split(members)
    return strength * torch.cat([run * factor for run, factor in zip(runs, by_member, strict=True)])[:, None]


def vary_target(y: Tensor, mean: Tensor, sd: Tensor, h: int, strength: Tensor, rng: torch.Generator) -> Tensor:
    """Shift and stretch the targets [W, L + H] about their series' `mean`, and let some wander. NaN stays NaN."""

    def normal(columns: int = 1) -> Tensor:
        return torch.randn(len(y), columns, generator=rng).to(y)

    def uniform() -> Tensor:
        return torch.rand(len(y), 1, generator=rng).to(y)

    size = strength.sqrt() * (uniform() < strength.sqrt())
    varied = mean + (y - mean) * torch.exp(LOG_STRETCH * size * normal()) + LEVEL_SHIFT * size * sd * normal()
    varied = torch.where(size > 0, varied, y)  # rounding must not disturb the others' zeros

    walk = normal(y.shape[1]).cumsum(1)
    walk = walk - walk[:, -h - 1, None]
    usual_step = varied[:, :-h].diff().abs().nanmean(1, keepdim=True).nan_to_num(0.0)
    wanders = uniform() < WANDERING_SHARE * strength
    return varied + wanders * uniform() * usual_step * walk


def lose_feeds(feeds: Tensor, strength: Tensor, rng: torch.Generator) -> Tensor:
    """The feeds [W, T, K], with some lost throughout their window."""
    draws = torch.rand(len(feeds), feeds.shape[2], generator=rng).to(feeds)
    return feeds.masked_fill((draws < FEED_LOSS * strength)[:, None], math.nan)
