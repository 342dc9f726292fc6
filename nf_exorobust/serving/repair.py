"""Check windows and repair them. Serving, calibration and audits all go through here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nf_exorobust.faults.detect import Problem
from nf_exorobust.serving.fallbacks import SHORT_HOLE, Filler, Loss, bridge
from nf_exorobust.serving.profile import Profile

Policy = Mapping[str, Mapping[str, str]]  # feed -> "horizon", "history" or "both" -> fallback


class Repair(NamedTuple):
    """Repaired windows, and what was wrong with them."""

    x: Tensor  # [B, K, T]
    problems: Tensor  # [B, K, L + H], of `Problem`
    losses: Tensor  # [B, K], of `Loss`


@dataclass(frozen=True)
class Layout:
    """The shape of a guard's windows: `reach` earlier rows, `input_size` of history, `h` of horizon."""

    h: int
    input_size: int
    cycles: list[int]
    feeds: list[str]
    history_only: list[str]
    categorical: list[str]

    @property
    def reach(self) -> int:
        """Rows before the history that fallbacks copy from."""
        return max([self.h, *self.cycles])

    @property
    def period(self) -> int:
        """The longest season."""
        return max([1, *self.cycles])

    @property
    def lags(self) -> list[int]:
        """Distances at which a stale feed would copy itself."""
        return sorted({self.h, *self.cycles})

    def mask(self, names: list[str]) -> Tensor:
        """Which feeds are among `names`."""
        return torch.tensor([name in names for name in self.feeds], dtype=torch.bool)


def repair(
    x: Tensor, absent: Tensor, phase: Tensor, profile: Profile, layout: Layout, policy: Policy, check: bool = True
) -> Repair:
    """Find the broken values in windows and stand in for them.

    Args:
        x: Raw feeds, [B, K, T].
        absent: Rows from before the series began, [B, T].
        phase: Where each window's first horizon row falls in the longest season, [B].
        profile: One row per window.
        layout: The shape of the windows.
        policy: The fallbacks.
        check: False takes only NaN as broken.
    """
    h, read = layout.h, layout.input_size + layout.h
    unused = absent[:, None].repeat(1, x.shape[1], 1)
    unused[:, layout.mask(layout.history_only), -h:] = True
    x = x.masked_fill(unused, math.nan)
    problems = (~x.isfinite()).byte()
    if check:
        problems[..., -read - layout.reach :] = profile.check(x[..., -read - layout.reach :], layout.lags, h)
        copied = problems[..., -read:] == Problem.REPEATED
        # One stale delivery that is now history is as good as any stand-in, and should not raise alarms for a week.
        harmless = (copied.sum(-1) <= h + SHORT_HOLE) & ~copied[..., -h:].any(-1) & ~layout.mask(layout.history_only)
        problems[..., -read:].masked_fill_(copied & harmless[..., None], 0)
    problems.masked_fill_(unused, 0)
    losses = torch.zeros(x.shape[:2], dtype=torch.long)
    for k in problems.any(2).any(0).nonzero()[:, 0].tolist():
        name, rows = layout.feeds[k], problems[:, k].any(1).nonzero()[:, 0]
        skip = unused[rows, k]
        values = bridge(x[rows, k].masked_fill(problems[rows, k] > 0, math.nan), name in layout.categorical)
        lost = values.isnan() & ~skip
        history_lost = lost[:, -read:-h].sum(1) > 0.5 * (~skip[:, -read:-h]).sum(1)
        losses[rows, k] = lost[:, -h:].any(1) * Loss.HORIZON + history_lost * Loss.HISTORY
        steps = (phase[rows, None] + torch.arange(h - x.shape[2], h)) % layout.period
        typical = profile.typical[rows, k].gather(1, steps)
        for loss in map(Loss, losses[rows, k].unique().tolist()):
            group = losses[rows, k] == loss
            fill = Filler(layout.cycles, h, profile.neutral[rows[group], k, None], typical[group])
            x[rows[group], k] = fill(values[group], policy[name][loss.name.lower()] if loss else "last_week")
    return Repair(x.masked_fill(unused, 0.0), problems[..., -read:], losses)
