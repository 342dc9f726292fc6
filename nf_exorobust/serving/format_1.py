"""Read the calibration of a guard that was saved in format 1.

It holds less than today's: nothing on closures, and of the target only its mean and deviation. Models with a
`local_scaler_type` go on being scaled by each call's history, so that their forecasts stay as they were.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.clock import instants
from nf_exorobust.data.columns import Columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.panel import read_static
from nf_exorobust.data.readings import NO_SHIFT
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.data.windows import as_text
from nf_exorobust.detection import Timing
from nf_exorobust.detection.habits import Habits, detector_from_habits
from nf_exorobust.forecasters import Gaps, Needs
from nf_exorobust.serving.calibration import Calibration, instant_of
from nf_exorobust.serving.closures import Holidays
from nf_exorobust.serving.fallbacks import LAST_WEEK, MASKED, NEUTRAL, Policy
from nf_exorobust.serving.oddness import nothing_usual
from nf_exorobust.serving.older_intervals import from_error_tables
from nf_exorobust.serving.profile import Profile

TARGET_RANGE = 6  # standard deviations on each side of the mean
OFTEN_ZERO = 1  # a target whose mean is within this many standard deviations of zero may rest there
ZERO_DAYS = 0.5  # of the shortest season or the horizon: more zeros than that in another target are a zero fill
FEWEST_ZEROS = 8
# SteadyEx used to mask these stand-ins by checks of its own, so masking is what was calibrated.
_MASKED_BY_STEADYEX = (NEUTRAL, "last_season", LAST_WEEK, "last_value")


def unpack(document: dict[str, Any], arrays: dict[str, np.ndarray], needs: Needs) -> Calibration:
    """Today's calibration from the saved document and arrays."""
    layout, series = document["layout"], document["series"]
    timing = Timing(layout["h"], tuple(layout["cycles"]))
    grid = Grid.of(needs.freq, document["metadata"].get("reading", {}).get("timezone"))
    static = None if document["static"] is None else pd.DataFrame(document["static"])
    _, target_sd = arrays["profile.target"].T
    typical = arrays["profile.typical"]
    profile = Profile(
        limits=_limits(arrays, timing),
        target_sd=target_sd,
        neutral=arrays["profile.neutral"],
        typical=np.roll(typical, _phase_change(grid, document["until"], typical.shape[-1]), axis=-1),
        usual=nothing_usual(typical.shape[:2]),
        closed=np.zeros((len(series), typical.shape[-1]), dtype=bool),
        shifts=np.full(len(series), NO_SHIFT),
        static=read_static(pd.Index(series), needs.columns, [static]),
        last_row=np.full(len(series), instant_of(document["until"], grid)),
    )
    tables = {name: arrays[f"errors.{number}"] for number, name in enumerate(document["models"])}
    policy = _policy(document["policy"], needs.columns, needs.gaps)
    return Calibration(
        columns=replace(needs.columns, order=tuple(series) if needs.joint else ()),
        grid=grid,
        timing=timing,
        input_size=layout["input_size"],
        enough_history=layout["input_size"],
        series=series,
        profile=profile,
        scaling=None,
        holidays=Holidays(),
        policy=policy,
        fallbacks=[
            row | {"fallback": policy[row["feed"]][row["lost"]]}
            for row in document["fallbacks"]
            if row["feed"] in policy
        ],
        intervals={
            name: from_error_tables(table[..., : timing.h], table[..., timing.h :]) for name, table in tables.items()
        },
        trained=_trained(document.get("trained"), grid),
        until=document["until"],
    )


def _limits(arrays: dict[str, np.ndarray], timing: Timing) -> np.ndarray:
    mean, sd = np.split(arrays["profile.target"], 2, axis=1)
    low, high = arrays["profile.seen"].swapaxes(0, 1)
    may_rest = np.abs(mean) < OFTEN_ZERO * sd
    zeros = max(FEWEST_ZEROS, ZERO_DAYS * max([timing.h, *timing.seasons[:1]]))
    target = Habits.anything_goes(mean.shape)._replace(zero=np.where(may_rest, np.inf, zeros))
    feeds = Habits(*arrays["profile.habits"].swapaxes(0, 1))
    return detector_from_habits(
        Habits(*map(np.hstack, zip(target, feeds, strict=True))),
        low=np.hstack([mean - TARGET_RANGE * sd, low]),
        high=np.hstack([mean + TARGET_RANGE * sd, high]),
        level=np.hstack([np.abs(mean), arrays["profile.level"]]),
        is_target=np.arange(1 + low.shape[1]) == 0,
        timing=timing,
    ).limits


def _phase_change(grid: Grid, until: str, period: int) -> int:
    """How far today's phases lie after the saved ones, which counted from other starts."""
    if period == 1:
        return 0
    time = pd.Timestamp(until)
    if grid.within_a_day:
        saved = (time - pd.Timestamp(0, tz=time.tz)) // pd.Timedelta(microseconds=grid.step)
    elif grid.slots_per_week:
        saved = time.day_of_week
    elif period > 12:  # weeks
        saved = time.day_of_year // 7 // (52 // period)
    else:
        saved = time.quarter // (4 // period) if "Q" in str(grid.freq) else time.month // (12 // period)
    position = replace(grid, zone=None).locate(pd.DatetimeIndex([time])).position
    return int(grid.phases(position, period)[0] - saved)


def _policy(saved: Policy, columns: Columns, gaps: Gaps) -> Policy:
    def today(feed: str, fallback: str) -> str:
        was_masked = gaps == Gaps.FEEDS and feed not in columns.categories and fallback in _MASKED_BY_STEADYEX
        return MASKED if was_masked else fallback

    return {feed: {part: today(feed, name) for part, name in saved[feed].items()} for feed in columns.breakable}


def _trained(saved: dict[str, list[Any]] | None, grid: Grid) -> TrainedRows | None:
    if saved is None:
        return None
    first, last = (
        instants(
            pd.Index(saved[end], dtype=int)
            if grid.counts_rows
            else pd.to_datetime(saved[end], format="ISO8601", utc=True)
        )
        for end in ("first", "last")
    )
    return TrainedRows(dict(zip(as_text(saved["series"]), np.column_stack([first, last]).tolist(), strict=True)))
