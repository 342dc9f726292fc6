"""A file as one table: tidy headers over the rows of the time series, and nothing else."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from nf_exorobust.data.files import opening
from nf_exorobust.data.files.cells import PADDING, looks_like_date, looks_like_number
from nf_exorobust.data.files.header import Header, find_header
from nf_exorobust.data.files.messages import Note, Question, lines_named, quoted
from nf_exorobust.data.files.names import matching, tidy
from nf_exorobust.data.files.opening import Body, Sheet
from nf_exorobust.data.files.options import Reading

LONGEST_FOOTER = 50  # lines
UNNAMED_TIMES = "ds"
_COMMENT = re.compile(r"#(?!##|N/A|VALUE|REF)")  # and not a spreadsheet's error
_SAYS_UTC = re.compile(r"(?:^|.* in |time ?zone:? ?)((?:UTC|GMT) ?(?:[+-]\d\d?(?::?\d\d)?)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The rows of one file.

    Attributes:
        cells: With line numbers for an index. They are text, except in Parquet.
        separator: None in a workbook and in Parquet.
        stated_zone: Such as "UTC" or "GMT+1", if a title or a row of units says so.
        cut_at: The last line, if it was cut off and so left out.
        ends_mid_line: Whether no line break ends the file.
    """

    cells: pd.DataFrame
    separator: str | None = None
    stated_zone: str | None = None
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
    cut_at = _cut_line(body, header, sheet.ends_mid_line)
    cells = body.cells if cut_at is None else body.cells.drop(index=cut_at)
    notes = []
    if header.titles or header.units:
        notes.append(Note(f"The header is line {header.line}, and the values start after line {header.last_line}."))
    if cut_at is not None:
        notes.append(Note(f"Dropped line {cut_at}, which is cut off.", warns=True))
    if header.anchor.column in cells:
        cells, dropped = _without_other_lines(cells, header)
        notes += dropped
    named = _named(cells, header, sheet.separator, wanted)
    return Table(named, sheet.separator, _stated_zone(header), cut_at, sheet.ends_mid_line, notes)


def _cut_line(body: Body, header: Header, ends_mid_line: bool) -> int | None:
    """The last line, if it starts as the others do and is the only one that lacks cells."""
    if len(body.cells) < 2 or list(body.short_lines) != [last := body.cells.index[-1]]:
        return None
    first_cells = body.cells[0]
    start = first_cells.iloc[-1].strip(PADDING)
    starts_as_others = start[:1].isdigit() or first_cells.iloc[:-1].str.startswith(start).any()
    has_no_values = body.short_lines[last] <= header.anchor.column + 1
    return int(last) if start and starts_as_others and (ends_mid_line or has_no_values) else None


def _without_other_lines(cells: pd.DataFrame, header: Header) -> tuple[pd.DataFrame, list[Note]]:
    """Drop blank lines, comments, the header where it comes again, and the footer."""
    anchors = cells[header.anchor.column]
    starts_with_digit = ((anchors >= "0") & (anchors < ":")).to_numpy(copy=True)  # ":" follows "9"
    starts_with_digit[-LONGEST_FOOTER:] = False  # a footer may: "48 rows"
    doubtful = anchors[~starts_with_digit]
    unfit = [cell for cell in doubtful.unique().tolist() if not header.anchor.fits(cell.strip(PADDING))]
    if not unfit:
        return cells, []
    unmarked = doubtful.index[doubtful.isin(unfit)]

    rows = cells.loc[unmarked].apply(lambda column: column.str.strip(PADDING))
    last_marked = cells.index.difference(unmarked).max()
    known = [_filled(row) for row in (header.names, *header.units, *header.titles)]
    text, footer = [], []
    is_blank = (rows == "").all(axis=1)
    for line, *row in rows[~is_blank].itertuples():
        filled = _filled(row)
        if filled in known or _COMMENT.match(filled[0]):
            text.append(line)
        elif line > last_marked and not _may_be_mistyped(row, header):
            footer.append(line)
        elif len(filled) == 1 and not looks_like_number(filled[0]):
            text.append(line)
    if len(footer) > LONGEST_FOOTER:  # no footer, so the times get the blame
        footer = []
    notes = [Note(f"Dropped {lines_named(text)}: comments, or the header again.")] if text else []
    if footer:
        words = _filled(rows.loc[footer[0]].tolist())
        has_values = any(looks_like_number(cell) for cell in rows.loc[footer].to_numpy().ravel())
        notes.append(Note(f"Dropped {lines_named(footer)}, a footer with no time: {quoted(words[0])}.", has_values))
    return cells.drop(index=[*rows.index[is_blank], *text, *footer]), notes


def _may_be_mistyped(row: Sequence[str], header: Header) -> bool:
    """Whether a row could be one of values whose time is wrong, and so is no footer."""
    return any(map(str.isdigit, header.anchor.cell(row))) and any(map(looks_like_number, row))


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell]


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


def _stated_zone(header: Header) -> str | None:
    cells = [*map(header.anchor.cell, header.units), *(cell for row in header.titles for cell in row)]
    stated = [found[1] for cell in cells if (found := _SAYS_UTC.match(cell))]
    return stated[0] if stated else None
