"""Cells as numbers, or as labels."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nf_exorobust.data.files.cells import Distinct, as_text, extract
from nf_exorobust.data.files.clocks import CLOCK, read_clocks
from nf_exorobust.data.files.messages import Note, Question, cell_at
from nf_exorobust.data.files.names import tidy
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.files.table import Table
from nf_exorobust.data.frames import listed

NO_VALUE = ["", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", ":", "?", "*", "***", "\\n", "<na>"]
NO_VALUE += ["na", "n/a", "n/e", "n.a.", "nan", "null", "none", "nil", "missing", "no data", "not available"]
NO_VALUE += ["nd", "n/d", "n.d.", "nc", "n.c.", "s/d", "k.a.", "k. a.", "n.v.", "n.b.", "nvt", "n.v.t.", "brak"]
NO_VALUE += ["#n/a", "#na", "#nv", "#n/d", "#div/0!", "#value!", "#wert!", "#valeur!", "#ref!", "#num!", "#name?"]
TRUTH = {"true": "1", "false": "0", "wahr": "1", "falsch": "0", "vrai": "1", "faux": "0"}
MARKS = (".", ",")
JUNK = np.inf  # not NaN, which in a column of events would mean "none"
ACCOUNTING_ZEROS = ["$-", "\u00a3-", "\u20ac-", "-\u20ac"]

_CURRENCY = r"(?:us|au|a|c|r|nz|hk)?[$\x{20ac}\x{a3}\x{a5}\x{20b9}\x{20a9}\x{20bd}]|eur|usd|gbp|chf|kr\.?|z\x{142}"
_DRESSED_NUMBER = (
    rf"^(?P<open>\()?(?P<sign>[+-])?(?P<before>{_CURRENCY})?(?P<inner_sign>-)?(?P<digits>[\d.,]+(?:e[+-]?\d+)?|inf|infinity)"
    rf"(?P<last_sign>-)?(?P<after>{_CURRENCY}|%)?(?P<close>\))?$"
)
_SPACES_AND_APOSTROPHES = "[ '\u00a0\u202f\u2009\u2019]"
_CELLS_TRIED = 50


class Roles(NamedTuple):
    """Columns whose type is not left to their cells."""

    numeric: Collection[str]
    labels: Collection[str]


class Values(NamedTuple):
    """The columns of a table as floats or text, and the decimal mark that they showed."""

    columns: dict[str, pd.Series]
    decimal: str | None
    with_junk: list[str]
    notes: list[Note]


class _Figures(NamedTuple):
    """The distinct cells of a column, stripped to their digits and marks."""

    distinct: Distinct
    digits: pd.Series
    is_negative: pd.Series
    unit: pd.Series
    is_empty: pd.Series
    fits: dict[str, pd.Series]  # by decimal mark
    is_whole: np.ndarray  # False for a last cell that may be cut off

    @property
    def is_number(self) -> pd.Series:
        return self.fits["."] | self.fits[","]

    @property
    def marks(self) -> list[str]:
        """Those under which every number can be read."""
        return [mark for mark in MARKS if (self.fits[mark] == self.is_number)[self.is_whole].all()]


def read_values(table: Table, roles: Roles, reading: Reading, known: Spelling, strict: bool) -> Values:
    """Floats for the columns that hold numbers, and text for the others.

    A cell that is no number, among numbers, is an error if `strict`, and `JUNK` if not.
    """
    separator = table.separator
    columns, pending, notes = _sorted(table, roles, reading, in_a_hurry=separator == "," and reading.decimal != ",")
    if separator == "," and any(figures.marks == [","] for figures in pending.values()):  # 1.234 may then be 1234
        columns, pending, notes = _sorted(table, roles, reading, in_a_hurry=False)
    shown = {figures.marks[0] for figures in pending.values() if len(figures.marks) == 1}
    decimal = next(iter(shown)) if len(shown) == 1 else None
    for name, figures in pending.items():
        mark = reading.decimal or _mark_of(figures, separator, decimal, known.decimal)
        columns[name], note = _as_floats(figures, mark, strict, can_be_labels=name not in roles.numeric)
        notes += note
    with_junk = [name for name in pending if (columns[name] == JUNK).any()]
    return Values({name: columns[name] for name in table.cells}, decimal, with_junk, notes)


def _sorted(
    table: Table, roles: Roles, reading: Reading, in_a_hurry: bool
) -> tuple[dict[str, pd.Series], dict[str, _Figures], list[Note]]:
    """The columns that are finished, and those that wait for a decimal mark. `in_a_hurry` assumes a point."""
    no_value = [*NO_VALUE, *map(tidy, listed(reading.no_value))]
    doubtful_line = table.cells.index[-1] if table.ends_mid_line else None
    columns, pending, notes = {}, {}, []
    for name, column in table.cells.items():
        if name in roles.labels:
            columns[name] = _labels(column)
        elif column.dtype.kind in "fiub":
            columns[name] = pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
        elif in_a_hurry and (plain := _plain_numbers(column)) is not None:
            columns[name] = plain
        elif _holds_numbers(figures := _figures(column, no_value, doubtful_line)) or name in roles.numeric:
            pending[name] = figures
        else:
            columns[name], note = _other_column(column, figures)
            notes += note
    return columns, pending, notes


def _labels(cells: pd.Series) -> pd.Series:
    text = as_text(cells)
    return text.mask(text == "")


def _plain_numbers(cells: pd.Series) -> pd.Series | None:
    """The common case, at Arrow's speed. None if any cell needs more care."""
    text = pa.array(cells.array)
    with suppress(pa.ArrowException):
        if pc.min(pc.binary_length(text)).as_py() == 0:
            text = pc.if_else(pc.equal(text, ""), None, text)
        text[:_CELLS_TRIED].cast(pa.float64())  # Arrow is slow to fail on a whole column of words
        return pd.Series(text.cast(pa.float64()).to_numpy(zero_copy_only=False), cells.index, copy=False)
    return None


