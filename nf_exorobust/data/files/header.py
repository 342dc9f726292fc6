"""Where in a sheet the time series begins: under its titles, its header and any row of units."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from nf_exorobust.data.files.cells import PADDING, looks_like_date, looks_like_number, spread_over
from nf_exorobust.data.files.names import DATE_WORDS, TIME_WORDS, matching, plain_name, says

HEADER_ROWS = 4  # the names, with units, codes and the like around them
DATES_IN_A_HEADER = 7  # a row with this many runs across time
Rows = dict[int, list[str]]


class Anchor(NamedTuple):
    """A column that every row of the series fills, and so tells those rows from titles and footers."""

    column: int
    fits: Callable[[str], bool]

    def cell(self, row: Sequence[str]) -> str:
        return row[self.column] if self.column < len(row) else ""

    def marks(self, row: Sequence[str]) -> bool:
        return self.fits(self.cell(row))


class Header(NamedTuple):
    """The top of a table.

    Attributes:
        line: That of the names.
        last_line: That of the last row of units, or of the names.
        names: As written.
        titles: The rows above.
        units: The rows between the names and the values.
    """

    anchor: Anchor
    line: int
    last_line: int
    names: list[str]
    titles: list[list[str]]
    units: list[list[str]]


def find_header(head: Rows, wanted: Sequence[str], given: int | None) -> Header:
    """The header on the `given` line, or the likeliest one. `wanted` are columns that the user asked for."""
    stripped = {line: [cell.strip(PADDING) for cell in row] for line, row in head.items()}
    rows = {line: row for line, row in stripped.items() if any(row)}
    if given is not None and given not in rows:
        raise ValueError(f"Line {given} is empty, or too far down to be the header. Check header (--header).")
    below = {line: row for line, row in rows.items() if line > (given or 0)}
    anchor = _find_anchor(list(below.values()))
    if anchor is None:
        raise ValueError(_why_no_table(rows))
    first = _first_line_of_values(below, anchor)
    line = given or _likeliest(rows, first, anchor, wanted)
    last_line = line
    for number, row in rows.items():
        if line < number < first:
            if anchor.marks(row) or _holds_values(row):
                break
            last_line = number
    titles = [row for number, row in rows.items() if number < line]
    units = [row for number, row in rows.items() if line < number <= last_line]
    return Header(anchor, line, last_line, rows[line], titles, units)


def _why_no_table(rows: Rows) -> str:
    if not rows:
        return "It is empty: it has no header and no rows."
    line, row = next(iter(rows.items()))
    if row[0].startswith(("<", "{", "[")):
        return f"Line {line} starts with {row[0][:60]!r}, as a web page or an error message does. Download it again."
    if any(len(row) > 1 for row in rows.values()):
        return f"There are no rows with a time under line {line}. Check the download."
    return (
        f"Line {line} is not a header with commas, semicolons, tabs or bars between its columns: {row[0][:60]!r}. "
        "Set separator (--separator), or save it as CSV."
    )


def _find_anchor(rows: list[list[str]]) -> Anchor | None:
    """The first column of dates or, if there is none, of numbers."""
    sample = [rows[place] for place in spread_over(len(rows))]
    sample = [row for row in sample if len(row) > 1]
    dates, numbers = ([0] * max(map(len, sample), default=0) for _ in range(2))
    for row in sample:
        is_number = list(map(looks_like_number, row))
        is_date = [
            (not number or "." in cell) and looks_like_date(cell) for cell, number in zip(row, is_number, strict=True)
        ]
        if sum(is_date) < DATES_IN_A_HEADER:
            for column in range(len(row)):
                dates[column] += is_date[column]
                numbers[column] += is_number[column]
    fullest = max([*dates, *numbers], default=0)
    if 2 * max(dates, default=0) > fullest:
        return Anchor(dates.index(max(dates)), looks_like_date)
    return next((Anchor(at, looks_like_number) for at, count in enumerate(numbers) if 2 * count > fullest), None)


def _first_line_of_values(rows: Rows, anchor: Anchor) -> int:
    """Where full rows with a time begin to follow each other. A title may hold a date or a number too."""
    sizes = {line: _filled(row) for line, row in rows.items() if anchor.marks(row)}
    usual = median_low(sizes.values())
    runs = (line for line, following in pairwise(rows) if sizes.get(line, 0) >= usual and following in sizes)
    return next(runs, max(sizes))


def _holds_values(row: list[str]) -> bool:
    return 2 * sum(map(looks_like_number, row)) >= _filled(row)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _likeliest(rows: Rows, first: int, anchor: Anchor, wanted: Sequence[str]) -> int:
    """Among the last rows above the values. Of equals the upper one wins, since units stand under names."""
    above = [line for line, row in rows.items() if line < first and not anchor.marks(row)]
    candidates = [line for line in above if len(rows[line]) > 1][-HEADER_ROWS:]
    if not candidates:
        raise ValueError(f"Line {first} holds values, and no header is above it. Add a line that names the columns.")
    width = _filled(rows[first])

    def likeness(line: int) -> tuple[bool, ...]:
        row = rows[line]
        time_name = anchor.cell(row)
        return (
            _filled(row) >= width - 1 and len(row) > anchor.column,  # an index column has no name
            any(matching(name, row) for name in wanted),
            not any(map(looks_like_date, row)),
            _filled(row) >= width and plain_name(time_name) in DATE_WORDS | {"ds", "time"},
            _filled(row) >= width and says(time_name, TIME_WORDS),
            all(number in rows for number in range(line, candidates[-1])),  # no blank line cuts it off
            _filled(row) >= width,
        )

    return max(candidates, key=likeness)
