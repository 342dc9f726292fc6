"""Files as rows of cells. Libraries do the work: fsspec unpacks, CleverCSV finds the separator, and Arrow and
calamine parse."""

import csv
import datetime as dt
import io
import lzma
import string
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import clevercsv
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import python_calamine

from nf_exorobust.data.files.cells import spread_over
from nf_exorobust.data.files.options import Reading
from nf_exorobust.data.frames import TEXT

MAX_FILE_BYTES = 2 * 1024**3
BYTES_IN_A_NUMBER = 8
HEAD_LINES = 300  # the header is among these
SEPARATORS = [",", ";", "\t", "|"]
LINES_FOR_SEPARATOR, CHARACTERS_FOR_SEPARATOR = (2, 12), 400  # fewer lines do, if they are long
PARQUET_ENDINGS = (".parquet", ".pq")
WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WORKBOOK_STARTS = (b"PK", b"\xd0\xcf")  # some sites call a text file .xls
_BLOCK_BYTES = 4 * 1024**2  # no line may be longer
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, pa.ArrowException)


class Body(NamedTuple):
    """The rows under a header.

    Attributes:
        cells: Text, with line numbers for an index. The columns count from 0.
        short_lines: The number of cells on each line that has fewer than most.
    """

    cells: pd.DataFrame
    short_lines: dict[int, int]


class Sheet(NamedTuple):
    """A text file or one sheet of a workbook.

    Attributes:
        head: The first rows, by the number of the line on which each ends.
        below: Gives the rows under a line.
        separator: None in a workbook.
        ends_mid_line: Whether no line break ends the file.
    """

    head: dict[int, list[str]]
    below: Callable[[int], Body]
    separator: str | None = None
    ends_mid_line: bool = False
    has_quotes: bool = False


def refuse_size(size: int) -> None:
    """Raise if a file, or what it unpacks to, is too large."""
    if size > MAX_FILE_BYTES:
        raise ValueError(f"It holds over {MAX_FILE_BYTES >> 30} GiB. Split it, or leave out unused columns.")


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turn the libraries' errors into one refusal."""
    try:
        yield
    except PermissionError:
        raise
    except (*_DAMAGE, python_calamine.CalamineError) as error:
        raise ValueError(f"It is damaged or cut off ({error}). Download it again.") from error


def is_parquet(path: Path) -> bool:
    """Whether `path` is a Parquet file, or a folder of them."""
    return path.is_dir() or path.suffix.lower() in PARQUET_ENDINGS


def is_workbook(path: Path) -> bool:
    """Whether `path` is a spreadsheet in a format of its own."""
    with path.open("rb") as file:
        return path.suffix.lower() in WORKBOOK_ENDINGS and file.read(2) in _WORKBOOK_STARTS


def open_parquet(path: Path) -> pd.DataFrame:
    """The typed columns, with an index that means something among them. Rows count from 1."""
    from pyarrow import dataset

    if path.is_dir() and not any(file.suffix.lower() in PARQUET_ENDINGS for file in path.rglob("*")):
        raise ValueError("It is a folder with no Parquet files. Name the files in it.")
    parts = dataset.dataset(path.resolve(), format="parquet", partitioning="hive")
    refuse_size(sum(group.total_byte_size for part in parts.get_fragments() for group in part.row_groups))
    refuse_size(parts.count_rows() * len(parts.schema) * BYTES_IN_A_NUMBER)  # repeated values are stored once
    frame = parts.to_table().to_pandas(date_as_object=False)
    counts_rows = frame.index.names == [None] and frame.index.dtype.kind != "M"
    frame = frame.reset_index(drop=counts_rows)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def open_workbook(path: Path, only: str | None) -> dict[str, Sheet]:
    """The sheets by name, or the `only` one."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            refuse_size(sum(member.file_size for member in archive.infolist()))
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if only is None or name.lower() == str(only).lower()]
        if not names:
            raise ValueError(f"There is no sheet {only!r}. Set sheet (--sheet) to one of {book.sheet_names}.")
        return {
            name: _sheet_of(book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False))
            for name in names
        }


def _sheet_of(rows: list[list]) -> Sheet:
    def below(line: int) -> Body:
        text = [list(map(_cell_text, row)) for row in rows[line:]]
        return Body(pd.DataFrame(text, pd.RangeIndex(line + 1, len(rows) + 1), dtype=TEXT), {})

    return Sheet({line: list(map(_cell_text, row)) for line, row in enumerate(rows[:HEAD_LINES], start=1)}, below)


def _cell_text(cell: object) -> str:
    """A workbook's cell as text that can be read in only one way. So 1.234 is "1234e-3", with no decimal mark."""
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        sign, digits, exponent = Decimal(repr(cell)).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    if isinstance(cell, dt.datetime):  # times are fractions of a day there, and drift when they are added up
        return str((cell + dt.timedelta(seconds=0.5)).replace(microsecond=0))
    if isinstance(cell, dt.timedelta):
        return "{}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60))
    return str(cell)


