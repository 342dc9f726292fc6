"""Columns of text cells. Their index holds line numbers, and an empty cell is ""."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nf_exorobust.data.frames import TEXT

CELLS_SAMPLED = 24
PADDING = ' \t\u00a0"'  # a quote stays in the cell if a space comes before it

_MONTH = r"[^\W\d_]{3,10}\.?"
_WEEKDAY = r"(?:[^\W\d_]{2,13}\.?,? )?"
_DATE_STARTS = (
    r"\d{1,4}[./-] ?\d{1,2}[./-] ?\d{1,4}(?![\d,]|\.\d)",  # 14.01.2031
    r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4},",  # 14.01.2031, 05:00
    r"\d{4}[/-]\d{1,2}$|\d{1,2}[/-]\d{4}$|[01]\d\.(?:19|20)\d\d$",  # 2031-01
    r"\d{4}[ -]?[WwQqMm]\d|[Qq]\d[ /-]?\d{4}$",  # 2031-W01, Q1 2031
    r"\d{8},?[T _:]\d|\d{10}:\d\d$",  # 20310114 05:00
    r"\d{4}[\u5e74\ub144]",  # the Chinese, Japanese and Korean sign for a year
)
_NAMED_MONTH = rf"(?:\d{{1,4}}(?:st|nd|rd|th|\.)?[ /-]?(?:de )?)?({_MONTH})(?:[ /,-]*(?:de )?\d|$)"
_NUMERIC_DATE = re.compile(f"{_WEEKDAY}(?:{'|'.join(_DATE_STARTS)})")
_DATE_WITH_A_NAME = (re.compile(_NAMED_MONTH), re.compile(_WEEKDAY + _NAMED_MONTH))
_NUMBER = re.compile(r"[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?")

_MONTHS = (
    "january januar janvier enero gennaio januari janeiro janner",
    "february februar fevrier février febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_SHORTEST_MONTH = 3  # letters


def month_number(word: str) -> int | None:
    """The month that a name or its first letters stand for, in the languages of western Europe."""
    word = word.lower().rstrip(".")
    found = [number for number, names in enumerate(_MONTHS, start=1) if f" {word}" in f" {names}"]
    return found[0] if len(found) == 1 and len(word) >= _SHORTEST_MONTH else None


def has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def looks_like_date(cell: str) -> bool:
    """Whether a cell starts as a date does. Dates that are one whole number do not."""
    if _NUMERIC_DATE.match(cell):
        return True
    if not has_digit(cell):
        return False
    return any((found := pattern.match(cell)) and month_number(found[1]) for pattern in _DATE_WITH_A_NAME)


def looks_like_number(cell: str) -> bool:
    """Whether a cell is a number with no unit."""
    return _NUMBER.fullmatch(cell) is not None


@lru_cache
def spread_over(count: int) -> np.ndarray:
    """A few places among `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, CELLS_SAMPLED)).astype(int)


def sample_of(cells: pd.Series) -> list[str]:
    """Some of the filled cells, from all over the column, as text."""
    values, places = cells.array, spread_over(len(cells))
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        column = pa.array(values)
        chosen = [column[place].as_py() for place in places.tolist()]  # `take` would first join Arrow's blocks
    else:
        chosen = values[places].dropna().tolist()
    return [text for cell in chosen if cell is not None and (text := str(cell).strip(PADDING))]


def most(flags: list[bool]) -> bool:
    """Whether over half are true."""
    return 2 * sum(flags) > len(flags)


def as_text(cells: pd.Series) -> pd.Series:
    """Any column as text cells, without padding. Whole numbers have no ".0"."""
    if cells.dtype.kind == "f" and (cells.dropna() % 1 == 0).all():
        cells = cells.astype("Int64")
    if not isinstance(cells.dtype, pd.StringDtype) or cells.hasnans:
        cells = cells.astype(TEXT).where(cells.notna(), "")
    return cells.str.strip(PADDING)


def extract(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of an RE2 `pattern`, or "" where it does not match. Far faster than `str.extract`."""
    groups = pc.extract_regex(pa.chunked_array(pa.array(cells, pa.large_string())), pattern)
    columns = [pc.fill_null(column, "") for column in groups.flatten()]
    return (
        pa.table(columns, names=[field.name for field in groups.type])
        .to_pandas(types_mapper=lambda _: TEXT)
        .set_axis(cells.index)
    )


class Distinct(NamedTuple):
    """The different cells of a column, so that each is worked on once.

    Attributes:
        cells: Each on the line where it first appears.
        codes: For each row of the column, its place in `cells`.
        lines: The column's index.
    """

    cells: pd.Series
    codes: np.ndarray
    lines: pd.Index

    @classmethod
    def of(cls, cells: pd.Series) -> Distinct:
        codes, _ = cells.factorize()  # numbered in order of first appearance
        is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
        return cls(cells[is_first], codes, cells.index)

    def to_rows(self, values: pd.Series) -> pd.Series:
        """One value for each distinct cell, as a whole column."""
        return pd.Series(values.array.take(self.codes), self.lines, name=self.cells.name)
