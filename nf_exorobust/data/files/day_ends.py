"""Days that run past midnight under one date: a meter's from 00:30 to 00:00, or a gas day from 06:00 to 05:00."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nf_exorobust.data.files.messages import Note
from nf_exorobust.data.files.stamps import Times
from nf_exorobust.data.steps import DAY, HOUR

ROWS_LOOKED_AT = 2000
NEARLY_ALL = 0.9
NOON = 12 * HOUR


def with_true_dates(times: Times) -> tuple[Times, list[Note]]:
    """Move the rows on the far side of midnight to the date on which they really fall."""
    if times.counts_rows or times.numbering is not None or (start := _start_of_day(times.written)) is None:
        return times, []
    is_early = times.written - times.written.dt.normalize() < start
    if start <= NOON:
        written, place = times.written.mask(is_early, times.written + DAY), "after midnight go to the next"
    else:
        written, place = times.written.where(is_early, times.written - DAY), "before midnight go to the previous"
    text = f"The rows of each date start at {pd.Timestamp(0) + start:%H:%M} and run on, so those {place} date."
    return replace(times, written=written), [Note(text, warns=True)]


def _start_of_day(written: pd.Series) -> np.timedelta64 | None:
    """The clock at which each date's rows begin, if they then go forward through midnight."""
    moments = written.to_numpy()[:ROWS_LOOKED_AT]
    days = moments.astype("datetime64[D]")
    clocks, is_same_day = moments - days, days[1:] == days[:-1]
    if not (is_same_day & (clocks[1:] < clocks[:-1])).any():
        return None
    starts, counts = np.unique(clocks[np.append(True, ~is_same_day)], return_counts=True)
    start = starts[counts.argmax()]
    if start == clocks.min() or counts.max() <= counts.sum() / 2:
        return None
    since_start = (clocks - start) % DAY
    goes_forward = (since_start[1:] >= since_start[:-1]) | (clocks[1:] == start)  # or the next series begins
    return start if goes_forward[is_same_day].mean() > NEARLY_ALL else None