def open_text(path: Path, reading: Reading) -> Sheet:
    """A file of separated values, which may be compressed."""
    content = _as_utf8(_unpacked(path), reading.encoding)
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), HEAD_LINES))
    separator = reading.separator or _separator_of(lines)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head = {}
    for row in rows:
        head[rows.line_num] = row

    def below(line: int) -> Body:
        start = len("".join(lines[:line]).encode())
        widths = Counter(len(row) for number, row in head.items() if number > line and len(row) > 1)
        width = max(widths, key=widths.__getitem__, default=len(head[line]))
        return _parse(pa.py_buffer(content)[start:], separator, width, first_line=line + 1)

    return Sheet(head, below, separator, ends_mid_line=not content.endswith((b"\n", b"\r")), has_quotes=b'"' in content)


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            if len(names := archive.namelist()) != 1:
                raise ValueError(f"It holds the files {names}. Unpack it, and name the ones to read.")
    with fsspec.filesystem("file").open(path.resolve(), compression="infer") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    refuse_size(len(content))
    return content


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding is None and content.isascii():  # saves two copies
        return content
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff").replace("\u00a0", " ").encode()
    except LookupError as error:
        raise ValueError(f"There is no encoding {encoding!r}. Use a name such as cp1252 or utf-16.") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = (
            f"Line {line} is not {encoding or 'UTF-8'} text. Set encoding (--encoding): cp1252 and utf-16 are common."
        )
        raise ValueError(message) from error


def _separator_of(lines: list[str]) -> str:
    """Judged on the lines with the most digits, and on the one above the first such, which is the likely header.

    Titles and footers have punctuation of their own.
    """
    filled = [line.rstrip("\r\n") + "\n" for line in lines if line.strip()]
    if not filled:
        return SEPARATORS[0]

    def digits(line: str) -> int:
        return sum(map(line.count, string.digits))

    spread = [filled[place] for place in spread_over(len(filled))] if len(lines) == HEAD_LINES else filled
    fullest = sorted(spread, key=digits, reverse=True)
    count = np.clip(CHARACTERS_FOR_SEPARATOR // len(fullest[0]), *LINES_FOR_SEPARATOR)
    is_rich = (2 * digits(line) >= digits(fullest[0]) for line in filled)
    first_of_values = next((place for place, pair in enumerate(pairwise(is_rich)) if all(pair)), 0)
    sample = dict.fromkeys([filled[max(0, first_of_values - 1)], *fullest[:count]])
    dialect = clevercsv.Detector().detect("".join(sample).replace("\0", ""), SEPARATORS)
    return (dialect and dialect.delimiter) or SEPARATORS[0]


def _parse(content: pa.Buffer, separator: str, width: int, first_line: int) -> Body:
    """Arrow takes the rows of the usual `width`, and hands back the others."""
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[first_line + row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        content if content.size else pa.py_buffer(b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),  # keeps row numbers
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    lines = pd.RangeIndex(first_line, first_line + len(table) + len(odd))
    columns = {number: pd.array(column, dtype=TEXT) for number, column in enumerate(table.columns)}
    if not odd:
        return Body(pd.DataFrame(columns, lines, copy=False), {})
    rows = {
        line: next(csv.reader([text], delimiter=separator, skipinitialspace=True), []) for line, text in odd.items()
    }
    widest = 2 * width  # one very long line must not widen every row
    padded = [[*row[:widest], *[""] * (widest - len(row)), "".join(row[widest:])] for row in rows.values()]
    usual = pd.DataFrame(columns, lines[~np.isin(lines, list(odd))])
    others = pd.DataFrame(padded, list(rows), dtype=TEXT)
    others = others.loc[:, (others.columns < width) | (others != "").any()]
    cells = pd.concat([usual, others]).sort_index().fillna("")
    return Body(cells, {line: len(row) for line, row in rows.items() if len(row) < width})
