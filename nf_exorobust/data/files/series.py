"""`read_series`: files on one clock, joined into a long frame."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.files import zones
from nf_exorobust.data.files.blanks import lists_events, with_no_event
from nf_exorobust.data.files.joining import as_tables, in_order, joined, without_repeats
from nf_exorobust.data.files.messages import Note, Question, cell_at, naming
from nf_exorobust.data.files.months import MONTH_END, common_day, on_day
from nf_exorobust.data.files.names import find_column, find_columns, matching
from nf_exorobust.data.files.numbers import JUNK
from nf_exorobust.data.files.one_file import ONE_SERIES, OneFile, Request, read_one_file
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.frames import KEYS, listed
from nf_exorobust.data.holes import with_absent_rows_as_zero

Paths = str | os.PathLike | Sequence[str | os.PathLike]
NAMES_SHOWN = 40


@dataclass(frozen=True)
class Understood:
    """A frame, and how it came from its files.

    Attributes:
        frame: `unique_id`, `ds`, any `y`, and the covariates.
        files: Each with its notes.
        spelling: What they showed.
        events: The covariates in which a blank was taken for "none".
        notes: What was done to the joined rows.
    """

    frame: pd.DataFrame
    files: list[OneFile]
    spelling: Spelling
    events: list[str]
    notes: list[Note]

    @property
    def warnings(self) -> list[str]:
        """The notes about values that were dropped or changed."""
        about_files = [f"{file.path}: {note.text}" for file in self.files for note in file.notes if note.warns]
        return [*about_files, *(note.text for note in self.notes if note.warns)]


def read_series(
    path: Paths,
    target: str | Sequence[str] | None = "y",
    columns: Sequence[str] | None = None,
    *,
    time_col: str | Sequence[str] | None = None,
    id_col: str | Sequence[str] | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    timezone: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    time_format: str | None = None,
    no_value: Sequence[str | float] | None = None,
    categories: Sequence[str] | None = None,
    events: Sequence[str] | None = None,
    repeats: str | None = None,
    absent_is_zero: bool = False,
) -> pd.DataFrame:
    """Read CSV, workbooks or Parquet into a long frame: `unique_id`, `ds`, `y` and the covariates, in raw units.

    Holes stay NaN. What could be read two ways raises a `ValueError` that names the option to set, and a value that
    is dropped gives a warning. docs/files.md has the layouts and spellings.

    Args:
        path: A file, or several to join on series and time.
        target: The column to forecast. A list makes each of those columns a series. None reads future covariates.
        columns: Covariates to keep, under these names. By default all, under their headers in lower case.
        time_col: The column of times, or several such as ["date", "hour"], if they are not found.
        id_col: The column, or columns, that name the series, if they are not found.
        dayfirst: Whether 01/02/2024 is in February, if the file does not show it.
        decimal: "." or ",", if the file does not show it.
        timezone: The zone of local times, such as "Europe/Berlin". Times within a day are then given in UTC.
        encoding: The text encoding, if it is not UTF-8.
        sheet: The sheet of a workbook, if several could be meant.
        separator: The character between cells, if it is not found.
        header: The line that names the columns, counted from 1, if it is not found.
        time_format: A strptime format such as "%y-%m-%d", or "unix", "excel" or "counter", if it is not found.
        no_value: Words and numbers that mean "no value". With numbers, or empty, lone rows of nines are kept.
        categories: Columns that hold labels, even where those are numbers.
        events: The columns in which a blank means "none", and not a hole. Found by default.
        repeats: How to merge rows that share a time: "first", "last", "mean", or "sum" of the target.
        absent_is_zero: Whether a time with no row has a target of 0, as in a table of sales.
    """
    reading = Reading(
        target=listed(target),
        time_col=time_col,
        id_col=id_col,
        dayfirst=dayfirst,
        decimal=decimal,
        timezone=timezone,
        encoding=encoding,
        sheet=sheet,
        separator=separator,
        header=header,
        time_format=time_format,
        no_value=no_value,
        categories=categories,
        events=events,
        repeats=repeats,
        absent_is_zero=absent_is_zero,
    )
    understood = read_files(path, reading, Request(None if columns is None else listed(columns)))
    for text in understood.warnings:
        warnings.warn(text, stacklevel=2)
    return understood.frame


def read_files(paths: Paths, reading: Reading, request: Request, known: Spelling | None = None) -> Understood:
    """`read_series`, with what was understood. `known` is what earlier files showed."""
    files = _read_each([paths] if isinstance(paths, str | os.PathLike) else list(paths), reading, request, known)
    _refuse_absent_columns(files, reading, request)
    spelling = _with_common_clock(files, reading, files[-1].spelling)
    frames, noted = [], []
    for file in files:
        with naming(file.path):
            times, spelling, about_times = _frame_times(file, reading.timezone, spelling)
            if not file.axis.times.counts_rows:
                times = times.dt.as_unit("us")
            rows = file.frame(times, keep_copies=reading.repeats is not None)
            frame, about_repeats = without_repeats(rows, file, reading, request.refuses_odd_tables)
        frames.append(frame)
        noted.append(replace(file, notes=[*file.notes, *about_times, *about_repeats]))

    tables = as_tables(frames, reading, request.refuses_odd_tables)
    notes: list[Note] = []
    if reading.absent_is_zero:
        tables, notes = _with_zeros(tables, reading)
    frame = _as_long_frame(joined(tables), reading.targets, request.columns)
    events = _event_columns(frame.drop(columns=["y"] if reading.targets else []), reading.events)
    for name in events:
        if frame[name].hasnans:
            text = f"Took a blank in {name!r} for no event. If it is a hole, set events (--events)."
            notes.append(Note(text, warns=reading.events is None))
        frame[name] = with_no_event(frame[name])
    if any(file.with_junk for file in files):
        frame = frame.replace(JUNK, np.nan)
    return Understood(frame, noted, spelling, events, notes)


def _read_each(paths: Sequence[Any], reading: Reading, request: Request, known: Spelling | None) -> list[OneFile]:
    if not paths:
        raise ValueError("There are no rows in an empty list of files.")
    if len(paths) > 1:
        request = request._replace(shares_options=True)
    files: list[OneFile] = []
    for path in map(Path, paths):
        if not path.exists():
            raise FileNotFoundError(f"There is no file {path}.")
        with naming(path):
            files.append(read_one_file(path, reading, request, files[-1].spelling if files else known or Spelling()))
    return files


def _with_zeros(tables: list[pd.DataFrame], reading: Reading) -> tuple[list[pd.DataFrame], list[Note]]:
    """Before the join, so that the other files' feeds reach the new rows. A table's own, such as a price, carry on."""
    whole, added = [], 0
    for table in tables:
        if targets := find_columns(reading.targets, table.columns[len(KEYS) :]):
            covariates = table.drop(columns=targets)
            carried = covariates.columns.difference([*KEYS, *_event_columns(covariates, reading.events)])
            whole.append(with_absent_rows_as_zero(table, targets=targets, carried=list(carried)))
            added += len(whole[-1]) - len(table)
        else:
            whole.append(table)
    return whole, [Note(f"Added {added:,} absent rows, with a target of 0.")] if added else []


def _refuse_absent_columns(files: list[OneFile], reading: Reading, request: Request) -> None:
    variables = [name for file in files if file.variables is not None for name in file.variables.unique()]
    headers = list(dict.fromkeys([*(name for file in files for name in file.table.cells), *variables]))
    values = [*dict.fromkeys([*(name for file in files for name in file.values), *variables])]
    needed = dict.fromkeys(reading.targets, values)
    if request.refuses_odd_tables:
        needed |= dict.fromkeys(request.columns or [], values)
        for names in (reading.time_col, reading.id_col, reading.categories, reading.events):
            needed = dict.fromkeys(listed(names), headers) | needed
    for name, among in needed.items():
        if not matching(name, among):
            source = ", ".join(str(file.path) for file in files)
            more = " and more" if len(headers) > NAMES_SHOWN else ""
            raise ValueError(f"There is no column {name!r} in {source}. The columns are {headers[:NAMES_SHOWN]}{more}.")


def _with_common_clock(files: list[OneFile], reading: Reading, known: Spelling) -> Spelling:
    """Settle whether rows are within a day, and make sure that the files' clocks can be compared."""
    counters = [file for file in files if file.axis.times.counts_rows]
    if counters and len(counters) < len(files):
        raise ValueError(f"{counters[0].path} counts its rows, and another file has dates. Check time_col (--time).")
    if counters:
        return known
    if known.within_a_day is None:
        days = [zones.whole_days(file.axis.times, reading.timezone) for file in files]
        known = replace(known, within_a_day=any(times is None for times in days))
    if not known.within_a_day or reading.timezone:
        return known
    if len({file.unused_offset for file in files} - {None}) > 1:
        raise Question(f"The titles of the files state different offsets from UTC. {zones.SET_TIMEZONE}.")
    for file in files:
        times = file.axis.times
        if known.has_offsets not in (None, times.offset is not None):
            where = cell_at(times.written.rename(file.axis.columns[0]), times.written.notna())
            contrast = (
                "no UTC offset, though another file has"
                if known.has_offsets
                else "a UTC offset, and another file has none"
            )
            raise Question(
                f"{file.path}: {where} has {contrast}. {zones.SET_TIMEZONE} or UTC, for the times without one."
            )
        known = replace(known, has_offsets=times.offset is not None)
    return known


