"""Long frames and their frequency."""

from typing import Any

import pandas as pd
from pandas.tseries.frequencies import to_offset

Freq = str | int
KEYS = ["unique_id", "ds"]
MASK = "available_mask"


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


def listed(names: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if names is None:
        return []
    return [names] if isinstance(names, str | int | float) else list(names)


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
