"""The rows of a user's long frame, placed on a grid."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.frames import MASK, require_columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.windows import as_text

NO_SHIFT = -1  # for a series whose place within a step is not known yet
FIRST_POSSIBLE, LAST_POSSIBLE = np.iinfo(np.int64).min // 2, np.iinfo(np.int64).max // 2


class Extent(NamedTuple):
    """Each series' first and last position, [N]. They mean nothing for a series without rows."""

    first: np.ndarray
    last: np.ndarray

    @property
    def exists(self) -> np.ndarray:
        """Which series have a row."""
        return self.first <= self.last

    @property
    def sizes(self) -> np.ndarray:
        """The rows from each series' first to its last."""
        return self.last - self.first + 1

    def or_empty_at(self, position: int) -> Extent:
        """With ordinary numbers for the series without rows, so that one can compute with them."""
        return Extent(np.where(self.exists, self.first, position), np.where(self.exists, self.last, position - 1))


@dataclass(frozen=True, eq=False)
class Readings:
    """R rows of a frame. Values stay in the frame until they are needed.

    Attributes:
        frame: Where they come from.
        times: The time of every row of the frame.
        rows: Their row numbers in the frame, [R].
        series: Their series, as places in a list of ids, or -1 for another, [R].
        position: The step of the grid that they fall in, [R].
        shift: How far into that step, [R].
        is_open: False in a step that the grid skips, [R].
    """

    frame: pd.DataFrame
    times: pd.Index
    rows: np.ndarray
    series: np.ndarray
    position: np.ndarray
    shift: np.ndarray
    is_open: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, keep: np.ndarray) -> Readings:
        """The readings at which `keep` [R] is true."""
        if keep.all():
            return self
        per_row = ("rows", "series", "position", "shift", "is_open")
        return replace(self, **{name: getattr(self, name)[keep] for name in per_row})

    def on_grid(self, shifts: np.ndarray) -> np.ndarray:
        """Which readings lie exactly on their series' grid."""
        return self.is_open & (self.shift == shifts[self.series])

    def extent(self, count: int) -> Extent:
        """Where the rows of each of `count` series begin and end."""
        first, last = np.full(count, LAST_POSSIBLE), np.full(count, FIRST_POSSIBLE)
        np.minimum.at(first, self.series, self.position)
        np.maximum.at(last, self.series, self.position)
        return Extent(first, last)

    def numbers(self, name: str, columns: Columns) -> np.ndarray:
        """One column's values, [R]. An absent column has none."""
        if name not in self.frame.columns:
            return np.full(len(self), np.nan, columns.dtype)
        cells = self.frame[name]
        return columns.numbers(cells if len(cells) == len(self) else cells.take(self.rows), name)

    def usual_shifts(self, known: np.ndarray) -> np.ndarray:
        """`known` [N], with each `NO_SHIFT` replaced by the commonest shift among that series' rows."""
        unknown = known == NO_SHIFT
        if not unknown.any():
            return known
        own = self.where(unknown[self.series])
        shifts = known.clip(min=0)
        shifts[own.series] = own.shift
        if (own.shift != shifts[own.series]).any():
            counts = pd.DataFrame({"series": own.series, "shift": own.shift}).groupby(["series", "shift"]).size()
            for series, shift in counts.groupby("series").idxmax():
                shifts[series] = shift
        return shifts


def read_times(frame: pd.DataFrame, columns: Columns, grid: Grid, argument: str) -> pd.Index:
    """The frame's times, which must suit the grid."""
    require_columns(frame, [columns.time], argument)
    cells = frame[columns.time]
    if grid.counts_rows != pd.api.types.is_numeric_dtype(cells):
        raise ValueError(f"{argument}[{columns.time!r}] holds {cells.dtype}, which does not fit freq={grid.freq!r}.")
    if grid.counts_rows:
        return pd.Index(cells)
    return pd.DatetimeIndex(cells if cells.dtype.kind == "M" else pd.to_datetime(cells, format="ISO8601"))


def read_rows(
    frame: pd.DataFrame, columns: Columns, grid: Grid, argument: str, ids: pd.Index | None = None
) -> tuple[Readings, pd.Index]:
    """Place the rows that have a series and a time.

    Returns:
        The readings, numbered by `ids` if those are given, and the frame's own series, sorted or in `columns.order`.
    """
    require_columns(frame, [columns.id, columns.time], argument)
    series, own_ids = pd.factorize(frame[columns.id], sort=True)
    times = read_times(frame, columns, grid, argument)
    complete = (series >= 0) & ~times.isna()
    if not complete.all():
        return read_rows(frame[complete], columns, grid, argument, ids)
    if columns.order:
        place = pd.Index(columns.order).get_indexer(as_text(own_ids))
        in_order = np.argsort(np.where(place < 0, len(columns.order), place), kind="stable")
        series, own_ids = np.argsort(in_order)[series], own_ids[in_order]
    if ids is not None and not own_ids.equals(ids):
        series = as_text(ids).get_indexer(as_text(own_ids))[series]
    readings = Readings(frame, times, np.arange(len(frame)), series, *grid.locate(times))
    if MASK in frame.columns and not readings.is_open.all():  # closures that `fill_holes` filled in
        readings = readings.where(readings.is_open | (readings.numbers(MASK, columns) != 0))
    return readings, own_ids
