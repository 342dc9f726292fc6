"""The lines under a header that are no rows of the time series."""

import re
from collections.abc import Sequence
from enum import Enum, auto

import pandas as pd

from nf_exorobust.data.files.cells import PADDING, has_digit, looks_like_number
from nf_exorobust.data.files.header import Anchor, Header
from nf_exorobust.data.files.messages import Note, lines_named, quoted
from nf_exorobust.data.files.opening import Body

LONGEST_FOOTER = 50  # lines
_AFTER_THE_DIGITS = chr(ord("9") + 1)
_COMMENT = re.compile(r"#(?!##|N/A|VALUE|REF)")  # and not a spreadsheet's error


class Kind(Enum):
    """What a line with no time is."""

    TEXT = auto()  # a comment, or the header again
    FOOTER = auto()
    VALUES = auto()  # left in, so that its time is refused


def refuse_open_quote(cells: pd.DataFrame, anchor: Anchor, separator: str) -> None:
    """A quote that is never closed makes one cell of all the rows after it."""
    for _, column in cells.items():
        for line, cell in column[column.str.contains("\n", regex=False)].items():
            swallowed = [row.split(separator) for row in cell.splitlines()[1:]]
            if any(len(row) > 1 and anchor.marks([part.strip(PADDING) for part in row]) for row in swallowed):
                raise ValueError(f"Line {line} opens a quote and does not close it. Close it, or remove it.")


def cut_line(body: Body, anchor: Anchor, ends_mid_line: bool) -> int | None:
    """The last line, if it starts as the others do and is the only one that lacks cells."""
    if len(body.cells) < 2 or list(body.short_lines) != [last := body.cells.index[-1]]:
        return None
    first_cells = body.cells[0]
    start = first_cells.iloc[-1].strip(PADDING)
    starts_as_others = start[:1].isdigit() or first_cells.iloc[:-1].str.startswith(start).any()
    has_no_values = body.short_lines[last] <= anchor.column + 1
    return int(last) if start and starts_as_others and (ends_mid_line or has_no_values) else None


def without_other_lines(cells: pd.DataFrame, header: Header) -> tuple[pd.DataFrame, list[Note]]:
    """Drop blank lines, comments, the header where it comes again, and the footer."""
    timeless = _lines_without_a_time(cells, header.anchor)
    if timeless.empty:
        return cells, []
    rows = cells.loc[timeless].apply(lambda column: column.str.strip(PADDING))
    is_blank = (rows == "").all(axis=1)
    last_time = cells.index.difference(timeless).max()
    above = [_without_blanks(row) for row in (header.names, *header.units, *header.titles)]
    kinds = {line: _kind_of(row, header.anchor, above, line > last_time) for line, *row in rows[~is_blank].itertuples()}
    text = [line for line, kind in kinds.items() if kind is Kind.TEXT]
    footer = [line for line, kind in kinds.items() if kind is Kind.FOOTER]
    if len(footer) > LONGEST_FOOTER:  # no footer, so the times get the blame
        footer = []
    notes = [Note(f"Dropped {lines_named(text)}: comments, or the header again.")] if text else []
    if footer:
        notes.append(_about_footer(rows.loc[footer]))
    return cells.drop(index=[*rows.index[is_blank], *text, *footer]), notes


def _lines_without_a_time(cells: pd.DataFrame, anchor: Anchor) -> pd.Index:
    """For speed, a cell that starts with a digit passes unread, except where a footer could say "48 rows"."""
    anchors = cells[anchor.column]
    passes = ((anchors >= "0") & (anchors < _AFTER_THE_DIGITS)).to_numpy(copy=True)
    passes[-LONGEST_FOOTER:] = False
    doubtful = anchors[~passes]
    unfit = [cell for cell in doubtful.unique().tolist() if not anchor.fits(cell.strip(PADDING))]
    return doubtful.index[doubtful.isin(unfit)] if unfit else doubtful.index[:0]


def _kind_of(row: list[str], anchor: Anchor, rows_above: list[list[str]], is_at_the_end: bool) -> Kind:
    filled = _without_blanks(row)
    if filled in rows_above or _COMMENT.match(filled[0]):
        return Kind.TEXT
    may_be_mistyped = has_digit(anchor.cell(row)) and sum(map(has_digit, row)) > 1
    if is_at_the_end and not may_be_mistyped:
        return Kind.FOOTER
    return Kind.TEXT if len(filled) == 1 and not looks_like_number(filled[0]) else Kind.VALUES


def _about_footer(rows: pd.DataFrame) -> Note:
    first_cell, *others = _without_blanks(rows.to_numpy().ravel().tolist())
    text = f"Dropped {lines_named(rows.index.tolist())}, a footer with no time: {quoted(first_cell)}."
    return Note(text, warns=looks_like_number(first_cell) or any(map(has_digit, others)))


def _without_blanks(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell]
