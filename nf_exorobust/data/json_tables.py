"""Tables as JSON data."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def to_columns(table: pd.DataFrame) -> tuple[dict[str, list[Any]], dict[str, str]]:
    """The cells by column, with times as text; and the type of each column of times."""
    table = table.infer_objects()
    time_types = {name: str(dtype) for name, dtype in table.dtypes.items() if dtype.kind == "M"}
    cells = table.astype(dict.fromkeys(time_types, str)).astype(object)
    return cells.where(table.notna(), None).to_dict("list"), time_types


def from_columns(cells: Mapping[str, list[Any]], time_types: Mapping[str, str]) -> pd.DataFrame:
    """The inverse of `to_columns`."""
    table = pd.DataFrame(cells)
    for name, dtype in time_types.items():
        times = pd.to_datetime(table[name], format="ISO8601", utc=True)
        has_zone = isinstance(pd.api.types.pandas_dtype(dtype), pd.DatetimeTZDtype)
        table[name] = (times if has_zone else times.dt.tz_localize(None)).astype(dtype)
    return table