def _number_pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"  # 1,234,567 or 12,34,567
    return rf"(({grouped}|\d+)({point}\d*)?|{point}\d+)(e[+-]?\d+)?|inf(inity)?"


def _figures(cells: pd.Series, no_value: list[str], doubtful_line: int | None) -> _Figures:
    distinct = Distinct.of(as_text(cells))
    text = distinct.cells.str.lower()
    is_empty = text.isin(no_value)
    text = text.replace(TRUTH).str.replace(_SPACES_AND_APOSTROPHES, "", regex=True)
    text = text.mask(text.isin(ACCOUNTING_ZEROS), "0")
    parts = extract(text.str.replace("[\u2212\u2013]", "-", regex=True), _DRESSED_NUMBER)
    signs = parts["sign"] + parts["inner_sign"] + parts["last_sign"] + parts["open"] + parts["close"]
    is_sound = ~is_empty & signs.isin(["", "+", "-", "()"])  # accountants put a negative number in brackets
    fits = {mark: parts["digits"].str.fullmatch(_number_pattern(mark)) & is_sound for mark in MARKS}
    is_negative, unit = signs.isin(["-", "()"]), parts["before"] + parts["after"]
    return _Figures(distinct, parts["digits"], is_negative, unit, is_empty, fits, text.index != doubtful_line)


def _holds_numbers(figures: _Figures) -> bool:
    """Whether most cells are numbers, or most of the different ones. Letters with 0 for "none" are labels."""
    is_number, is_word = figures.is_number, ~figures.is_number & ~figures.is_empty
    if not is_word.any():
        return True
    if (figures.digits[is_number] == "0").all() and (figures.distinct.cells[is_word].str.len() == 1).all():
        return False
    rows = np.bincount(figures.distinct.codes)
    return bool(rows[is_number].sum() > rows[is_word].sum() or is_number.sum() > is_word.sum())


def _other_column(cells: pd.Series, figures: _Figures) -> tuple[pd.Series, list[Note]]:
    """Times of day become hours since midnight. Other text stays as it is."""
    written = figures.distinct.cells
    if written[~figures.is_empty].str.fullmatch(CLOCK).all():
        with suppress(ValueError):
            hours = read_clocks(written.mask(figures.is_empty, "")) / pd.Timedelta(hours=1)
            note = Note(f"Read the times of day in {cells.name!r} as hours since midnight.")
            return figures.distinct.to_rows(hours.mask(figures.is_empty)), [note]
    if figures.is_number.any():
        return _labels(cells), [Note(f"Read {cells.name!r} as labels, though some are numbers.", warns=True)]
    return _labels(cells), []


def _mark_of(figures: _Figures, separator: str | None, in_this_file: str | None, in_earlier: str | None) -> str:
    """The decimal mark of one column."""
    is_marked = figures.digits.str.contains("[.,]") & figures.fits["."] & figures.fits[","]
    if len(figures.marks) < 2 or not is_marked.any():
        rows = np.bincount(figures.distinct.codes)
        return max(MARKS, key=lambda mark: rows[figures.fits[mark]].sum())
    has_commas = figures.digits[is_marked].str.contains(",").any()
    by_custom = "." if separator == "," and not has_commas else None
    if (mark := in_this_file or by_custom or in_earlier) is None:
        where = cell_at(figures.distinct.cells, is_marked)
        raise Question(f"{where} could have a decimal or a thousands mark. Set decimal (--decimal).")
    return mark


def _as_floats(figures: _Figures, mark: str, strict: bool, can_be_labels: bool) -> tuple[pd.Series, list[Note]]:
    written, fits, notes = figures.distinct.cells, figures.fits[mark], []
    if (is_junk := ~fits & ~figures.is_empty).any():
        problem = f"{cell_at(written, is_junk)} is not a number"
        if figures.is_number[is_junk].iloc[0]:
            problem += f" with the decimal mark {mark!r}. Fix that cell, or check decimal (--decimal)."
        else:
            problem += ". If it means no value, list it in no_value (--no-value)."
            if can_be_labels:
                problem += " If the column holds labels, list that in categories (--categories)."
        if strict:
            raise ValueError(problem)
        notes.append(Note(problem, warns=True))
    units = figures.unit[fits & (figures.unit != "")]
    if units.nunique() > 1:
        where = cell_at(written[fits & (figures.unit != "")], units != units.iloc[0])
        raise ValueError(f"{where} is in another unit than the rows before it. Convert the column to one.")
    if len(units):
        notes.append(Note(f"Left the sign {units.iloc[0]!r} off the numbers in {written.name!r}."))
    group = "," if mark == "." else "."
    plain = figures.digits.where(fits).str.replace(group, "").str.replace(",", ".")
    sizes = pa.array(plain, pa.large_string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    numbers = np.where(is_junk, JUNK, np.where(figures.is_negative, -sizes, sizes))
    return figures.distinct.to_rows(pd.Series(numbers)), notes
