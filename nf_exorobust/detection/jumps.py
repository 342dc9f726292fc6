"""A smooth feed that leaps to another level and stays there, as a total does when one of its parts is lost."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nf_exorobust.detection import rows
from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.normal import Normal

LEAP_MARGIN = 1.5  # times the largest usual step
FIRST_LEAP_MARGIN = 2  # the same, where no other sign is asked for
HUGE_LEAP = 2  # times the least leap
OVER_MEAN_STEP, OVER_NEIGHBOURS = 5, 2  # times by which a leap exceeds the other steps of its window
PRICE_CUT = 0.35  # a feed that barely moves may be a price, and may change by this share of its level
SMOOTH = 0.6  # a mean step of under this many standard deviations
STAYS = 0.5  # share of the leap by which the level must move
LEAP_BACK = 0.5  # share of the leap that ends the fault
WANDER_BLOCKS = 7  # levels are compared over up to this many blocks
WANDER_QUANTILE = 0.95
STEADY = 0.25  # a level that wanders by less than this share of itself
SUNK = 0.7  # share of its lowest level under which a steady feed is broken, even if the leap is out of sight
SHORTEST_BLOCK = 3


class _Levels(NamedTuple):
    """Means over stretches of some rows."""

    total: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> _Levels:
        known = ~np.isnan(x)
        return cls(rows.running_total(np.where(known, x, 0)), rows.running_total(known))

    def between(self, row: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        start, stop = start.clip(min=0), stop.clip(max=self.total.shape[1] - 1)
        count = self.seen[row, stop] - self.seen[row, start]
        return (self.total[row, stop] - self.total[row, start]) / np.where(count > 0, count, np.nan)


class _Onsets(NamedTuple):
    """The starts of faults."""

    row: np.ndarray
    time: np.ndarray
    leap: np.ndarray  # negative for a drop
    level_before: np.ndarray


@dataclass(frozen=True)
class JumpCheck(Check):
    """Finds a leap to a new level, and follows it until the feed leaps back or its level could be the old one.

    A level is the mean over one delivery, or over the shortest season if that is longer.

    Attributes:
        least_leap: A larger step is a leap. Infinite for a target, a plan, a counter and a rough or short feed.
        least_first_leap: A larger step into the horizon needs no other sign, since faults come with a new delivery.
        lowest_level: The lowest level seen.
        highest_level: The highest mean of a delivery.
        wander: How far the level moves by itself within a few such blocks.
    """

    least_leap: np.ndarray
    least_first_leap: np.ndarray
    lowest_level: np.ndarray
    highest_level: np.ndarray
    wander: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, normal: Normal, timing: Timing) -> Self:
        levels = rows.blocks(past, _block(timing)).mean(axis=2)
        moves = [np.abs(levels[:, lag:] - levels[:, :-lag]) for lag in range(1, WANDER_BLOCKS + 1)]
        wander = rows.quantile(np.column_stack([*moves, np.full(len(past), np.nan)]), WANDER_QUANTILE)

        # The weather wanders, and its fronts are rare and sudden, so there even the record step counts as usual.
        step = np.abs(rows.steps(past))
        usual_step = np.where(wander < STEADY * normal.level, normal.usual_step, rows.highest(step))
        price_cut = normal.is_narrow * PRICE_CUT * normal.level
        leap = np.fmax(LEAP_MARGIN * usual_step, price_cut)
        first_leap = np.fmax(FIRST_LEAP_MARGIN * normal.usual_step, price_cut)

        smooth = rows.mean(step) < SMOOTH * normal.spread
        exempt = normal.is_target | normal.stepwise | normal.rests | normal.counts_up | normal.is_short
        exempt |= ~smooth | np.isnan(wander)
        return cls(
            least_leap=np.where(exempt, np.inf, leap),
            least_first_leap=np.where(exempt, np.inf, first_leap),
            lowest_level=np.where(exempt, -np.inf, rows.lowest(levels)),
            highest_level=np.where(exempt, np.inf, rows.highest(rows.blocks(past, _delivery(timing)).mean(axis=2))),
            wander=np.where(exempt, np.inf, wander),
        )

    def find(self, x: np.ndarray, timing: Timing, ahead: int) -> np.ndarray | None:
        step, block = rows.steps(x), _block(timing)
        sunk_limit = np.where(self.wander < STEADY * self.lowest_level, SUNK * self.lowest_level, -np.inf)
        starts_sunk = _first_level(x, block) < sunk_limit
        suspect = np.flatnonzero(self._leaps(step, ahead).any(axis=1) | starts_sunk)
        if not len(suspect):
            return None

        step = step[suspect]
        step = np.where(_stands_out(np.abs(step)), step, 0)
        limits = JumpCheck(*(limit[suspect] for limit in vars(self).values()))
        levels = _Levels.of(x[suspect])
        in_sight = limits._onsets(step, levels, timing, ahead)
        out_of_sight = limits._already_sunk(np.flatnonzero(starts_sunk[suspect]))
        onsets = _Onsets(*map(np.append, in_sight, out_of_sight, strict=True))
        if not len(onsets.row):
            return None
        faults = rows.Runs(suspect[onsets.row], onsets.time, limits._ends(onsets, step, levels, block))
        return Problem.LEVEL_JUMP.where(faults.paint(x.shape) & ~np.isnan(x))

    def _leaps(self, step: np.ndarray, ahead: int) -> np.ndarray:
        leaps = np.abs(step) > self.least_leap[:, None]
        if ahead:
            leaps[:, -ahead] |= np.abs(step[:, -ahead]) > self.least_first_leap
        return leaps

    def _onsets(self, step: np.ndarray, levels: _Levels, timing: Timing, ahead: int) -> _Onsets:
        leaps = self._leaps(step, ahead)
        row, time = np.nonzero(leaps)
        leap = step[row, time]
        before = levels.between(row, time - _delivery(timing), time)
        after = levels.between(row, time, time + _delivery(timing))
        level_before = levels.between(row, time - _block(timing), time)
        stays = (after - before) / leap > STAYS
        is_first = (time == step.shape[1] - ahead) & (np.abs(leap) > self.least_first_leap[row])

        # A leap down from too high, or up to a level seen before, may be a recovery and no fault.
        too_high = self.highest_level[row] + self.wander[row] / 2
        dropped_earlier = np.count_nonzero(step < -self.least_first_leap[:, None], axis=1) > 0
        was_too_low = dropped_earlier[row] | (level_before < self.lowest_level[row])
        rises_wrongly = (after > too_high) | (is_first & ~was_too_low)
        is_no_recovery = (before <= too_high) & ((leap < 0) | rises_wrongly)

        is_huge = np.abs(leap) > HUGE_LEAP * self.least_leap[row]
        is_no_wandering = is_first | is_huge | (np.abs(after - before) > self.wander[row])
        real = stays & is_no_recovery & is_no_wandering
        return _Onsets(row[real], time[real], leap[real], level_before[real])

    def _already_sunk(self, row: np.ndarray) -> _Onsets:
        """For rows whose fault began before the window: as if by the least leap, from an ordinary low level."""
        level_before = self.lowest_level[row] + self.wander[row]
        return _Onsets(row, time=np.zeros_like(row), leap=-self.least_leap[row], level_before=level_before)

    def _ends(self, onsets: _Onsets, step: np.ndarray, levels: _Levels, block: int) -> np.ndarray:
        """The time at which each fault is over, or the end of the window."""
        times = np.arange(step.shape[1])
        row, start, leap, level_before = (field[:, None] for field in onsets)
        direction = np.sign(leap)
        least_leap_back = np.maximum(self.least_leap[row] / LEAP_MARGIN, LEAP_BACK * np.abs(leap))
        leaps_back = (-direction * step[onsets.row] > least_leap_back) & (times > start)
        distance = direction * (levels.between(row, times - block, times) - level_before)
        could_be_itself = (distance < self.wander[row]) & (times >= start + block)
        over = leaps_back | could_be_itself
        return np.where(over.any(axis=1), over.argmax(axis=1), len(times))


def _stands_out(size: np.ndarray) -> np.ndarray:
    """Which steps dwarf the others of their window, as noise does not, and their neighbours, as a storm's do not."""
    padded = np.pad(np.nan_to_num(size), ((0, 0), (1, 1)))
    neighbours = np.maximum(padded[:, :-2], padded[:, 2:])
    return (size > OVER_MEAN_STEP * rows.mean(size)[:, None]) & (size > OVER_NEIGHBOURS * neighbours)


def _first_level(x: np.ndarray, block: int) -> np.ndarray:
    """The level at which each row begins, after any rows from before its series did."""
    level = x[:, :block].mean(axis=1)
    late = np.flatnonzero(np.isnan(x[:, 0]))
    if len(late):
        times = np.isnan(x[late]).argmin(axis=1)[:, None] + np.arange(block)
        level[late] = x[late[:, None], times.clip(max=x.shape[1] - 1)].mean(axis=1)
    return level


def _delivery(timing: Timing) -> int:
    return max(timing.h, SHORTEST_BLOCK)


def _block(timing: Timing) -> int:
    return max([_delivery(timing), *timing.seasons[:1]])
