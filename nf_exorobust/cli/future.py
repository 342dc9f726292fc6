"""A file of future feeds. One that is broken is an outage, and no reason to publish nothing."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nf_exorobust.data.files import ONE_SERIES, Question, Reading, Request, Spelling, read_files

EMPTY_FILE_BYTES = len("\ufeff\r\n".encode())


class Future(NamedTuple):
    """The rows of a future file. Without them, `damage` says why, unless the file is simply not there."""

    rows: pd.DataFrame | None
    damage: str | None = None


def read_future(
    path: Path | None, series: pd.Series, reading: Reading, request: Request, known: Spelling, fewest_rows: int = 0
) -> Future:
    """The feeds of `series`. A file that stops in a line before any of them has `fewest_rows` counts as cut off."""
    if path is None or not path.exists() or (path.is_file() and path.stat().st_size <= EMPTY_FILE_BYTES):
        return Future(None)
    try:
        understood = read_files(path, reading.without_target(), request, known)
    except Question:
        raise
    except (ValueError, OSError) as error:
        return Future(None, str(error))
    rows, table = understood.frame, understood.files[0].table
    stops_early = table.ends_mid_line and rows["unique_id"].value_counts().min() < fewest_rows
    if table.cut_at is not None or stops_early:
        return Future(None, f"{path}: It is cut off in line {table.cut_at or table.cells.index[-1]}.")
    if (rows["unique_id"] == ONE_SERIES).all():  # one set of feeds for every series
        rows = series.drop_duplicates().to_frame().merge(rows.drop(columns="unique_id"), how="cross")
    return Future(rows)
