"""Make history with holes fit for training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.filling import from_the_past
from nf_exorobust.data.frames import (
    KEYS,
    MASK,
    Freq,
    finest_freq,
    infer_freq,
    like,
    pandas_freq,
    require_columns,
    to_pandas,
)
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.panel import place_whole_frame
from nf_exorobust.data.readings import Extent, Readings, read_times
from nf_exorobust.data.windows import Roster

FEW_ABSENT_ROWS = 10  # may be most of a series that has only just begun
MOST_ROWS_WITH_ZEROS = 200_000_000


def fill_holes(
    df: Any,
    freq: Freq | None = None,
    columns: Sequence[str] | None = None,
    *,
    absent_is_zero: bool = False,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Any:
    """Return `df` on a regular time grid with no missing or infinite value, ready for `NeuralForecast.fit`.

    A hole takes the last value for two steps, then the value one season earlier, so nothing later leaks in.
    Only a hole at the very start of a series takes the first known value. Rows whose target was filled get
    `available_mask=0`: they are neither trained on nor scored. Of repeated rows, the last is kept. A series that
    lacks most of its rows is refused.

    Args:
        df: Long pandas or polars frame. It is not changed.
        freq: Frequency of the series. Inferred by default, and then closed weekdays and hours get no rows.
        columns: Covariates to keep. All by default.
        absent_is_zero: Whether a time with no row has a real target of 0, as in a table of sales.
        id_col: The column that names the series. `time_col` holds the times and `target_col` the target.
    """
    frame, names = to_pandas(df), {id_col: "unique_id", time_col: "ds", target_col: "y"}
    require_columns(frame, [*names, *(columns or [])])
    if columns is not None:
        frame = frame[[*names, *columns, *frame.columns.intersection([MASK])]]
    namesakes = {name: f"{name} (a covariate)" for name in names.values() if name in frame and name not in names}
    frame = frame.rename(columns=names | namesakes)
    if frame.empty or frame[KEYS].isna().any(axis=None):
        raise ValueError(f"df is empty, or has rows with no {id_col} or {time_col}. Give rows that have both.")
    if not pd.api.types.is_numeric_dtype(frame["ds"]):
        frame = frame.assign(ds=read_times(frame, Columns(), Grid("h"), "df"))
    if absent_is_zero:
        frame = with_absent_rows_as_zero(frame, freq)
    grid = Grid.of(infer_freq(frame) if freq is None else pandas_freq(freq, frame["ds"]))
    open_grid = grid.with_closures_of(pd.Index(frame["ds"]))
    refuse_mostly_absent(*place_whole_frame(frame, Columns(), open_grid))
    filled = fill_on_grid(frame, open_grid if freq is None else grid)
    return like(filled.rename(columns={ours: own for own, ours in (names | namesakes).items()}), df)


def refuse_mostly_absent(roster: Roster, readings: Readings, each_series: bool = True) -> None:
    """Raise if most rows of a series are absent or, without `each_series`, most of all rows."""
    extent = readings.extent(len(roster.ids))
    real = np.bincount(readings.series, minlength=len(roster.ids))
    absent = extent.sizes - real
    is_mostly_absent = (absent > real) & (absent > FEW_ABSENT_ROWS)
    if not is_mostly_absent.any() or not (each_series or absent.sum() > real.sum()):
        return
    worst = np.where(is_mostly_absent, absent, 0).argmax()
    start, end = roster.times(worst, np.array([extent.first[worst], extent.last[worst]]))
    raise ValueError(
        f"Series {roster.ids[worst]!r} has {real[worst]:,} rows from {start} to {end}, and at "
        f"freq={roster.grid.freq!r} {absent[worst]:,} more would be invented. If an absent row means a count of 0, "
        "set absent_is_zero (--absent-is-zero) in read_series or fill_holes. If not, check the frequency, look for a "
        "mistyped date, or leave out the rows before the gap."
    )


def with_absent_rows_as_zero(
    df: pd.DataFrame, freq: Freq | None = None, targets: Sequence[str] = ("y",), carried: Sequence[str] = ()
) -> pd.DataFrame:
    """`df` with `targets` of 0 at every absent time, from each series' first row to the last target of any series.

    On those rows, the columns `carried` keep their last value.
    """
    calendar = df["ds"].drop_duplicates()
    step = finest_freq(calendar) if freq is None else pandas_freq(freq, df["ds"])
    grid = Grid.of(step).with_closures_of(pd.Index(calendar))
    roster, readings = place_whole_frame(df, Columns(), grid, most_rows=MOST_ROWS_WITH_ZEROS)
    _refuse_lone_time(readings)
    first, last = readings.extent(len(roster.ids))
    has_target = df[list(targets)].notna().any(axis=1).to_numpy()[readings.rows]
    end = readings.position[has_target].max(initial=first.min())
    extent = Extent(first, np.maximum(last, end))
    if extent.sizes.sum() > MOST_ROWS_WITH_ZEROS:
        raise ValueError(f"With its absent rows, the table would have over {MOST_ROWS_WITH_ZEROS:,}. Split it.")
    whole = _every_row(df, roster, readings, extent)
    out, is_zero = whole.frame, whole.is_new & (whole.position <= end)
    for name in targets:
        out[name] = out[name].mask(is_zero, 0)
    for name in carried:
        out[name] = out[name].mask(is_zero, out[name].groupby(whole.series).ffill())
    if MASK in out:
        out[MASK] = out[MASK].mask(is_zero, 1)
    return out


def _refuse_lone_time(readings: Readings) -> None:
    """One mistyped year would add years of zeros to every series."""
    positions = np.unique(readings.position)
    gaps = np.diff(positions)
    if len(gaps) > FEW_ABSENT_ROWS and gaps.max() > max(FEW_ABSENT_ROWS, gaps.sum() / 2):
        when = readings.times[readings.rows[readings.position == positions[gaps.argmax()]][0]]
        raise ValueError(f"No series has a row for most of the time, after {when}. Look for a mistyped date.")


def fill_on_grid(df: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """`fill_holes`, on a given grid."""
    roster, readings = place_whole_frame(df, Columns(), grid)
    whole = _every_row(df, roster, readings, readings.extent(len(roster.ids)))
    out = whole.frame.replace([np.inf, -np.inf], np.nan)
    if out["y"].isna().any() or MASK in out:
        was_available = out[MASK].fillna(0.0) if MASK in out else 1.0
        out[MASK] = out["y"].notna() * was_available
    period = grid.seasons[0] if grid.seasons else 1
    for name in out.columns[out.isna().any()]:
        source = _rows_to_copy(out[name].notna().to_numpy(), whole.series, period)
        if len(empty := out["unique_id"][np.isnan(source)].unique()):
            raise ValueError(f"{name!r} has no value at all for series {list(empty[:5])}. Leave out one or the other.")
        out[name] = out[name].array.take(source.astype(np.int64))
    return out


class EveryRow(NamedTuple):
    """A frame with an empty row at each absent time, and for each row its series, its position and if it is new."""

    frame: pd.DataFrame
    series: np.ndarray
    position: np.ndarray
    is_new: np.ndarray


def _every_row(df: pd.DataFrame, roster: Roster, readings: Readings, extent: Extent) -> EveryRow:
    sizes = extent.sizes
    row_of_position_zero = np.cumsum(sizes) - sizes - extent.first
    series = np.repeat(np.arange(len(sizes)), sizes)
    source = np.full(len(series), -1)
    source[row_of_position_zero[readings.series] + readings.position] = readings.rows
    position = np.arange(len(series)) - row_of_position_zero[series]
    keys = pd.DataFrame({"unique_id": roster.ids[series], "ds": roster.times(series, position)})
    values = df.drop(columns=KEYS).reset_index(drop=True).reindex(source).reset_index(drop=True)
    return EveryRow(pd.concat([keys, values], axis=1), series, position, is_new=source < 0)


def _rows_to_copy(known: np.ndarray, series: np.ndarray, period: int) -> np.ndarray:
    """For each row, the row whose value it takes, or NaN. Filling row numbers works for text as for numbers."""
    source = np.where(known, np.arange(len(known)), np.nan)
    with_holes = np.unique(series[~known])
    starts, ends = np.searchsorted(series, with_holes), np.searchsorted(series, with_holes, side="right")
    for start, end in zip(starts, ends, strict=True):
        source[start:end] = from_the_past(source[start:end], period)
    return source
