"""Tell broken stretches of a feed from its habits. `SteadyEx` masks what this finds, and `FeedGuard` repairs it."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

_USUAL = 0.998  # share of training rows that count as habit; the rest may be faults themselves
_TINY = 0.1  # of the smallest value, or the smallest peak over a horizon, in training
_STRETCH = 3  # this many absurd values make a unit change
_SERIES_PER_PASS = 64


class Problem(IntEnum):
    """What is wrong with one value."""

    NONE = 0
    MISSING = 1
    SPIKE = 2
    UNIT_CHANGE = 3
    ZERO_FILL = 4
    FROZEN = 5
    REPEATED = 6
    LEVEL_JUMP = 7


class Habits(NamedTuple):
    """What is normal for each feed. Every field is [series, K]; an infinite limit means that anything goes."""

    flat: Tensor  # limit on ties in a row, at any value but zero
    zero: Tensor  # the same, at zero
    repeat: Tensor  # limit on moving values in a row that equal those one lag earlier
    floor: Tensor  # smallest plausible value as a share of the usual level, if the feed keeps well above zero
    peak: Tensor  # smallest plausible peak over one horizon, as a share of the usual level
    span: Tensor  # the training range, in standard deviations
    jump: Tensor  # limit on the change from one step to the next, in standard deviations
    cap: Tensor  # a largest value at which the feed has rested, as humidity does at 100%


def _run_sizes(linked: Tensor, counted: Tensor) -> Tensor:
    """For each step, the `counted` steps in its run. A run is one step and the `linked` steps that follow it."""
    runs = (~linked).cumsum(-1)
    totals = torch.zeros(*runs.shape[:-1], runs.shape[-1] + 1, device=runs.device)
    return totals.scatter_add_(-1, runs, counted.float()).gather(-1, runs)


def _long_runs(linked: Tensor, counted: Tensor, limit: Tensor) -> Tensor:
    """Where `_run_sizes` reaches `limit`. It skips the many rows that are too healthy to."""
    found = torch.zeros_like(linked)
    rows = counted.sum(-1, dtype=torch.int32) >= limit
    if rows.any():
        found[rows] = _run_sizes(linked[rows], counted[rows]) >= limit.expand(rows.shape)[rows][:, None]
    return found


def _equal_to_earlier(x: Tensor, lag: int) -> Tensor:
    same = torch.zeros_like(x, dtype=torch.bool)
    same[..., lag:] = x[..., lag:] == x[..., :-lag]
    return same


def _learn(x: Tensor, lags: Sequence[int], h: int) -> Tensor:
    known, tie, is_zero = ~x.isnan(), _equal_to_earlier(x, 1), x == 0
    runs = _run_sizes(tie, tie)

    def usual(sizes: Tensor, share: float = _USUAL) -> Tensor:
        return sizes.masked_fill(~known, math.nan).nanquantile(share, -1, interpolation="higher").nan_to_num(0.0)

    # Prices and flags move in steps, and dry spells vary in length: neither is suspect for standing still.
    stepwise = (tie & ~is_zero).sum(-1) >= 0.3 * (known & ~is_zero).sum(-1)
    zero = usual(runs * is_zero)
    typical_zero = runs.masked_fill(~is_zero, math.nan).nanmedian(-1).values
    rests = (is_zero.sum(-1) > 0.05 * known.sum(-1)) & (stepwise | (zero >= 2 * typical_zero))
    copies = [_equal_to_earlier(x, lag) for lag in lags]
    repeat = torch.stack([usual(_run_sizes(same, same & ~tie), 0.98) for same in copies]).amax(0)
    limits = (1.25 * torch.stack([usual(runs * ~is_zero), zero, repeat]) + 4).floor()
    limits.masked_fill_(torch.stack([stepwise, rests, stepwise | (repeat > 2 * max(lags))]), math.inf)

    level, mean = x.abs().nanmean(-1), x.nanmean(-1, keepdim=True)
    low, high = x.nan_to_num(math.inf).amin(-1), x.nan_to_num(-math.inf).amax(-1)
    peak = x.abs().nan_to_num(math.inf).unfold(-1, min(h, x.shape[-1]), max(h // 4, 1)).amax(-1).amin(-1)
    floor = torch.where(low > 0.25 * level, _TINY * low / level, 0.0)
    peak = torch.where(peak.isfinite() & ~stepwise & (low >= 0) & (h >= 6), _TINY * peak / level, 0.0)
    sd = (x - mean).square().nanmean(-1).sqrt()
    jump = 2 * usual((x - x.roll(1, -1)).abs()) / sd
    jump = torch.where(stepwise | rests | ~(jump > 0), math.inf, jump)
    cap = torch.where((tie & (x == high[..., None])).sum(-1) >= 3, high, math.inf)
    return torch.cat(
        [limits, torch.stack([floor, peak, (high - low) / sd]).nan_to_num(0.0, 0.0, 0.0), torch.stack([jump, cap])]
    )


def learn_habits(series: Sequence[Tensor], lags: Sequence[int], h: int) -> Habits:
    """Each series' habits, from its training rows [T, K]. `lags` are the distances at which to look for copies."""
    if not series[0].shape[1]:
        return Habits(*torch.zeros(len(Habits._fields), len(series), 0))
    groups = (list(series[at : at + _SERIES_PER_PASS]) for at in range(0, len(series), _SERIES_PER_PASS))
    return Habits(*torch.cat([_learn(pad_sequence(g, True, math.nan).mT.contiguous(), lags, h) for g in groups], 1))


