"""Users' files as long frames."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import pandas as pd

from nf_exorobust.data.frames import KEYS
from nf_exorobust.data.spelling import Spelling, parse_numbers, parse_times, to_utc
from nf_exorobust.data.tables import TIME_NAMES, find_column, read_table

ONE_SERIES = "series"
_ID_NAMES = ("unique id", "series id", "series", "item id", "id")
_DATE_LIKE = (
    r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4}|\d{4}[./-]\d{1,2}[./-]\d|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3,9} \d.*\d{4}"
)
Paths = str | Path | Sequence[str | Path]


def _listed(value: object) -> list:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _need(name: str, table: pd.DataFrame, path: object) -> str:
    if (found := find_column(name, table.columns)) is None:
        raise ValueError(f"{path} has no column {name!r}. It has {list(table.columns)}.")
    return found


def _looks(cells: pd.Series, pattern: str) -> bool:
    return bool(len(cells)) and cells.head(20).astype("str").str.match(pattern, na=False).mean() > 0.5


def _take_times(table: pd.DataFrame, time_col: str | None, path: object) -> pd.Series:
    """Remove every column of dates from `table`, and return the one that is the time axis."""
    dated = [name for name in table if _looks(table[name], _DATE_LIKE)]
    named = [found for name in TIME_NAMES for found in table if found.replace("_", " ") == name]
    candidates = [name for name in named if name in dated] + dated + named
    if not (time_col or candidates):
        raise ValueError(f"{path} has no column of dates among {list(table.columns)}. Set time_col (--time).")
    chosen = _need(time_col, table, path) if time_col else candidates[0]
    times = table[chosen]
    clocks = [name for name in table if _looks(table[name], r"\d{1,2}:\d\d(:\d\d)?( ?[AaPp][Mm])?$")]
    if clocks and not _looks(times, r".*\d:\d\d"):  # the date and the time of day stand in two columns
        times = (times.astype("str") + " " + table[clocks[0]].astype("str")).rename(chosen)
    for name in {chosen, *dated, *clocks}:
        del table[name]
    return times


def _spread(table: pd.DataFrame, wanted: list[str]) -> tuple[str, str] | None:
    """The name and value columns of a file that lists one variable under another."""
    if not any(find_column(name, table.columns) for name in wanted):
        for names in table:
            values = [name for name in table if name != names and name.replace("_", " ") not in _ID_NAMES]
            labels = table[names].dropna().astype("str").unique()
            if len(values) == 1 and len(labels) <= 1000 and any(find_column(name, labels) for name in wanted):
                return names, values[0]
    return None


def _take_ids(
    table: pd.DataFrame, id_col: str | Sequence[str] | None, times: pd.Series, wanted: list[str], path: object
) -> pd.Series | None:
    """Remove the columns that name the series from `table`, unless they are `wanted` too, and return the names."""
    if id_col:
        chosen = [_need(name, table, path) for name in _listed(id_col)]
    else:
        chosen = [found for name in _ID_NAMES for found in table if found.replace("_", " ") == name][:1]
        if chosen == ["id"] and len(table) > 1 and table["id"].is_unique:  # a row number
            del table[chosen.pop()]
        if not chosen and times.duplicated().mean() > 0.25:
            text = [
                name
                for name in table
                if _looks(table[name], r"[^\d+.,-]") and 1 < table[name].nunique() < len(table) / 2
            ]
            chosen = text if len(text) == 1 else []
    if not chosen:
        return None
    ids = reduce(lambda left, right: left + "/" + right, (table[name].astype("str") for name in chosen))
    for name in set(chosen) - {find_column(name, table.columns) for name in wanted}:
        del table[name]
    if (blank := ids.isna() | (ids == "")).any():
        raise ValueError(f"Line {blank.idxmax()} of {path} names no series. Fill it in, or remove the line.")
    return ids


def _read_file(
    path: str | Path,
    targets: list[str],
    columns: list[str] | None,
    time_col: str | None,
    id_col: object,
    spelling: Spelling,
    strict: bool,
) -> pd.DataFrame:
    table, separator = read_table(path, spelling.encoding)
    if "" in table and _looks(table[""], _DATE_LIKE):  # the unnamed index column of a spreadsheet or of pandas
        table = table.rename(columns={"": "ds"}) if "ds" not in table else table
    table = table.drop(columns="", errors="ignore")
    times, absolute = parse_times(_take_times(table, time_col, path), spelling)
    wanted = [*targets, *(columns or [])]
    layout = _spread(table, wanted)
    variable = table.pop(layout[0]).astype("str").str.lower().str.split().str.join(" ") if layout else ""
    ids = _take_ids(table, _listed(id_col), times, wanted, path)
    keys = pd.DataFrame({"unique_id": ONE_SERIES if ids is None else ids, "ds": times})
    if spelling.timezone and not absolute and len(keys):
        keys["ds"] = to_utc(times, keys["unique_id"] + variable, spelling.timezone)
    if layout:
        values = parse_numbers(table[[layout[1]]], separator, spelling, [layout[1]], strict)[layout[1]]
        cells = keys.assign(variable=variable, value=values).drop_duplicates()
        cells["copy"] = cells.groupby([*KEYS, "variable"]).cumcount()
        wide = cells.pivot(index=[*KEYS, "copy"], columns="variable", values="value")[cells["variable"].unique()]
        return wide.droplevel("copy").rename_axis(columns=None).reset_index()
    if columns is not None:
        table = table[list(dict.fromkeys(found for name in wanted if (found := find_column(name, table.columns))))]
    required = [found for name in targets if (found := find_column(name, table.columns))]
    frame = pd.concat([keys, parse_numbers(table, separator, spelling, required, strict)], axis=1)
    return frame.drop_duplicates() if keys.duplicated().any() else frame


def _refuse_repeats(frame: pd.DataFrame, path: object) -> None:
    if (repeated := frame.duplicated(KEYS)).any():
        few = repeated.mean() < 0.01 or repeated.sum() <= 4
        way_out = "If this is local time with a daylight-saving change, set timezone (--timezone Europe/Berlin)"
        way_out = way_out if few else "If the file holds several series, name their column with id_col (--id)"
        raise ValueError(f"{path} has different rows for {frame['ds'][repeated].iloc[0]}. {way_out}; else remove one.")


def _join(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    if list(left.columns) == list(right.columns):  # two periods of the same table
        return pd.concat([left, right]).drop_duplicates()
    if both := sorted(set(left.columns) & set(right.columns) - set(KEYS)):
        raise ValueError(f"The columns {both} are in more than one file. Remove them from all but one.")
    for shared, panel in ((right, left), (left, right)):
        if (shared["unique_id"] == ONE_SERIES).all() and (panel["unique_id"] != ONE_SERIES).any():
            return panel.merge(shared.drop(columns="unique_id"), on="ds", how="left")
    return left.merge(right, on=KEYS, how="outer")


def read_files(
    paths: Paths,
    targets: list[str],
    columns: list[str] | None,
    time_col: str | None,
    id_col: str | Sequence[str] | None,
    spelling: Spelling,
    strict: bool = True,
) -> pd.DataFrame:
    """`read_series`. Without `strict`, junk cells, absent columns and repeated times are left for `FeedGuard`."""
    frames = [_read_file(path, targets, columns, time_col, id_col, spelling, strict) for path in _listed(paths)]
    source = ", ".join(map(str, _listed(paths)))
    if not frames or (strict and any(frame.empty for frame in frames)):
        raise ValueError(f"There are no rows in {source or 'an empty list of files'}.")
    frame = reduce(_join, frames)
    if strict:
        _refuse_repeats(frame, source)
    values = frame.drop(columns=KEYS)
    for name in [*targets, *(columns or [] if strict else [])]:
        if find_column(name, values.columns) is None:
            headers = [header for path in _listed(paths) for header in read_table(path, spelling.encoding)[0]]
            raise ValueError(f"There is no column {name!r} in {source}. The columns are {headers}.")
    target_columns = [_need(name, values, source) for name in targets]
    if columns is None:
        kept = values.drop(columns=target_columns)
    else:
        found = {name: find_column(name, values.columns) for name in columns}
        if both := [name for name, header in found.items() if header in target_columns]:
            raise ValueError(f"{both[0]!r} is the target, so it cannot also be a covariate.")
        kept = pd.DataFrame({name: values[header] for name, header in found.items() if header}, index=values.index)
    if targets and "y" in kept:
        raise ValueError(f"A covariate in {source} is called 'y', which is the target's name here. Rename it.")
    parts = [pd.concat([frame[KEYS], values[header].rename("y"), kept], axis=1) for header in target_columns]
    if len(parts) > 1:  # one column per series
        prefix = (frame["unique_id"] + "/").replace(f"{ONE_SERIES}/", "")
        parts = [part.assign(unique_id=prefix + name) for part, name in zip(parts, targets, strict=True)]
    out = pd.concat(parts) if parts else pd.concat([frame[KEYS], kept], axis=1)
    return out.sort_values(KEYS, kind="stable", ignore_index=True)


def read_series(
    path: Paths,
    target: str | Sequence[str] | None = "y",
    columns: Sequence[str] | None = None,
    *,
    time_col: str | None = None,
    id_col: str | Sequence[str] | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    timezone: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read CSV or Parquet into a long frame: `unique_id`, `ds`, `y` and the covariates, in raw units.

    Holes stay NaN; `fill_holes` repairs them. docs/files.md has the layouts and spellings.

    Args:
        path: A file, or several to join on series and time.
        target: The column to forecast. A list makes each of those columns a series. None reads future covariates.
        columns: Covariates to keep, under these names. By default all, under their headers in lower case.
        time_col: The column of times, if it is not found.
        id_col: The column, or columns, that name the series, if they are not found.
        dayfirst: Whether 01/02/2024 is in February, if the file does not show it.
        decimal: "." or ",", if the file does not show it.
        timezone: The zone of local times, such as "Europe/Berlin". `ds` is then in UTC.
        encoding: The text encoding.
    """
    spelling = Spelling(dayfirst, decimal, timezone, encoding)
    return read_files(path, _listed(target), None if columns is None else _listed(columns), time_col, id_col, spelling)
