"""Lay the frames of a `predict` call, however ragged, on one grid of rows per series."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust.data.frames import MASK, require_columns, shift_times, time_range


@dataclass(frozen=True)
class Intake:
    """The last rows of history and the horizon of N series.

    Attributes:
        uids: The series, sorted.
        times: Time of every row, series after series: N * T of them.
        values: The target, the feeds and the mask, [N, 2 + K, T]. NaN is no value; categories are codes.
        absent: Rows from before the series began, [N, T].
        repeated: Rows that were given more than once, [N, T].
        no_history: Series that only `futr_df` has.
    """

    uids: pd.Index
    times: pd.Index
    values: np.ndarray
    absent: np.ndarray
    repeated: np.ndarray
    no_history: list[Any]


def _keys(nf: NeuralForecast, frame: pd.DataFrame, argument: str) -> tuple[pd.DataFrame, pd.Index]:
    require_columns(frame, [nf.id_col, nf.time_col], argument)
    known = frame[nf.id_col].notna().to_numpy() & frame[nf.time_col].notna().to_numpy()
    frame = frame if known.all() else frame[known]
    times = pd.Index(frame[nf.time_col])
    if isinstance(nf.freq, int) != pd.api.types.is_numeric_dtype(times):
        raise ValueError(f"{argument}[{nf.time_col!r}] holds {times.dtype}, which does not fit freq={nf.freq!r}.")
    if not isinstance(nf.freq, int) and not isinstance(times, pd.DatetimeIndex):
        times = pd.DatetimeIndex(pd.to_datetime(times, format="ISO8601"))
    return frame, times


def _column(nf: NeuralForecast, frame: pd.DataFrame, name: str, rows: np.ndarray) -> np.ndarray:
    if name not in frame.columns:
        return np.full(len(rows), np.nan, np.float32)
    cells = frame[name].iloc[rows]
    if name in nf.categorical_vocab_:
        cells = cells.astype(object).map(nf.categorical_vocab_[name])
    with np.errstate(over="ignore"):
        values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan).astype(np.float32)
    return np.where(np.isfinite(values), values, np.nan)


def _spans(series: np.ndarray, times: pd.Index, count: int) -> tuple[pd.Index, pd.Index, np.ndarray]:
    """Each series' first and last time, and whether it has any row."""
    ticks = times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()
    order = np.lexsort((ticks, series))
    starts, ends = (np.searchsorted(series[order], np.arange(count), side=side) for side in ("left", "right"))
    return times[order[starts.clip(max=len(order) - 1)]], times[order[ends - 1]], ends > starts


def _true_cutoffs(nf: NeuralForecast, cutoff: pd.Index, sources: list[Any], input_size: int) -> pd.Index:
    """History's last rows, unless `futr_df` shows that the target is late or that history runs on without one."""
    (history, series, times), (_, owner, ahead) = sources
    start, end, given = _spans(owner, ahead, len(cutoff))
    asked = shift_times(start, nf.freq, -1)
    moved = given & (asked != cutoff)
    if not moved.any():
        return cutoff
    has_target = np.isfinite(_column(nf, history, nf.target_col, np.arange(len(history))))
    _, last_target, any_target = _spans(np.where(has_target, series, -1), times, len(cutoff))
    near = any_target & (last_target <= asked) & (asked < shift_times(last_target, nf.freq, input_size))
    one_horizon = shift_times(asked, nf.freq, nf.h) == end
    return cutoff.where(~(moved & near & (one_horizon | (asked < cutoff))), asked)


def take_in(
    nf: NeuralForecast, history: pd.DataFrame, future: pd.DataFrame | None, feeds: list[str], rows: int, input_size: int
) -> Intake:
    """Put `rows` of history and one horizon on the grid. With local scalers, which read it all, no history is cut."""
    require_columns(history, [nf.target_col], "history")
    history, times = _keys(nf, history, "history")
    if history.empty:
        raise ValueError("history has no rows. Give at least the last input_size rows of each series.")
    series, uids = pd.factorize(history[nf.id_col], sort=True)
    first, cutoff, _ = _spans(series, times, len(uids))
    sources, no_history = [(history, series, times)], []
    if future is not None and len(future):
        future, ahead = _keys(nf, future, "futr_df")
        if (getattr(ahead, "tz", None) is None) != (getattr(times, "tz", None) is None):
            raise ValueError("Only one of history and futr_df has a time zone. Give both one, or neither.")
        owner = pd.Index(uids).get_indexer(future[nf.id_col])
        no_history = list(future[nf.id_col][owner < 0].unique()) if (owner < 0).any() else []
        if (owner >= 0).any():
            sources.append((future, owner, ahead))
            cutoff = _true_cutoffs(nf, cutoff, sources, input_size)
    if nf.local_scaler_type is not None:
        rows = max(rows, int(np.bincount(series).max()))

    origin, cutoffs = pd.factorize(cutoff)
    starts, ends = (shift_times(cutoffs, nf.freq, steps) for steps in (1 - rows, nf.h))
    grids = [time_range(start, end, nf.freq) for start, end in zip(starts, ends, strict=True)]
    size = rows + nf.h
    if odd := [when for when, grid in zip(cutoffs, grids, strict=True) if len(grid) != size]:
        raise ValueError(f"history ends at {odd[0]}, which is not a time of freq={nf.freq!r}.")
    all_times = grids[0].append(grids[1:])
    values = np.full((len(uids), len(feeds) + 2, size), np.nan, np.float32)
    counts = np.zeros((len(uids), size), int)
    for number, (frame, owner, when) in enumerate(sources):
        position = np.full(len(frame), -1)
        groups = (
            {0: np.flatnonzero(owner >= 0)}
            if len(grids) == 1
            else pd.Series(owner).groupby(np.where(owner < 0, -1, origin[owner])).indices
        )
        for i, members in groups.items():
            if i >= 0:
                position[members] = grids[i].get_indexer(when[members])
        used = np.flatnonzero(position >= rows if number else (position >= 0) & (position < rows))
        np.add.at(counts, (owner[used], position[used]), 1)
        for column, name in enumerate([nf.target_col, *feeds, MASK]):
            cells = _column(nf, frame, name, used)
            real = used[~np.isnan(cells)]  # of repeated rows, the last with a value wins
            values[owner[real], column, position[real]] = cells[~np.isnan(cells)]
    grid_times = all_times[(origin[:, None] * size + np.arange(size)).ravel()]
    absent = np.asarray(grid_times < first.repeat(size)).reshape(-1, size)
    return Intake(pd.Index(uids), grid_times, values, absent, counts > 1, no_history)
