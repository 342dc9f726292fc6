"""How a table lays out its series and variables."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from nf_exorobust.data.files.cells import as_text, looks_like_number, most, sample_of
from nf_exorobust.data.files.names import find_column, matching, need_column, plain_name
from nf_exorobust.data.frames import listed

ID_NAMES = ("uniqueid", "seriesid", "series", "itemid", "id")
VALUE_NAMES = ("value", "values", "data", "obsvalue", "wert", "valeur", "valor")
MOST_VARIABLES = 1000
PANEL_REPEATS = 0.25  # the share of repeated times above which a table holds several series
STRAY_REPEATS = 0.05  # the share that daylight saving and slips can explain
MOST_ID_COLUMNS, MOST_ID_CANDIDATES = 3, 8


class Stack(NamedTuple):
    """The columns of a table that lists one variable under another."""

    names: str
    values: str


def named_id_columns(cells: pd.DataFrame, given: str | Sequence[str] | None, earlier: Sequence[str]) -> list[str]:
    """The columns that the user names, or those of an `earlier` file, or one whose header says so."""
    if given:
        return [need_column(name, cells.columns) for name in listed(given)]
    if earlier and all(name in cells for name in earlier):
        return list(earlier)
    named = [name for wanted in ID_NAMES for name in cells if plain_name(name) == wanted]
    return [name for name in named if not is_row_number(cells[name])][:1]


def is_row_number(cells: pd.Series) -> bool:
    """Whether a column is called "id" and numbers the rows."""
    return cells.name == "id" and len(cells) > 1 and cells.is_unique


def holds_words(cells: pd.Series) -> bool:
    """Whether a column could hold names."""
    return most([any(map(str.isalpha, cell)) and not looks_like_number(cell) for cell in sample_of(cells)])


def find_stack(cells: pd.DataFrame, wanted: Sequence[str]) -> Stack | None:
    """Where the `wanted` names are cells of one column, and not headers."""
    if not wanted or any(matching(name, cells.columns) for name in wanted):
        return None
    for names in cells:
        labels = as_text(cells[names]).unique().tolist()
        if len(labels) <= MOST_VARIABLES and any(matching(name, labels) for name in wanted):
            others = [name for name in cells if name != names]
            called_value = [name for name in others if plain_name(name) in VALUE_NAMES]
            values = called_value or [name for name in others if len(others) == 1 or not holds_words(cells[name])]
            if len(values) == 1:
                return Stack(names, values[0])
    return None


def unstacked(keys: pd.DataFrame, variables: pd.Series, values: pd.Series, keep_copies: bool) -> pd.DataFrame:
    """A column for each variable. A time that one of them has twice gets two rows."""
    names = list(keys.columns)
    cells = keys.assign(variable=variables.array, value=values.array)
    if not keep_copies:
        cells = cells[~cells.duplicated().to_numpy()]
    cells = cells.rename_axis("line").reset_index()
    cells["copy"] = cells.groupby([*names, "variable"]).cumcount()
    wide = cells.pivot(index=[*names, "copy"], columns="variable", values="value")[cells["variable"].unique()]
    lines = cells.groupby([*names, "copy"])["line"].min().reindex(wide.index)
    return wide.rename_axis(columns=None).reset_index(names).set_axis(lines.to_numpy())


def found_id_columns(cells: pd.DataFrame, times: pd.Series, targets: Sequence[str]) -> list[str]:
    """The one column of words that tells the rows of a time apart, if there is such a one."""
    moments = times.to_numpy()
    if (moments[1:] > moments[:-1]).all() or times.duplicated().mean() <= PANEL_REPEATS:
        return []
    spared = {find_column(name, cells.columns) for name in targets}
    words = [name for name in cells if name not in spared and holds_words(cells[name])]
    words = [name for name in words if 1 < cells[name].nunique() <= len(cells) / 2]
    telling = [name for name in words if _tell_apart(cells[[name]], times)]
    fewest = min((cells[name].nunique() for name in telling), default=0)
    return [name for name in telling if cells[name].nunique() == fewest][:1]


def suggested_id_columns(cells: pd.DataFrame, times: pd.Series, known: list[str]) -> list[str]:
    """The `known` columns and the fewest others, of any type, that would tell the rows of a time apart."""
    counts = {name: cells[name].nunique() for name in cells}
    most_series = 2 * times.value_counts().max()
    candidates = [name for name in cells if name not in known and 1 < counts[name] <= most_series]
    for size in range(1, MOST_ID_COLUMNS + 1):
        for names in combinations(candidates[:MOST_ID_CANDIDATES], size):
            columns = cells[[*known, *names]]
            if len(columns.drop_duplicates()) <= most_series and _tell_apart(columns, times):
                return [*known, *names]
    return []


def _tell_apart(columns: pd.DataFrame, times: pd.Series) -> bool:
    """Whether few rows share their time and these cells. Some may, in the hour that comes twice."""
    keys = columns.set_axis(range(columns.shape[1]), axis=1).assign(time=times.array)
    return bool(keys.duplicated().mean() < STRAY_REPEATS)


def series_names(cells: pd.DataFrame, id_columns: Sequence[str]) -> pd.Series:
    """Each row's series. Several columns are joined with a slash."""
    parts = [as_text(cells[name]) for name in id_columns]
    ids = reduce(lambda left, right: left + "/" + right, parts)
    if (is_blank := ids == "/" * (len(parts) - 1)).any():
        raise ValueError(f"Line {is_blank.idxmax()} names no series in {list(id_columns)}. Fill it in, or remove it.")
    return ids
