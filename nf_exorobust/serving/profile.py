"""What each series' feeds normally look like, and what in a window does not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from nf_exorobust.faults.detect import Habits, find_absurd, find_jumps, find_stuck, learn_habits
from nf_exorobust.training.statistics import moments

SENTINELS = torch.tensor([sign * (10.0**digits - 1) for digits in range(3, 8) for sign in (1, -1)])
MARGIN = 3.0  # a value is plausible up to this many times further from the mean again than any seen


@dataclass(frozen=True)
class Profile:
    """One row per series. K counts the feeds.

    Attributes:
        target: Mean and standard deviation of the target, [N, 2].
        neutral: Each feed's training mean, or a categorical's commonest code, [N, K].
        level: Mean absolute value, [N, K].
        seen: Smallest and largest value, [N, 2, K].
        plausible: Bounds beyond which a value is absurd, [N, 2, K].
        habits: The fields of `Habits`, [N, field, K].
        typical: The usual value at each phase of the longest season, [N, K, period].
    """

    target: Tensor
    neutral: Tensor
    level: Tensor
    seen: Tensor
    plausible: Tensor
    habits: Tensor
    typical: Tensor

    def tensors(self) -> dict[str, Tensor]:
        """The fields by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, rows: Tensor) -> "Profile":
        """The profile of some series."""
        return Profile(**{name: value[rows] for name, value in self.tensors().items()})

    def followed_by(self, other: "Profile") -> "Profile":
        """These series, then those of `other`."""
        return Profile(**{name: torch.cat([value, getattr(other, name)]) for name, value in self.tensors().items()})

    def check(self, x: Tensor, lags: Sequence[int], h: int) -> Tensor:
        """The `Problem` of each value in the windows [N, K, T], one for each series here."""
        habits = Habits(*self.habits.unbind(1))
        stuck = find_stuck(x, habits, lags)
        x = x.masked_fill(stuck > 0, math.nan)
        unseen = (x < self.seen[:, 0, :, None]) | (x > self.seen[:, 1, :, None])
        if unseen.any():
            x[unseen] = x[unseen].masked_fill(torch.isin(x[unseen], SENTINELS), math.inf)
        absurd = find_absurd(x, habits, self.level, self.plausible[:, 0], self.plausible[:, 1], h)
        sd = (self.seen[:, 1] - self.seen[:, 0]) / habits.span
        jumps = find_jumps(x.masked_fill(absurd > 0, math.nan), habits, sd, h)
        return torch.where(stuck + absurd > 0, stuck + absurd, jumps)


def _typical(x: Tensor, first_phase: int, period: int, categorical: Tensor) -> Tensor:
    cycles = torch.nn.functional.pad(x.T, (first_phase, -(first_phase + len(x)) % period), value=math.nan)
    cycles = cycles.unflatten(1, (-1, period))
    return (
        torch.where(categorical[:, None], cycles.nanmedian(1).values, cycles.nanmean(1))
        if categorical.any()
        else cycles.nanmean(1)
    )


def learn_profile(
    series: Sequence[Tensor], first_phases: Sequence[int], period: int, categorical: Tensor, lags: Sequence[int], h: int
) -> Profile:
    """Learn from each series' rows [T, 1 + K]: the target, then the feeds. NaN is no value."""
    feeds = [rows[:, 1:] for rows in series]
    mean, sd = torch.stack([torch.stack(moments(rows.double())) for rows in series], 1).float().nan_to_num(0.0)
    neutral, level = mean[:, 1:].clone(), torch.stack([x.abs().nanmean(0) for x in feeds]).nan_to_num(0.0)
    low = torch.stack([x.nan_to_num(math.inf).amin(0) for x in feeds])
    high = torch.stack([x.nan_to_num(-math.inf).amax(0) for x in feeds])
    floor = low - MARGIN * (neutral - low)
    floor = torch.where(low >= 0, torch.maximum(floor, -sd[:, 1:]), floor)
    plausible = torch.stack([floor, high + MARGIN * (high - neutral)], 1)
    # A feed that has never moved, such as a promotion yet to run, gives no range of its own.
    widest = 100 * torch.maximum(low.abs(), high.abs()).nan_to_num(0.0, 0.0).amax(0).clamp(min=1)
    plausible = torch.where((high > low)[:, None] & ~categorical, plausible, torch.stack([-widest, widest]))

    habits = torch.stack(learn_habits(feeds, lags, h), 1)
    habits[:, :3] = torch.maximum(habits[:, :3], habits[:, :3].median(0).values)  # short series show few habits
    habits[:, :3, categorical], habits[:, 3:, categorical] = math.inf, 0.0
    habits[:, -2:, categorical] = math.inf
    for k in categorical.nonzero()[:, 0]:
        neutral[:, k] = torch.stack([x[:, k].nan_to_num(0.0).mode().values for x in feeds])
    typical = torch.stack(
        [_typical(x, phase, period, categorical) for x, phase in zip(feeds, first_phases, strict=True)]
    )
    typical = torch.where(typical.isnan(), neutral[..., None], typical)
    return Profile(
        torch.stack([mean[:, 0], sd[:, 0]], 1), neutral, level, torch.stack([low, high], 1), plausible, habits, typical
    )
