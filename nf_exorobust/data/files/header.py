"""Where in a sheet the time series begins: under its titles, its header and any row of units."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from nf_exorobust.data.files.cells import PADDING, looks_like_date, looks_like_number, spread_over
from nf_exorobust.data.files.messages import quoted
from nf_exorobust.data.files.names import PLAIN_TIME_NAMES, TIME_WORDS, YEAR_WORDS, matching, plain_name, says

HEADER_ROWS = 4  # the names, with units, codes and the like around them
TIMES_IN_A_HEADER = 7  # a row with this many runs across time
DIGITS_IN_A_DATE = 5  # or more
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


class Likeness(NamedTuple):
    """How much a row looks like the header. The first field weighs most."""

    is_wide_enough: bool  # an index column has no name
    has_a_wanted_name: bool
    has_no_dates: bool
    plainly_names_the_time: bool
    mentions_time: bool
    touches_the_values: bool  # no blank line cuts it off
    is_full: bool


def find_header(head: Rows, wanted: Sequence[str], given: int | None) -> Header:
    """The header on the `given` line, or the likeliest one. `wanted` are columns that the user asked for."""
    stripped = {line: [cell.strip(PADDING) for cell in row] for line, row in head.items()}
    rows = {line: row for line, row in stripped.items() if any(row)}
    if given is not None and given not in rows:
        raise ValueError(f"Line {given} is empty, or too far down to be the header. Check header (--header).")

    def header_on(line: int, last_line: int, anchor: Anchor) -> Header:
        titles = [row for number, row in rows.items() if number < line]
        units = [row for number, row in rows.items() if line < number <= last_line]
        return Header(anchor, line, last_line, rows[line], titles, units)

    if (line := _line_of_times(rows, given)) is not None:
        return header_on(line, line, Anchor(0, bool))  # each row starts with the name of a series
    below = {line: row for line, row in rows.items() if line > (given or 0)}
    anchors = _full_columns(list(below.values()))
    if not anchors:
        raise ValueError(_why_no_table(rows))
    first = _first_line_of_values(below, anchors[0])
    line = last_line = given or _likeliest(rows, first, anchors[0], wanted)
    for number in (number for number in rows if line < number < first):
        if any(_holds_values(rows[number], anchor) for anchor in anchors):
            break
        last_line = number
    return header_on(line, last_line, max(anchors, key=lambda anchor: _names_time(anchor.cell(rows[line]))))


def years_among(cells: Sequence[str]) -> list[str]:
    """The cells that are years, if those follow each other."""
    years = [cell for cell in cells if len(cell) == 4 and re.fullmatch(r"(19|20)\d\d", cell)]
    return years if all(int(later) == int(year) + 1 for year, later in pairwise(years)) else []


def _line_of_times(rows: Rows, given: int | None) -> int | None:
    """The header, if it is the first wide row and its cells are dates or years."""
    line = given or next((line for line, row in rows.items() if _count_filled(row) >= TIMES_IN_A_HEADER), None)
    if line is None:
        return None
    times = max(sum(map(looks_like_date, rows[line])), len(years_among(rows[line])))
    return line if times >= TIMES_IN_A_HEADER else None


def _why_no_table(rows: Rows) -> str:
    if not rows:
        return "It is empty: it has no header and no rows."
    line, row = next(iter(rows.items()))
    if row[0].startswith(("<", "{", "[")):
        return f"Line {line} starts with {quoted(row[0])}, as a web page or an error message does. Download it again."
    if any(len(row) > 1 for row in rows.values()):
        return f"There are no rows with a time under line {line}. Check the download."
    return (
        f"Line {line} is not a header with commas, semicolons, tabs or bars between its columns: {quoted(row[0])}. "
        "Set separator (--separator), or save it as CSV."
    )


def _full_columns(rows: list[list[str]]) -> list[Anchor]:
    """The columns that most rows fill with dates or, if there is none, with numbers."""
    sample = [row for place in spread_over(len(rows)) if len(row := rows[place]) > 1]
    dates, numbers = ([0] * max(map(len, sample), default=0) for _ in range(2))
    for row in sample:
        for column, cell in enumerate(row):
            is_number = looks_like_number(cell)
            numbers[column] += is_number
            dates[column] += (not is_number or cell.count(".") > 1) and looks_like_date(cell)  # 14.01.2031 is both
    fullest = max([*dates, *numbers], default=0)
    for counts, fits in ((dates, looks_like_date), (numbers, looks_like_number)):
        if anchors := [Anchor(column, fits) for column, count in enumerate(counts) if 2 * count > fullest]:
            return anchors
    return []


def _first_line_of_values(rows: Rows, anchor: Anchor) -> int:
    """Where full rows with a time begin to follow each other. A title may hold a date or a number too."""
    sizes = {line: _count_filled(row) for line, row in rows.items() if anchor.marks(row)}
    usual = median_low(sizes.values())
    runs = (line for line, following in pairwise(rows) if sizes.get(line, 0) >= usual and following in sizes)
    return next(runs, max(sizes))


def _holds_values(row: list[str], anchor: Anchor) -> bool:
    """Whether a row under the header is more than units, even if its time is mistyped."""
    has_a_time = anchor.marks(row) or sum(map(str.isdigit, anchor.cell(row))) >= DIGITS_IN_A_DATE
    return has_a_time or 2 * sum(map(looks_like_number, row)) >= _count_filled(row)


def _count_filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _names_time(name: str) -> tuple[bool, bool]:
    """Whether a header plainly names the time, and whether it mentions it."""
    return plain_name(name) in PLAIN_TIME_NAMES, says(name, TIME_WORDS | YEAR_WORDS)


def _likeliest(rows: Rows, first: int, anchor: Anchor, wanted: Sequence[str]) -> int:
    """Among the last rows above the values. Of equals the upper one wins, since units stand under names."""
    above = [line for line, row in rows.items() if line < first and not anchor.marks(row)]
    candidates = [line for line in above if len(rows[line]) > 1][-HEADER_ROWS:]
    if not candidates:
        raise ValueError(
            f"Line {first} holds values, and no header is above it. Add a line that names the columns, or check "
            "separator (--separator)."
        )
    width = _count_filled(rows[first])

    def likeness(line: int) -> Likeness:
        row = rows[line]
        is_full = _count_filled(row) >= width
        plainly, mentions = _names_time(anchor.cell(row))
        return Likeness(
            is_wide_enough=_count_filled(row) >= width - 1 and len(row) > anchor.column,
            has_a_wanted_name=any(matching(name, row) for name in wanted),
            has_no_dates=not any(map(looks_like_date, row)),
            plainly_names_the_time=is_full and plainly,
            mentions_time=is_full and mentions,
            touches_the_values=all(number in rows for number in range(line, candidates[-1])),
            is_full=is_full,
        )

    return max(candidates, key=likeness)