def _frame_times(file: OneFile, zone: str | None, known: Spelling) -> tuple[pd.Series, Spelling, list[Note]]:
    """The file's times as the frame has them."""
    times = file.axis.times
    if times.counts_rows:
        return times.written, known, []
    if known.within_a_day:
        utc, notes = zones.to_utc(times, file.tracks, zone)
        return utc, known, notes
    days = zones.whole_days(times, zone)
    days = zones.on_the_wall(times, zone) if days is None else days
    if (day := common_day(days, known.month_day)) is None:
        return days, known, []
    place = "the end of its month" if day == MONTH_END else f"day {day} of its month"
    return on_day(days, day), replace(known, month_day=day), [Note(f"Moved each date to {place}.")]


def _as_long_frame(table: pd.DataFrame, targets: list[str], columns: Sequence[str] | None) -> pd.DataFrame:
    """With the target as `y`, and the covariates under the names that were asked for."""
    headers = list(table.columns[len(KEYS) :])
    target_headers = [find_column(name, headers) for name in targets]
    if columns is None:
        covariates = {name: name for name in headers if name not in target_headers}
    else:
        covariates = {name: header for name in columns if (header := find_column(name, headers)) is not None}
    if both := [name for name, header in covariates.items() if header in target_headers]:
        raise ValueError(f"{both[0]!r} is the target, so it cannot also be a covariate.")
    if targets and "y" in covariates:
        raise ValueError("A covariate is called 'y', which is the target's name here. Rename it, or set columns.")

    def rows_of(ids: pd.Series, target: dict[str, pd.Series]) -> pd.DataFrame:
        arrays = {"unique_id": ids, "ds": table["ds"], **target, **{name: table[at] for name, at in covariates.items()}}
        return pd.DataFrame({name: column.array for name, column in arrays.items()})

    if not targets:
        return rows_of(table["unique_id"], {})
    if len(targets) == 1:
        return rows_of(table["unique_id"], {"y": table[target_headers[0]]})
    prefix = (table["unique_id"] + "/").replace(f"{ONE_SERIES}/", "")
    parts = {name: rows_of(prefix + name, {"y": table[at]}) for name, at in zip(targets, target_headers, strict=True)}
    return in_order(pd.concat([parts[name] for name in sorted(parts)])).reset_index(drop=True)


def _event_columns(frame: pd.DataFrame, given: Sequence[str] | None) -> list[str]:
    covariates = list(frame.columns[len(KEYS) :])
    if given is not None:
        return find_columns(listed(given), covariates)
    return [name for name in covariates if lists_events(frame[name])]
