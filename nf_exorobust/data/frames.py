"""Long frames and their time grid."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

Freq = str | int
KEYS = ["unique_id", "ds"]
MASK = "available_mask"
_CALENDAR_SEASONS = {"B": 5, "D": 7, "W": 52, "MS": 12, "ME": 12, "QS": 4, "QE": 4}


def to_pandas(frame: Any, argument: str = "df") -> pd.DataFrame:
    """A pandas or polars frame as pandas."""
    if isinstance(frame, pd.DataFrame):
        return frame
    if hasattr(frame, "to_pandas"):
        return frame.to_pandas()
    raise TypeError(f"{argument} must be a pandas or polars DataFrame, got {type(frame).__name__}.")


def like(frame: pd.DataFrame, original: Any) -> Any:
    """`frame` in the library that `original` came from."""
    if isinstance(original, pd.DataFrame):
        return frame
    import polars

    return polars.from_pandas(frame)


def require_columns(frame: pd.DataFrame, columns: list[str], argument: str = "df") -> None:
    """Raise if any of `columns` is absent."""
    if absent := [name for name in columns if name not in frame.columns]:
        raise ValueError(f"{argument} lacks the columns {absent}. It has {list(frame.columns)}.")


def pandas_freq(freq: Any, times: pd.Series) -> Any:
    """`freq` as pandas spells it. Models fitted on polars frames carry polars' spelling, such as '1mo'."""
    if not isinstance(freq, str):
        return freq
    unit = freq.lstrip("0123456789")
    count = int(freq.removesuffix(unit) or 1)
    if months := {"mo": 1, "q": 3, "y": 12}.get(unit):
        return f"{count * months}{'ME' if times.dt.is_month_end.all() else 'MS'}"
    return {"m": f"{count}min", "d": f"{count}D", "w": f"{7 * count}D"}.get(unit, freq)


def shift_times(times: pd.Index, freq: Any, steps: int) -> pd.Index:
    """Move every time by `steps` periods."""
    return times + steps * (freq if isinstance(freq, int | np.integer) else to_offset(freq))


def time_range(start: Any, end: Any, freq: Any) -> pd.Index:
    """Every period from `start` to `end`."""
    if isinstance(freq, int | np.integer):
        return pd.RangeIndex(start, end + 1, freq)
    return pd.date_range(start, end, freq=freq, unit=start.unit)


def seasons(freq: Any) -> list[int]:
    """Steps in the natural cycles of a frequency, shortest first: [24, 168] for hours, [7] for days."""
    if isinstance(freq, int | np.integer):
        return []
    offset = to_offset(freq)
    if offset.rule_code == "D" and offset.n == 7:
        return [52]
    if cycle := _CALENDAR_SEASONS.get(offset.rule_code.split("-")[0]):
        return [cycle // offset.n] if cycle % offset.n == 0 and cycle > offset.n else []
    if isinstance(offset, pd.offsets.Tick) and (day := pd.Timedelta(days=1) / pd.Timedelta(offset)).is_integer():
        return [steps for steps in (int(day), 7 * int(day)) if steps > 1]
    return []


def phases(times: pd.Index, freq: Any) -> np.ndarray:
    """Where each time falls in the longest of `seasons(freq)`."""
    if not (cycles := seasons(freq)):
        return np.zeros(len(times), dtype=int)
    offset, times = to_offset(freq), pd.DatetimeIndex(times)
    if isinstance(offset, pd.offsets.Tick):
        return np.asarray((times - pd.Timestamp(0, tz=times.tz)) // pd.Timedelta(offset) % cycles[-1])
    offset = to_offset("W") if offset.rule_code == "D" and offset.n == 7 else offset
    within = {
        "B": times.day_of_week,
        "D": times.day_of_week,
        "W": times.day_of_year // 7,
        "M": times.month,
        "Q": times.quarter,
    }
    return np.asarray(within[offset.rule_code[0]] // offset.n % cycles[-1])


def infer_freq(df: pd.DataFrame, id_col: str = "unique_id", time_col: str = "ds") -> Freq:
    """The frequency of a long frame, which may have gaps."""
    ordered = df[[id_col, time_col]].drop_duplicates().sort_values([id_col, time_col])
    times = ordered[time_col]
    steps = times.diff()[ordered[id_col].duplicated()]
    if steps.empty:
        raise ValueError("No series has two rows, so the frequency is unknown. Give more rows.")
    step = steps.mode().iloc[0]
    if not isinstance(step, pd.Timedelta):
        return int(step)
    if step >= pd.Timedelta(days=28) and (times.dt.is_month_start.all() or times.dt.is_month_end.all()):
        month = pd.offsets.MonthBegin if times.dt.is_month_start.all() else pd.offsets.MonthEnd
        return month(round(step.days / 30.4)).freqstr
    if step == pd.Timedelta(days=1) and len(steps) > 10 and (times.dt.day_of_week < 5).all():
        return "B"
    if step % pd.Timedelta(days=1) == pd.Timedelta(0):
        return pd.offsets.Day(step.days).freqstr
    return to_offset(step).freqstr
