"""One file as rows with a series, a time and values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.files import layouts
from nf_exorobust.data.files.blanks import without_codes
from nf_exorobust.data.files.cells import Distinct, as_text
from nf_exorobust.data.files.clocks import offset_of
from nf_exorobust.data.files.dates import is_in_use
from nf_exorobust.data.files.messages import Note
from nf_exorobust.data.files.names import find_columns, matching, tidy
from nf_exorobust.data.files.numbers import Roles, read_values
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.files.table import Table, read_table
from nf_exorobust.data.files.time_axis import TimeAxis, find_time_axis
from nf_exorobust.data.frames import KEYS, listed

ONE_SERIES = "series"


class Request(NamedTuple):
    """What to take from files.

    Attributes:
        columns: The covariates, or None for all.
        numeric: Those that are known to be numbers.
        refuses_junk: Without it, a cell that should be a number and is none becomes a hole.
        refuses_frames: Without it, absent covariates and repeated times are left for `FeedGuard` to report.
        shares_options: Whether the options are for other files too, so that some may not apply to this one.
    """

    columns: Sequence[str] | None = None
    numeric: Sequence[str] = ()
    refuses_junk: bool = True
    refuses_frames: bool = True
    shares_options: bool = False


@dataclass(frozen=True)
class OneFile:
    """A file's rows, with their times still as written. Every column has line numbers for an index.

    Attributes:
        table: Its cells.
        axis: Its times.
        id_columns: The columns that name the series.
        ids: Each row's series.
        variables: Each row's variable, if the file lists one under another. `values` then has one column.
        tracks: A number for each series, or for each of its variables.
        values: The columns that were asked for.
        with_junk: Those in which a cell that is no number became a hole.
        spelling: What this file and the earlier ones have shown.
    """

    path: Path
    table: Table
    axis: TimeAxis
    id_columns: list[str]
    ids: pd.Series | str
    variables: pd.Series | None
    tracks: np.ndarray
    values: dict[str, pd.Series]
    with_junk: list[str]
    spelling: Spelling
    notes: list[Note]

    def frame(self, times: pd.Series) -> pd.DataFrame:
        """The rows at these `times`. Those that have none are left out."""
        columns = {"unique_id": self.ids, "ds": times, **self.values}
        rows = pd.DataFrame(columns, times.index, copy=False)
        has_time = times.notna().to_numpy()
        if not has_time.all():
            rows = rows[has_time]
        if self.variables is None:
            return rows
        return layouts.unstacked(rows[KEYS], self.variables[has_time], rows.iloc[:, -1])


def read_one_file(path: Path, reading: Reading, request: Request, known: Spelling) -> OneFile:
    """Everything that can be settled without a look at the other files."""
    wanted = [*reading.targets, *(request.columns or [])]
    table = read_table(path, reading, [*wanted, *listed(reading.time_col)])
    cells, notes = layouts.unfolded(table.cells, wanted)
    table = replace(table, cells=cells)
    if request.shares_options:
        reading = _that_apply(reading, cells)

    id_columns = layouts.named_id_columns(cells, reading.id_col)
    if not reading.id_col and id_columns and layouts.is_row_number(cells, id_columns[0]):
        cells, id_columns = cells.drop(columns=id_columns), []
    axis = _with_stated_zone(find_time_axis(cells, id_columns, reading, known), table, reading)
    rest = cells.drop(columns=[*axis.columns, *axis.unused, *id_columns])
    stack = layouts.find_stack(rest, wanted)
    variables = None
    if stack is not None:
        distinct = Distinct.of(as_text(cells[stack.names]))
        variables, rest = distinct.to_rows(distinct.cells.map(tidy)), rest.drop(columns=list(stack))
    if not id_columns:
        moments = axis.times.written if variables is None else variables + axis.times.written.astype("str")
        id_columns = layouts.found_id_columns(rest, moments, reading.targets)
    ids = layouts.series_names(cells, id_columns) if id_columns else ONE_SERIES
    tracks = _tracks(ids, variables, len(cells))

    if stack is not None:
        kept = numeric = [stack.values]
    else:
        numeric = find_columns([*reading.targets, *request.numeric], cells.columns)
        kept = find_columns(wanted, cells.columns)
        if request.columns is None:
            kept = [name for name in cells if name in kept or (name in rest and name not in id_columns)]
        kept = [name for name in kept if name not in KEYS]
    roles = Roles(numeric, find_columns(listed(reading.categories), cells.columns))
    read = read_values(cells[kept], table.separator, roles, reading, known, request.refuses_junk)
    values, notes = dict(read.columns), [*table.notes, *notes, *read.notes]
    for name, column in read.columns.items():
        if column.dtype.kind == "f":
            values[name], about_codes = without_codes(column, name, tracks, reading.no_value)
            notes += about_codes

    times = axis.times
    shown = {"date_format": times.date_format, "decimal": read.decimal, "period_minutes": times.period_minutes}
    spelling = replace(known, **{name: value for name, value in shown.items() if value})  # type: ignore[arg-type]
    return OneFile(path, table, axis, id_columns, ids, variables, tracks, values, read.with_junk, spelling, notes)


def _that_apply(reading: Reading, cells: pd.DataFrame) -> Reading:
    """Without the options about columns that this table lacks, and a format that none of its cells has."""

    def if_there(names: str | Sequence[str] | None) -> str | Sequence[str] | None:
        return names if all(matching(name, cells.columns) for name in listed(names)) else None

    time_format = reading.time_format
    if time_format and "%" in time_format and not is_in_use(time_format, as_text(cells.iloc[0]).tolist()):
        time_format = None
    return replace(
        reading, time_col=if_there(reading.time_col), id_col=if_there(reading.id_col), time_format=time_format
    )


def _with_stated_zone(axis: TimeAxis, table: Table, reading: Reading) -> TimeAxis:
    """A zone that a title names. Without `timezone` nothing needs converting, so times stay as they are written."""
    offset = offset_of(table.stated_zone) if table.stated_zone else None
    if offset is None or axis.times.offset is not None or axis.times.counts_rows:
        return axis
    if reading.timezone is None and offset != pd.Timedelta(0):
        return axis
    return axis._replace(times=replace(axis.times, offset=offset))


def _tracks(ids: pd.Series | str, variables: pd.Series | None, rows: int) -> np.ndarray:
    if variables is not None:
        return (variables + "/" + ids).factorize()[0]
    return np.zeros(rows, dtype=np.int64) if isinstance(ids, str) else ids.factorize()[0]
