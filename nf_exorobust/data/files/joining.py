"""The rows of several files as one frame, with one row for each series and time."""

import shlex
from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from nf_exorobust.data.files.layouts import STRAY_REPEATS, suggested_id_columns
from nf_exorobust.data.files.messages import Note, Question, lines_named
from nf_exorobust.data.files.names import find_columns
from nf_exorobust.data.files.one_file import ONE_SERIES, OneFile
from nf_exorobust.data.files.options import WAYS_TO_MERGE, Reading
from nf_exorobust.data.files.zones import MONTHS_OF_CLOCK_CHANGES, SET_TIMEZONE
from nf_exorobust.data.frames import KEYS

SET_REPEATS = f"set repeats (--repeats) to {', '.join(WAYS_TO_MERGE[:-1])} or {WAYS_TO_MERGE[-1]}"
LATEST_CLOCK_CHANGE = 4  # the hour


def is_in_order(frame: pd.DataFrame) -> bool:
    """Whether the rows are sorted by series and time, with no time twice."""
    ids, times = frame["unique_id"].array, frame["ds"].to_numpy()
    moves_on = times[1:] > times[:-1]
    is_same_series = np.asarray(ids[1:] == ids[:-1])
    borders = np.flatnonzero(~is_same_series)
    return bool(moves_on[is_same_series].all() and np.all(ids[borders + 1] > ids[borders]))


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Sorted by series and time."""
    return frame if is_in_order(frame) else frame.sort_values(KEYS, kind="stable")


def without_repeats(
    frame: pd.DataFrame, file: OneFile, reading: Reading, strict: bool
) -> tuple[pd.DataFrame, list[Note]]:
    """One file's rows, sorted. Rows that differ and share a time are merged, refused or, without `strict`, kept."""
    if is_in_order(frame):
        return frame, []
    frame = frame.sort_values(KEYS, kind="stable")
    if is_in_order(frame):
        return frame, []
    if reading.repeats:
        lines = sorted(frame.index[frame.duplicated(KEYS)])
        return _merged(frame, reading), [Note(f"Took the {reading.repeats} where {lines_named(lines)} repeat a time.")]
    is_copy = frame.duplicated().to_numpy()
    notes = [Note(f"Dropped {lines_named(sorted(frame.index[is_copy]))}: the same row again.")] if is_copy.any() else []
    frame = frame[~is_copy]
    if strict and (is_repeat := frame.duplicated(KEYS).to_numpy()).any():
        raise _about_repeats(frame, is_repeat, file, reading)
    return frame, notes


def _merged(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """A sum is of the target. The other numbers, such as a price, are then averaged."""
    groups = frame.groupby(KEYS, sort=False)
    merged = groups.first() if reading.repeats == "first" else groups.last()
    if reading.repeats in ("mean", "sum"):
        means = groups.mean(numeric_only=True)
        merged[means.columns] = means
    if reading.repeats == "sum":
        targets = find_columns(reading.targets, merged.columns)
        merged[targets] = groups[targets].sum(min_count=1)
    return merged.reset_index()


def _about_repeats(frame: pd.DataFrame, is_repeat: np.ndarray, file: OneFile, reading: Reading) -> Question:
    place = int(is_repeat.argmax())
    lines = sorted(frame.index[place - 1 : place + 1])
    written = file.axis.times.written
    when = written.loc[[lines[1]]].iloc[0]
    problem = f"Lines {lines[0]} and {lines[1]} have different values for {when}."
    if _is_clock_change(frame["ds"][is_repeat]) and file.axis.times.offset is None and not reading.timezone:
        return Question(f"{problem} That is an hour which local time has twice. {SET_TIMEZONE}.")
    if is_repeat.mean() <= STRAY_REPEATS:
        check = "Check timezone (--timezone), remove" if reading.timezone else "Remove"
        return Question(f"{problem} {check} one, or {SET_REPEATS}.")
    others = file.table.cells.drop(columns=[*file.axis.columns, *find_columns(reading.targets, file.table.cells)])
    if names := suggested_id_columns(others, written, file.id_columns):
        option = shlex.quote(",".join(names))
        return Question(
            f"{problem} If each {' and '.join(names)} is a series, set id_col (--id {option}). "
            f"If it is part of the time, add it to time_col (--time). Else {SET_REPEATS}."
        )
    return Question(
        f"{problem} Name the columns of the series with id_col (--id), or all those of the time with time_col "
        f"(--time date,hour), or {SET_REPEATS}."
    )


def _is_clock_change(times: pd.Series) -> bool:
    """Whether all these fall in the small hours of one weekend a year."""
    if times.dtype.kind != "M" or not (times != times.dt.normalize()).any():
        return False
    is_once_a_year = times.dt.normalize().nunique() == times.dt.year.nunique()
    is_likely = times.dt.month.isin(MONTHS_OF_CLOCK_CHANGES) & (times.dt.hour <= LATEST_CLOCK_CHANGE)
    return bool(is_likely.mean() > 0.5 and (is_once_a_year or is_likely.mean() < 1))


def as_tables(frames: Sequence[pd.DataFrame], reading: Reading, strict: bool) -> list[pd.DataFrame]:
    """Files with the same columns are periods of one table."""
    tables: dict[frozenset[str], list[pd.DataFrame]] = {}
    for frame in frames:
        tables.setdefault(frozenset(frame.columns), []).append(frame)
    return [periods[0] if len(periods) == 1 else _end_to_end(periods, reading, strict) for periods in tables.values()]


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """On series and time."""
    return tables[0] if len(tables) == 1 else in_order(reduce(_side_by_side, tables))


def _end_to_end(periods: list[pd.DataFrame], reading: Reading, strict: bool) -> pd.DataFrame:
    frame = in_order(pd.concat(periods, ignore_index=True).drop_duplicates())  # downloads often overlap
    if reading.repeats:
        return _merged(frame, reading)
    if strict and (is_repeat := frame.duplicated(KEYS)).any():
        when = frame["ds"][is_repeat].iloc[0]
        raise Question(f"Two of the files have different values for {when}. Remove one row, or {SET_REPEATS}.")
    return frame


def _side_by_side(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    if both := sorted(set(left.columns) & set(right.columns) - set(KEYS)):
        raise ValueError(f"The columns {both} are in more than one file. Ask for others only, or rename them.")
    for shared, panel in ((right, left), (left, right)):
        if (shared["unique_id"] == ONE_SERIES).all() and (panel["unique_id"] != ONE_SERIES).any():
            return panel.merge(shared.drop(columns="unique_id"), on="ds", how="left")
    return left.merge(right, on=KEYS, how="outer")
