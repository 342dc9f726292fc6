"""When the job ran, and what it had to forecast each time."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.bounds import Bounds
from nf_exorobust.data.panel import Panel

CLOCK_TIME = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)|(24):(00)")
DAY = pd.Timedelta(days=1)


class Run(NamedTuple):
    """One run of the job. Its times are like those of the frame."""

    issue_time: Any  # rows from this time on are not known yet
    cutoff: Any  # the last time that is known
    start: Any  # the first time to forecast
    end: Any  # and the last


def every_horizon(panel: Panel, h: int, count: int, gap: int) -> list[Run]:
    """`count` horizons, end to end, up to the last row. Each is forecast `gap` rows before it starts."""
    last = int(panel.ends.argmax())
    starts = panel.ends[last] - h * np.arange(count, 0, -1)
    _refuse_too_many(count, int((panel.ends[last] - panel.first.min() - gap - 1) // h))
    times = (
        panel.roster.times(last, position) for position in (starts - gap, starts - gap - 1, starts, starts + h - 1)
    )
    return list(map(Run._make, zip(*times, strict=True)))


def every_day(panel: Panel, count: int, issue_time: str, days_ahead: int) -> list[Run]:
    """The last `count` whole local days. Each is forecast at `issue_time`, `days_ahead` days before."""
    roster, clock = panel.roster, CLOCK_TIME.fullmatch(str(issue_time))
    if clock is None:
        raise ValueError(f"issue_time must be a time of day from '00:00' to '24:00', got {issue_time!r}.")
    if not roster.grid.within_a_day:
        raise ValueError(f"issue_time is for rows within a day, and freq is {roster.grid.freq!r}. Use gap instead.")
    hours, minutes = (int(part) for part in clock.groups() if part)

    last = int(panel.ends.argmax())
    times = roster.times(last, np.arange(panel.first.min(), panel.ends[last] + 1))  # and the one after the last
    by_day = pd.Series(times).groupby(roster.grid.local(times).normalize()).agg(["first", "last"])[:-1]
    _refuse_too_many(count, len(by_day) - days_ahead - 1)
    runs = []
    for day, first, final in by_day[-count:].itertuples():
        on_the_clock = day - days_ahead * DAY + pd.Timedelta(hours=hours, minutes=minutes)
        moment = like_the_frame(on_the_clock, panel)
        runs.append(Run(moment, times[times.searchsorted(moment) - 1], first, final))
    return runs


def like_the_frame(time: Any, panel: Panel) -> Any:
    """A time that the user gave, on the local clock, as the frame would hold it."""
    roster = panel.roster
    frame_zone = getattr(roster.time_dtype, "tz", None)
    time = Bounds(time, None).in_zone(roster.zone if roster.grid.within_a_day else frame_zone).start
    return time if getattr(time, "tz", None) is None else time.tz_convert(frame_zone)


def _refuse_too_many(count: int, most: int) -> None:
    if count > most:
        raise ValueError(f"n_windows={count} leaves no rows to train on: df has room for {max(most, 0)}. Lower it.")
