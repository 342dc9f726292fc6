"""What the reader tells the user: refusals, questions and notes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pandas as pd

LINES_NAMED = 3
LONGEST_QUOTE = 60  # characters


class Question(ValueError):
    """The file is sound, but can be read in more than one way. An option settles it."""


class Note(NamedTuple):
    """Something that was done to a file. Python callers are warned if it dropped or changed values unasked."""

    text: str
    warns: bool = False


def cell_at(cells: pd.Series, where: pd.Series) -> str:
    """The start of a message about the first of `cells` at which `where` is true. The index holds line numbers."""
    first = int(where.to_numpy().argmax())
    return f"Line {cells.index[first]}, column {cells.name!r}: {quoted(cells.iloc[first])}"


def quoted(cell: object) -> str:
    """A cell as a message shows it."""
    return repr(str(cell)[:LONGEST_QUOTE])


def lines_named(lines: Sequence[int]) -> str:
    """Such as "line 4" or "lines 4, 7, 9 and 12 more"."""
    named = ", ".join(map(str, lines[:LINES_NAMED]))
    more = f" and {len(lines) - LINES_NAMED:,} more" if len(lines) > LINES_NAMED else ""
    return f"line {named}" if len(lines) == 1 else f"lines {named}{more}"


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put the file's name before any refusal."""
    try:
        yield
    except ValueError as error:
        kind = Question if isinstance(error, Question) else ValueError
        raise kind(f"{path}: {error}") from error
