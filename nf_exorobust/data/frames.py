"""Long frames and their frequency."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.frequencies import to_offset

from nf_exorobust.data.steps import DAYS_IN_A_MONTH, all_at_the_clock_of, monthly_freq

Freq = str | int
KEYS = ["unique_id", "ds"]
MASK = "available_mask"
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # "str" in pandas 3. In pandas 2, that turns NaN into "nan".


def to_pandas(frame: Any, argument: str = "df") -> pd.DataFrame:
    """A pandas or polars frame as pandas."""
    if isinstance(frame, pd.DataFrame):
        return _with_numpy_times(frame)
    if hasattr(frame, "to_pandas"):
        return frame.to_pandas()
    raise TypeError(f"{argument} must be a pandas or polars DataFrame, got {type(frame).__name__}.")


def _with_numpy_times(frame: pd.DataFrame) -> pd.DataFrame:
    """Arrow-backed times keep their zone where the rest of pandas does not look for it."""
    times = [name for name, kind in frame.dtypes.items() if isinstance(kind, pd.ArrowDtype) and kind.kind == "M"]
    if not times:
        return frame
    frame = frame.copy(deep=False)
    for name in times:
        frame[name] = pa.array(frame[name]).to_pandas(date_as_object=False).array
    return frame


def like(frame: pd.DataFrame, original: Any) -> Any:
    """`frame` in the library that `original` came from."""
    if isinstance(original, pd.DataFrame):
        return frame
    import polars

    converted = polars.from_pandas(frame)
    dates = [name for name, kind in original.schema.items() if kind == polars.Date]
    if dates:  # pandas has no type for them
        times = [name for name, kind in converted.schema.items() if kind == polars.Datetime]
        converted = converted.cast({name: polars.Date for name in times if name in dates or name not in original})
    return converted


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
    keys = pd.DataFrame({"series": pd.factorize(df[id_col])[0], "time": df[time_col].array})
    steps = _steps_within_series(keys)
    if not (steps > steps * 0).all():  # sorting is most of the work, and most frames come sorted
        steps = _steps_within_series(keys.drop_duplicates().sort_values(["series", "time"]))
    times = keys["time"]
    if steps.empty:
        raise ValueError("No series has two rows, so the frequency is unknown. Give more rows.")
    step = steps.mode().iloc[0]
    if not isinstance(step, pd.Timedelta):
        return int(step)
    if step > pd.Timedelta(weeks=1) and (monthly := monthly_freq(times, step)):
        return monthly
    if step == pd.Timedelta(days=1) and len(steps) > 10 and (times.dt.day_of_week < 5).all():
        return "B"
    if step % pd.Timedelta(days=1) == pd.Timedelta(0):
        return pd.offsets.Day(step.days).freqstr
    return to_offset(step).freqstr


def finest_freq(times: pd.Series) -> Freq:
    """The longest step on which all these times lie. Sparse days are days, however far apart most of them are."""
    distinct = pd.Index(times.unique()).sort_values()
    if len(distinct) < 2:
        raise ValueError("There is only one time, so the frequency is unknown. Give more rows.")
    if not isinstance(distinct, pd.DatetimeIndex):
        return int(np.gcd.reduce(np.diff(distinct)))
    months = np.diff(12 * distinct.year + distinct.month)
    if months.all() and (
        monthly := monthly_freq(times, int(np.gcd.reduce(months)) * pd.Timedelta(days=DAYS_IN_A_MONTH))
    ):
        return monthly
    wall = distinct.tz_localize(None)
    is_daily = all_at_the_clock_of(wall, wall.to_numpy()[0])
    steps = (wall if is_daily else distinct).diff()[1:].to_numpy()
    step = pd.Timedelta(np.gcd.reduce(steps.astype(np.int64)).astype(steps.dtype))
    return pd.offsets.Day(step.days).freqstr if is_daily else to_offset(step).freqstr


def _steps_within_series(keys: pd.DataFrame) -> pd.Series:
    return keys.groupby("series", sort=False)["time"].diff().dropna()
