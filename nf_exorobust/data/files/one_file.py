"""One file as rows with a series, a time and values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.files import layouts
from nf_exorobust.data.files.across import unfolded
from nf_exorobust.data.files.blanks import without_codes
from nf_exorobust.data.files.cells import Distinct, as_text
from nf_exorobust.data.files.dates import is_in_use
from nf_exorobust.data.files.day_ends import with_true_dates
from nf_exorobust.data.files.messages import Note
from nf_exorobust.data.files.names import find_columns, matching, tidy
from nf_exorobust.data.files.numbers import Roles, Values, read_values
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.files.stated_zone import with_stated_zone
from nf_exorobust.data.files.table import Table, read_table
from nf_exorobust.data.files.time_axis import TimeAxis, find_time_axis
from nf_exorobust.data.frames import KEYS, TEXT, listed

ONE_SERIES = "series"


class Request(NamedTuple):
    """What to take from files.

    Attributes:
        columns: The covariates, or None for all.
        numeric: Those that are known to be numbers.
        refuses_junk: Without it, a cell that should be a number and is none becomes a hole.
        refuses_odd_tables: Without it, absent covariates and repeated times are left for `FeedGuard` to report.
        shares_options: Whether the options are for other files too, so that some may not apply to this one.
    """

    columns: Sequence[str] | None = None
    numeric: Sequence[str] = ()
    refuses_junk: bool = True
    refuses_odd_tables: bool = True
    shares_options: bool = False


@dataclass(frozen=True)
class OneFile:
    """A file's rows, with their times still as written. Every column has line numbers for an index.

    Attributes:
        table: Its cells.
        axis: Its times.
        unused_offset: One from UTC that a title states, and that was not applied.
        id_columns: The columns that name the series.
        ids: Each row's series.
        variables: Each row's variable, if the file lists one under another. `values` then has one column.
        tracks: A number for each series, or for each of its variables.
        values: The columns that were asked for.
        with_junk: Those in which a cell that is no number became `JUNK`.
        spelling: What this file and the earlier ones have shown.
    """

    path: Path
    table: Table
    axis: TimeAxis
    unused_offset: pd.Timedelta | None
    id_columns: list[str]
    ids: pd.Series | str
    variables: pd.Series | None
    tracks: np.ndarray
    values: dict[str, pd.Series]
    with_junk: list[str]
    spelling: Spelling
    notes: list[Note]

    def frame(self, times: pd.Series, keep_copies: bool) -> pd.DataFrame:
        """The rows at these `times`. Those that have none are left out."""
        ids = self.ids if isinstance(self.ids, str) else self.ids.astype(str)  # whatever pandas takes for text
        columns = {"unique_id": ids, "ds": times, **self.values}
        rows = pd.DataFrame(columns, times.index, copy=False)
        has_time = times.notna().to_numpy()
        if not has_time.all():
            rows = rows[has_time]
        if self.variables is None:
            return rows
        return layouts.unstacked(rows[KEYS], self.variables[has_time], rows.iloc[:, -1], keep_copies)


class Layout(NamedTuple):
    """The part that the columns of a table play. `rest` are those that are left for values."""

    axis: TimeAxis
    id_columns: list[str]
    stack: layouts.Stack | None
    variables: pd.Series | None
    rest: list[str]


def read_one_file(path: Path, reading: Reading, request: Request, known: Spelling) -> OneFile:
    """Everything that can be settled without a look at the other files."""
    wanted = [*reading.targets, *(request.columns or [])]
    table = read_table(path, reading, [*wanted, *listed(reading.time_col)])
    cells, about_layout = unfolded(table.cells, wanted)
    table = replace(table, cells=cells)
    if request.shares_options:
        reading = _that_apply(reading, cells)

    layout = _layout_of(cells, reading, request, known)
    times, about_dates = with_true_dates(layout.axis.times)
    remarks = [] if layout.axis.unused else table.remarks  # a title could be about any of the columns of dates
    stated = with_stated_zone(times, layout.axis.columns[-1], remarks, reading.timezone)
    ids = layouts.series_names(cells, layout.id_columns) if layout.id_columns else ONE_SERIES
    tracks = _tracks(ids, layout.variables, len(cells))
    values = _values_of(table, layout, tracks, reading, request, known)

    spelling = replace(
        known,
        date_format=times.date_format or known.date_format,
        decimal=values.decimal or known.decimal,
        period_minutes=(times.numbering and times.numbering.period_minutes) or known.period_minutes,
        id_columns=known.id_columns or layout.id_columns,
    )
    return OneFile(
        path=path,
        table=table,
        axis=layout.axis._replace(times=stated.times),
        unused_offset=stated.unused_offset,
        id_columns=layout.id_columns,
        ids=ids,
        variables=layout.variables,
        tracks=tracks,
        values=values.columns,
        with_junk=values.with_junk,
        spelling=spelling,
        notes=[*table.notes, *about_layout, *about_dates, *filter(None, [stated.note]), *values.notes],
    )


def _layout_of(cells: pd.DataFrame, reading: Reading, request: Request, known: Spelling) -> Layout:
    covariates = request.columns or []
    id_columns = layouts.named_id_columns(cells, reading.id_col, known.id_columns)
    axis = find_time_axis(cells, id_columns, covariates, reading, known)
    taken = {*axis.columns, *axis.unused, *id_columns}
    if "id" in cells and layouts.is_row_number(cells["id"]):
        taken.add("id")
    rest = cells.drop(columns=list(taken))

    stack = layouts.find_stack(rest, [*reading.targets, *covariates])
    variables, moments = None, axis.times.written
    if stack is not None:
        distinct = Distinct.of(as_text(cells[stack.names]))
        variables = distinct.to_rows(distinct.cells.map(tidy))
        rest, moments = rest.drop(columns=list(stack)), variables + moments.astype(TEXT)
    id_columns = id_columns or layouts.found_id_columns(rest, moments, reading.targets)
    return Layout(axis, id_columns, stack, variables, [name for name in rest if name not in id_columns])


def _values_of(
    table: Table, layout: Layout, tracks: np.ndarray, reading: Reading, request: Request, known: Spelling
) -> Values:
    headers = table.cells.columns
    if layout.stack is not None:
        kept = numeric = [layout.stack.values]
    else:
        numeric = find_columns([*reading.targets, *request.numeric], headers)
        others = layout.rest if request.columns is None else find_columns(request.columns, headers)
        chosen = {*find_columns(reading.targets, headers), *others}
        kept = [name for name in headers if name in chosen and name not in KEYS]
    roles = Roles(numeric, find_columns(listed(reading.categories), headers))
    read = read_values(replace(table, cells=table.cells[kept]), roles, reading, known, request.refuses_junk)
    columns, notes = dict(read.columns), list(read.notes)
    for name, column in read.columns.items():
        if column.dtype.kind == "f":
            columns[name], about_codes = without_codes(column, name, tracks, reading.no_value)
            notes += about_codes
    return read._replace(columns=columns, notes=notes)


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


def _tracks(ids: pd.Series | str, variables: pd.Series | None, rows: int) -> np.ndarray:
    if variables is not None:
        return (variables + "/" + ids).factorize()[0]
    return np.zeros(rows, dtype=np.int64) if isinstance(ids, str) else ids.factorize()[0]
