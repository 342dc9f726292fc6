"""What SteadyEx reads from the target's history: simple forecasts for the network to weigh. Nothing here is learned.

B counts windows, C the rows of context and H the horizon. Channels come first.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

CYCLES_AVERAGED = ((1, 3, 7), (1, 3, 8))  # for the short season and for the long one
CYCLES_READ = 8
PROFILES = sum(map(len, CYCLES_AVERAGED))
LEVELS = 3  # the last row, the last few, and the last season
SLOPE_MEMORIES = (1.0, 4.0, 16.0)  # rows
MEDIANS = 2
SPAN_WITHOUT_A_SEASON = 8  # rows
SEASONS_IN_MEDIAN = 4
STEEPEST_TREND = 3.0  # window scales
TINY = 1e-3


@dataclass(frozen=True)
class Rhythm:
    """The rows of a window, and of its seasons. With no long season, `long` equals `short`."""

    input_size: int
    context: int
    h: int
    short: int
    long: int

    @cached_property
    def span(self) -> int:
        """The last rows, over which the present is compared with earlier seasons."""
        if SPAN_WITHOUT_A_SEASON // 2 <= self.short <= self.context // SEASONS_IN_MEDIAN:
            return self.short
        return max(1, min(SPAN_WITHOUT_A_SEASON, self.context // 2))


class Profiles(NamedTuple):
    """Means over earlier cycles of a season, one for each entry of `CYCLES_AVERAGED`."""

    ahead: Tensor  # for each step of the horizon, [profile, B, H]
    exists: Tensor  # 0 where no cycle has a value, [profile, B, H]
    anomaly: Tensor  # how far the last rows lie above the profile, [profile, B, LEVELS]


class History(NamedTuple):
    """The simple forecasts of some windows, on their compressed scale."""

    seasonal: Tensor  # each profile as it is, and moved by its anomaly, [2 * PROFILES, B, H]
    flat: Tensor  # the last levels and two medians, [LEVELS + MEDIANS, B, H]
    trends: Tensor  # changes from the last row, [len(SLOPE_MEMORIES), B, H]
    profiles: Profiles
    levels: Tensor  # [B, LEVELS]


def fading(rows: int, memory: float, like: Tensor) -> Tensor:
    """Weights for `rows` rows that fall by e for every `memory` rows of age. The last row has 1."""
    age = torch.arange(rows - 1, -1, -1, device=like.device, dtype=like.dtype)
    return torch.exp(-age / memory)


def last_levels(values: Tensor, known: Tensor, span: int) -> Tensor:
    """Means of the known values [..., T] over the last row, the last few and the last `span`: [..., LEVELS]."""
    memories = (TINY, max(1.5, span / 6), math.inf)
    weights = torch.stack([fading(span, memory, values) for memory in memories], dim=1)
    values, known = values[..., -span:], known[..., -span:]
    return ((values * known) @ weights) / (known @ weights).clamp(min=TINY)


@lru_cache(maxsize=64)
def _cycle_rows(rows: int, span: int, h: int, season: int, device: torch.device) -> Tensor:
    """The counterparts of the last `span` rows and of the horizon in earlier cycles, [cycle, span + H].

    Those before the first of the `rows` are negative.
    """
    with torch.inference_mode(False):
        step = torch.arange(-span, h, device=device)
        nearest = rows + torch.where(step < 0, step, step % season) - season
        cycles = min(math.ceil(rows / season), CYCLES_READ)
        return nearest - season * torch.arange(cycles, device=device)[:, None]


def _earlier_cycles(values: Tensor, known: Tensor, season: int, rhythm: Rhythm) -> tuple[Tensor, Tensor]:
    """Those counterparts' values, and whether each is known: [B, cycle, span + H]."""
    rows = _cycle_rows(values.shape[1], rhythm.span, rhythm.h, season, values.device)
    inside = rows.clamp(min=0).flatten()
    is_known = known.index_select(1, inside).unflatten(1, rows.shape) * (rows >= 0)
    return values.index_select(1, inside).unflatten(1, rows.shape) * is_known, is_known


def profiles(values: Tensor, known: Tensor, seasons: tuple[int, ...], rhythm: Rhythm) -> Profiles:
    """Of the values [B, T], for the short season and, if it is given, the long one."""
    totals, counts = [], []
    for season, averaged in zip(seasons, CYCLES_AVERAGED, strict=False):
        earlier, is_known = _earlier_cycles(values, known, season, rhythm)
        chosen = (torch.arange(earlier.shape[1]) < torch.tensor(averaged)[:, None]).to(values)
        totals.append(chosen @ earlier)
        counts.append(chosen @ is_known)
    total, count = (torch.cat(parts, dim=1).transpose(0, 1) for parts in (totals, counts))
    means, exists, span = total / count.clamp(min=1), count.clamp(max=1), rhythm.span
    anomaly = last_levels(values[:, -span:] - means[..., :span], exists[..., :span] * known[:, -span:], span)
    return Profiles(means[..., span:], exists[..., span:], anomaly)


def read_history(y: Tensor, known: Tensor, rhythm: Rhythm) -> History:
    """From the compressed lookbacks and their mask, [B, L]."""
    levels = last_levels(y, known, rhythm.span)
    _, _, season_level = levels.split(1, dim=-1)
    cycles = profiles(y, known, (rhythm.short, rhythm.long), rhythm)
    ahead = cycles.ahead + (1 - cycles.exists) * season_level
    _, recent_anomaly, _ = cycles.anomaly.split(1, dim=-1)
    return History(
        seasonal=torch.cat([ahead, ahead + recent_anomaly]),
        flat=torch.cat([levels.T[..., None].expand(-1, -1, rhythm.h), _medians(y, known, rhythm)]),
        trends=_damped_trends(y[:, -rhythm.context :], known[:, -rhythm.context :], rhythm.h),
        profiles=cycles._replace(ahead=ahead),
        levels=levels,
    )


def _medians(y: Tensor, known: Tensor, rhythm: Rhythm) -> Tensor:
    """Of the last few seasons' rows, and of each step's counterparts in them. They suit spiky and sparse series."""
    recent = slice(-SEASONS_IN_MEDIAN * rhythm.span, None)
    overall = y[:, recent].masked_fill(known[:, recent] == 0, math.nan).nanmedian(1, keepdim=True).values
    earlier, is_known = _earlier_cycles(y, known, rhythm.short, rhythm)
    by_step = earlier.masked_fill(is_known == 0, math.nan)[..., rhythm.span :].nanmedian(1).values
    return torch.stack([overall.expand_as(by_step), by_step]).nan_to_num(0.0)


def _damped_trends(y: Tensor, known: Tensor, h: int) -> Tensor:
    changes = y.diff() * known[:, 1:] * known[:, :-1]
    weights = torch.stack([fading(changes.shape[1], memory, y) for memory in SLOPE_MEMORIES])
    slopes = (weights / weights.sum(1, keepdim=True)) @ changes.T
    lead = torch.arange(1, h + 1, device=y.device, dtype=y.dtype)
    reach = math.sqrt(h) * (1 - torch.exp(-lead / h))
    return (slopes[..., None] * reach).clamp(-STEEPEST_TREND, STEEPEST_TREND)
