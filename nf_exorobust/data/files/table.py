"""A file as one table: tidy headers over the rows of the time series, and nothing else."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from nf_exorobust.data.files import opening
from nf_exorobust.data.files.cells import PADDING, looks_like_date
from nf_exorobust.data.files.header import Header, find_header
from nf_exorobust.data.files.messages import Note, Question
from nf_exorobust.data.files.names import matching, tidy
from nf_exorobust.data.files.opening import Sheet
from nf_exorobust.data.files.options import Reading
from nf_exorobust.data.files.other_lines import cut_line, refuse_open_quote, without_other_lines

UNNAMED_TIMES = "ds"


@dataclass(frozen=True)
class Table:
    """The rows of one file.

    Attributes:
        cells: With line numbers for an index. They are text, except in Parquet.
        separator: None in a workbook and in Parquet.
        remarks: The cells of the titles, and the unit of the times.
        cut_at: The last line, if it was cut off and so left out.
        ends_mid_line: Whether no line break ends the file.
    """

    cells: pd.DataFrame
    separator: str | None = None
    remarks: list[str] = field(default_factory=list)
    cut_at: int | None = None
    ends_mid_line: bool = False
    notes: list[Note] = field(default_factory=list)


def read_table(path: Path, reading: Reading, wanted: Sequence[str]) -> Table:
    """`wanted` are the columns that the user asked for. They help to find the sheet and the header."""
    with opening.reporting_damage():
        opening.refuse_size(path.stat().st_size)
        if opening.is_parquet(path):
            frame = opening.open_parquet(path)
            table = Table(frame.set_axis(_distinct_names(list(map(str, frame.columns)), wanted), axis=1))
        elif opening.is_workbook(path):
            table = _from_workbook(path, reading, wanted)
        else:
            sheet = opening.open_text(path, reading)
            table = _under(find_header(sheet.head, wanted, reading.header), sheet, wanted)
    if table.cells.empty:
        raise ValueError("There are no rows under the header. Check the download.")
    return table


def _from_workbook(path: Path, reading: Reading, wanted: Sequence[str]) -> Table:
    sheets = opening.open_workbook(path, reading.sheet)
    headers = {}
    for name, sheet in sheets.items():
        try:
            headers[name] = find_header(sheet.head, wanted, reading.header)
        except ValueError:  # a sheet of notes
            if len(sheets) == 1:
                raise
    with_wanted = [name for name, header in headers.items() if any(matching(one, header.names) for one in wanted)]
    likely = with_wanted or list(headers)
    if len(likely) != 1:
        raise Question(f"It has the sheets {likely or list(sheets)}. Set sheet (--sheet) to the one to read.")
    name = likely[0]
    table = _under(headers[name], sheets[name], wanted)
    return replace(table, notes=[Note(f"Read the sheet {name!r}."), *table.notes])


def _under(header: Header, sheet: Sheet, wanted: Sequence[str]) -> Table:
    body = sheet.below(header.last_line)
    if sheet.has_quotes and sheet.separator:
        refuse_open_quote(body.cells, header.anchor, sheet.separator)
    cut_at = cut_line(body, header.anchor, sheet.ends_mid_line)
    cells = body.cells if cut_at is None else body.cells.drop(index=cut_at)
    notes = []
    if header.titles or header.units:
        notes.append(
            Note(f"Took line {header.line} for the header, and read the values from line {header.last_line + 1}.")
        )
    if cut_at is not None:
        notes.append(Note(f"Dropped line {cut_at}, which is cut off.", warns=True))
    if header.anchor.column in cells:
        cells, dropped = without_other_lines(cells, header)
        notes += dropped
    named = _named(cells, header, sheet.separator, wanted)
    remarks = [*map(header.anchor.cell, header.units), *(cell for row in header.titles for cell in row)]
    return Table(named, sheet.separator, remarks, cut_at, sheet.ends_mid_line, notes)


def _named(cells: pd.DataFrame, header: Header, separator: str | None, wanted: Sequence[str]) -> pd.DataFrame:
    """Under the header's names. A column without one is left out, unless it holds the dates."""
    names = dict(enumerate(header.names))
    if header.anchor.fits is looks_like_date and not names.get(header.anchor.column):
        names[header.anchor.column] = UNNAMED_TIMES
    names = {column: name for column, name in names.items() if name}
    for column in cells.columns[cells.columns > max(names)] if separator else []:
        if (spilt := cells[column].str.strip(PADDING) != "").any():
            raise ValueError(
                f"Line {spilt.idxmax()} has more cells than the header on line {header.line}. Quote the cells that "
                f"hold a {separator!r}, or check separator (--separator) and header (--header)."
            )
    if list(names) != list(cells.columns):
        cells = cells.reindex(columns=list(names), fill_value="")
    return cells.set_axis(_distinct_names(list(names.values()), wanted), axis=1)


def _distinct_names(names: list[str], wanted: Sequence[str]) -> list[str]:
    """Tidy names. The second "flag" becomes "flag 2", unless the user asks for "flag"."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in map(tidy, names):
        seen[name] += 1
        if seen[name] > 1 and any(matching(one, [name]) for one in wanted):
            raise ValueError(f"The header has two columns called {name!r}. Rename one.")
        distinct.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return distinct
