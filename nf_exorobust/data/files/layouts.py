"""How a table lays out its series and variables."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.files.cells import as_text, looks_like_date, looks_like_number, month_number, most, sample_of
from nf_exorobust.data.files.header import DATES_IN_A_HEADER
from nf_exorobust.data.files.messages import Note
from nf_exorobust.data.files.names import find_column, matching, need_column, plain_name
from nf_exorobust.data.files.time_parts import Part, part_named
from nf_exorobust.data.frames import listed

ID_NAMES = ("uniqueid", "seriesid", "series", "itemid", "id")
VALUE, VALUE_NAMES = "value", ("value", "values", "data", "obsvalue", "wert", "valeur", "valor")
MOST_VARIABLES = 1000
PANEL_REPEATS = 0.25  # the share of repeated times above which a table holds several series
MOST_ID_COLUMNS, MOST_ID_CANDIDATES = 3, 8
FEWEST_HOURS_ACROSS = 23
_HOUR_HEADER = re.compile(r"(?:h|he|hr|hour)?[ _]?(\d\d?(?::\d\d)?)")


class Stack(NamedTuple):
    """The columns of a table that lists one variable under another."""

    names: str
    values: str


def unfolded(cells: pd.DataFrame, wanted: Sequence[str]) -> tuple[pd.DataFrame, list[Note]]:
    """A table whose headers are months, hours or dates, with a row for each cell. Others stay as they are."""
    if len(cells.columns) < DATES_IN_A_HEADER:
        return cells, []
    months = {name: str(number) for name in cells if (number := month_number(name))}
    hours = {name: found[1] for name in cells if (found := _HOUR_HEADER.fullmatch(name))}
    dates = {name: name.upper() for name in cells if looks_like_date(name)}
    has_year = any(part_named(name) is Part.YEAR for name in cells)
    if len(set(months.values())) == len(months) == 12 and has_year:
        part, across = "month", months
    elif len(hours) >= FEWEST_HOURS_ACROSS and max(int(hour.split(":")[0]) for hour in hours.values()) <= 25:
        part, across = "hour", hours
    elif len(dates) >= DATES_IN_A_HEADER:
        part, across = "date", dates
    else:
        return cells, []
    if any(matching(name, across) for name in wanted):  # numbered series, not hours
        return cells, []
    kept = cells.drop(columns=[*across, part, VALUE], errors="ignore")
    rows = kept.iloc[np.repeat(np.arange(len(cells)), len(across))]
    values = cells[list(across)].apply(as_text).to_numpy().ravel()
    long = rows.assign(**{part: np.tile(list(across.values()), len(cells)), VALUE: values}).astype({VALUE: "str"})
    is_spare_hour = (long[part] == "25") & (long[VALUE] == "")
    return long[~is_spare_hour.to_numpy()], [Note(f"Each {part} has a column. Their cells are the column {VALUE!r}.")]


def named_id_columns(cells: pd.DataFrame, id_col: str | Sequence[str] | None) -> list[str]:
    """The columns that the user names, or the one whose header says that it names the series."""
    if id_col:
        return [need_column(name, cells.columns) for name in listed(id_col)]
    return [name for wanted in ID_NAMES for name in cells if plain_name(name) == wanted][:1]


def is_row_number(cells: pd.DataFrame, name: str) -> bool:
    """Whether a column called "id" numbers the rows."""
    return name == "id" and len(cells) > 1 and cells[name].is_unique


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


def unstacked(keys: pd.DataFrame, variables: pd.Series, values: pd.Series) -> pd.DataFrame:
    """A column for each variable. A time that one of them has twice gets two rows."""
    names = list(keys.columns)
    cells = keys.assign(variable=variables.array, value=values.array)
    cells = cells[~cells.duplicated().to_numpy()].rename_axis("line").reset_index()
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
    return bool(keys.duplicated().mean() < PANEL_REPEATS / 5)


def series_names(cells: pd.DataFrame, id_columns: Sequence[str]) -> pd.Series:
    """Each row's series. Several columns are joined with a slash."""
    parts = [as_text(cells[name]) for name in id_columns]
    ids = reduce(lambda left, right: left + "/" + right, parts)
    if (is_blank := ids == "/" * (len(parts) - 1)).any():
        raise ValueError(f"Line {is_blank.idxmax()} names no series in {list(id_columns)}. Fill it in, or remove it.")
    return ids
