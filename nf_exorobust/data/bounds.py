"""Times that the user types, such as the start and the end of a period."""

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Bounds(NamedTuple):
    """A first and a last time, both included. Either may be None."""

    start: Any
    end: Any

    def in_zone(self, zone: Any) -> Bounds:
        """As times. Those without a zone are put in `zone`, if there is one."""
        start, end = read_time(self.start, "start"), read_time(self.end, "end", to_its_end=True)
        # Of an hour that comes twice, both passes are included.
        if zone is not None and isinstance(start, pd.Timestamp) and start.tz is None:
            start = start.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        if zone is not None and isinstance(end, pd.Timestamp) and end.tz is None:
            end = end.tz_localize(zone, ambiguous=False, nonexistent="shift_backward")
        return Bounds(start, end)


def read_time(value: Any, argument: str, to_its_end: bool = False) -> Any:
    """A time from ISO text, a date or a time. With `to_its_end`, a date or a month stands for its last moment."""
    if value is None or isinstance(value, int | np.integer):
        return value
    if isinstance(value, np.datetime64) and value.dtype == "datetime64[D]":
        value = value.item()
    if type(value) is dt.date:
        value = value.isoformat()
    try:
        time = pd.to_datetime(value, format="ISO8601") if isinstance(value, str) else pd.Timestamp(value)
    except ValueError, TypeError:
        time = pd.NaT
    if pd.isna(time):
        raise ValueError(f"{argument} must be a time such as '2024-10-27 06:00', got {value!r}.")
    if to_its_end and isinstance(value, str) and time.tz is None:
        return pd.Period(value).end_time.floor("us")
    return time
