"""A CSV or Parquet file as a table of cells under tidy headers."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import pandas as pd

MAX_FILE_BYTES = 2 * 1024**3
TIME_NAMES = ("ds", "timestamp", "datetime", "date time", "date", "datum", "time", "zeit", "period", "month")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1_000_000


def tidy(name: object) -> str:
    """A header in lower case, with single spaces."""
    return " ".join(str(name).lower().split())


def _key(name: object) -> str:
    return tidy(str(name).replace("_", " "))


def find_column(name: str, headers: Iterable[str]) -> str | None:
    """The header that `name` means. Case, spacing and a trailing unit such as "[MWh] ..." do not matter."""
    headers = list(headers)
    found = [header for header in headers if _key(header) == _key(name)]
    found = found or [header for header in headers if _key(header.replace("(", "[").split("[")[0]) == _key(name)]
    if len(found) > 1:
        raise ValueError(f"{name!r} could mean any of {found}. Give the whole header.")
    return found[0] if found else None


def _layout(text: str) -> tuple[str, int, int]:
    """The separator, the number of records above the header, and the widest record."""
    lines = list(islice(io.StringIO(text[:_SAMPLE_CHARACTERS]), _SAMPLE_LINES))
    samples = {separator: list(csv.reader(lines, delimiter=separator)) for separator in ";\t|,"}

    def agreement(separator: str) -> int:
        return max(Counter(len(row) for row in samples[separator] if len(row) > 1).values(), default=0)

    # Decimal commas split rows evenly too, so a comma has to win clearly.
    separator = max(samples, key=lambda candidate: agreement(candidate) * (0.8 if candidate == "," else 1))
    rows = samples[separator]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = max([count for count, times in Counter(filled).items() if times > 1] or filled, default=0)
    full = [i for i, count in enumerate(filled) if count >= max(2, usual - 1)]  # an index column has no header
    if not full:
        raise ValueError("it has no header with two or more columns, separated by commas, semicolons, tabs or bars")

    def likeness(i: int) -> tuple[bool, bool, bool]:
        words = not any(cell.strip()[:1].isdigit() for cell in rows[i])
        return bool(set(map(_key, rows[i])) & set(TIME_NAMES)), words, filled[i] >= usual

    header = max(full, key=likeness)
    return separator, header, max(map(len, rows[header:]))


def _read_csv(path: Path, encoding: str) -> tuple[pd.DataFrame, str]:
    text = path.read_text(encoding=encoding)
    separator, header, width = _layout(text)
    options = {"dtype": "str", "na_filter": False, "skip_blank_lines": False, "skipinitialspace": separator != "\t"}
    source = io.BytesIO(text.encode())  # a StringIO would hold four bytes a character
    cells = pd.read_csv(source, sep=separator, header=None, names=range(width), skiprows=header, **options)
    cells = cells.fillna("").apply(lambda column: column.str.strip()).set_axis(cells.index + header + 1)
    names, cells = cells.iloc[0], cells.iloc[1:]
    cells = cells[(cells != "").any(axis=1) & (cells != names).any(axis=1)]  # blank rows, and the header again
    if len(cells) and (cells.iloc[0] == "").any() and not cells.iloc[0].str.match(r"[+-]?[\d.,]").any():
        cells = cells.iloc[1:] if cells.iloc[1:2].stack().str.match(r"\d").any() else cells  # a row of units
    if len(spilled := cells[(cells.loc[:, names[names != ""].index[-1] + 1 :] != "").any(axis=1)]):
        raise ValueError(
            f"line {spilled.index[0]} has more cells than the header; quote cells that hold a {separator!r}"
        )
    return cells.set_axis(names, axis=1), separator


def read_table(path: str | Path, encoding: str) -> tuple[pd.DataFrame, str | None]:
    """The file's cells, indexed by line number, and its separator. CSV cells are text; Parquet keeps its types."""
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES >> 30} GiB. Split it, or leave out unused columns.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table, separator = pd.read_parquet(path), None
            table = table.reset_index(
                drop=table.index.names == [None] and not isinstance(table.index, pd.DatetimeIndex)
            )
        else:
            table, separator = _read_csv(path, encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as UTF-8 CSV, or set encoding (--encoding)."
        ) from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path}: {str(error).strip()}.") from error
    table = table.rename(columns=tidy)
    if len(repeated := table.columns[table.columns.duplicated() & (table.columns != "")]):
        raise ValueError(f"{path} has two columns called {repeated[0]!r}. Rename one.")
    return table.loc[:, ~table.columns.duplicated()], separator