def find_stuck(x: Tensor, habits: Habits, lags: Sequence[int]) -> Tensor:
    """The `Problem` of each value in `x` [B, K, T] that is absent, or stands still or repeats beyond habit."""
    tie, is_zero = _equal_to_earlier(x, 1), x == 0
    problems = torch.zeros_like(x, dtype=torch.uint8)
    for lag in lags:
        same = _equal_to_earlier(x, lag)
        problems.masked_fill_(same & _long_runs(same, same & ~tie, habits.repeat), Problem.REPEATED)
    frozen = _long_runs(tie, tie & ~is_zero & (x != habits.cap[..., None]), habits.flat)
    frozen[..., 1:] &= tie[..., 1:]  # the value that it froze at was still a real one
    problems.masked_fill_(frozen, Problem.FROZEN)
    problems.masked_fill_(_long_runs(tie, tie & is_zero, habits.zero), Problem.ZERO_FILL)
    return problems.masked_fill_(~x.isfinite(), Problem.MISSING)


def find_absurd(x: Tensor, habits: Habits, level: Tensor, low: Tensor, high: Tensor, h: int) -> Tensor:
    """The `Problem` of each value in `x` [B, K, T] that lies outside `low` and `high`, or far below `level` [B, K]."""
    low = torch.where(habits.floor > 0, torch.maximum(low, habits.floor * level), low)
    outside = (x < low[..., None]) | (x > high[..., None])
    tiny = x.abs() < (habits.peak * level)[..., None]
    outside |= tiny & _long_runs(tiny, tiny, torch.tensor(h, device=x.device))
    problems = torch.zeros_like(x, dtype=torch.uint8)
    rows = outside.any(-1)
    if not rows.any():
        return problems
    # A feed in the wrong unit can pass through the plausible range, at dawn or in a lull.
    found, spread = outside[rows], []
    for part in found.split([x.shape[-1] - h, h], -1):
        total = F.pad(part.cumsum(-1), (1, 0))
        steps = torch.arange(part.shape[-1], device=x.device)
        spread.append(total[:, (steps + h).clamp(max=part.shape[-1])] - total[:, (steps - h + 1).clamp(min=0)])
    values = x[rows]
    codes = torch.where(torch.cat(spread, -1) >= _STRETCH, Problem.UNIT_CHANGE, found * Problem.SPIKE)
    problems[rows] = codes.masked_fill(found & (values == 0), Problem.ZERO_FILL).masked_fill(values.isnan(), 0).byte()
    return problems


def find_jumps(x: Tensor, habits: Habits, sd: Tensor, h: int) -> Tensor:
    """The `Problem` of each value in `x` [B, K, T] whose horizon starts with a leap, and stays at the new level.

    That is how a partial total or a swapped column arrives. `sd` [B, K] is each feed's standard deviation.
    """
    problems = torch.zeros_like(x, dtype=torch.uint8)
    leap = x[..., -h] - x[..., -h - 1]
    rows = leap.abs() > habits.jump * sd
    if rows.any():
        stays = (x[rows][:, -h:].nanmedian(-1).values - x[rows][:, -2 * h : -h].nanmedian(-1).values) / leap[rows] > 0.5
        problems[..., -h:][rows] = (stays * Problem.LEVEL_JUMP).byte()[:, None]
    return problems
