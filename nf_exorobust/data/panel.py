"""Many series as one array on their grid, from which windows are cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from nf_exorobust.data.clock import instants
from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.frames import MASK, require_columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.nines import plain_codes
from nf_exorobust.data.readings import NO_SHIFT, Extent, Readings, read_rows
from nf_exorobust.data.windows import Roster, Windows, as_text

MAX_GROWTH = 20  # rows of the grid for each real one
GROWTH_ALLOWANCE = 1000


@dataclass(frozen=True, eq=False)
class Panel:
    """Consecutive rows of N series, one series after another: R rows in all.

    Attributes:
        roster: The series.
        first: The position of each one's first row here, [N].
        sizes: How many rows each has here, [N].
        begun: The position at which each began, which may be before or after `first`, [N].
        values: The target, then the feeds, [1 + K, R]. NaN is no value.
        available: False where `available_mask` is 0, [R].
        copies: How many rows the user gave for each time, [R].
    """

    roster: Roster
    first: np.ndarray
    sizes: np.ndarray
    begun: np.ndarray
    values: np.ndarray
    available: np.ndarray
    copies: np.ndarray

    @classmethod
    def of(cls, roster: Roster, sources: Sequence[Readings], extent: Extent, begun: np.ndarray) -> Panel:
        """The readings within `extent`. Where several give a value for one time, the last wins."""
        columns = roster.columns
        sizes = np.where(extent.exists, extent.sizes, 0)
        starts = np.cumsum(sizes) - sizes
        values = np.full((len(columns.names), sizes.sum()), np.nan, columns.dtype)
        available = np.ones(sizes.sum(), dtype=bool)
        copies = np.zeros(sizes.sum(), dtype=np.int64)
        for source in sources:
            first, last = extent.first[source.series], extent.last[source.series]
            inside = source.where((source.position >= first) & (source.position <= last))
            rows = (starts - extent.first)[inside.series] + inside.position
            copies = np.maximum(copies, np.bincount(rows, minlength=len(copies)))
            for column, name in zip(values, columns.names, strict=True):
                _write_known(column, rows, inside.numbers(name, columns))
            if MASK in inside.frame.columns:
                available[rows] = inside.numbers(MASK, columns) != 0
        return cls(roster, extent.first, sizes, begun, values, available, copies)

    @cached_property
    def starts(self) -> np.ndarray:
        """The row at which each series starts, [N]."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def ends(self) -> np.ndarray:
        """The position after each series' last row, [N]."""
        return self.first + self.sizes

    @property
    def series(self) -> np.ndarray:
        """The series of each row, [R]."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def positions(self) -> np.ndarray:
        """The position of each row, [R]."""
        return np.arange(self.sizes.sum()) + np.repeat(self.first - self.starts, self.sizes)

    @property
    def typical_length(self) -> int:
        """The length of the series that the middle row is in. So short series set nothing, even if they are many."""
        return int(np.quantile(self.sizes, 0.5, weights=self.sizes, method="inverted_cdf"))

    @property
    def last_instants(self) -> np.ndarray:
        """The time of each series' last row, as `instants` gives it, [N]."""
        return instants(self.roster.times(np.arange(len(self.sizes)), self.ends - 1))

    def without(self, flags: np.ndarray) -> Panel:
        """With holes where `flags` [1 + K, R] is true."""
        return replace(self, values=np.where(flags, np.nan, self.values))

    def without_codes(self, only: np.ndarray | bool = True) -> Panel:
        """With holes for codes such as -9999 in the numeric columns, or in `only` [1 + K] some of them."""
        chosen = np.flatnonzero(only & ~self.roster.columns.is_categorical)
        if not len(chosen):
            return self
        is_code, series = np.zeros(self.values.shape, dtype=bool), self.series
        for column in chosen:
            is_code[column] = plain_codes(self.values[column], series)
        return self.without(is_code)

    def where(self, keep: np.ndarray) -> Panel:
        """The rows at which `keep` [R] is true. They must be consecutive within each series."""
        count = len(self.sizes)
        first = self.ends
        np.minimum.at(first, self.series[keep], self.positions[keep])
        sizes = np.bincount(self.series[keep], minlength=count)
        per_row = {"values": self.values[:, keep], "available": self.available[keep], "copies": self.copies[keep]}
        return replace(self, first=first, sizes=sizes, **per_row)

    def before(self, position: np.ndarray) -> Panel:
        """Each series' rows before its `position` [N]."""
        return self.where(self.positions < position[self.series])

    def only(self, chosen: np.ndarray) -> Panel:
        """The series at which `chosen` [N] is true."""
        if chosen.all():
            return self
        roster, rows = self.roster, chosen[self.series]
        scaling = None if roster.scaling is None else roster.scaling[chosen]
        per_series = {"ids": roster.ids[chosen], "shifts": roster.shifts[chosen], "static": roster.static[chosen]}
        extent = self.first[chosen], self.sizes[chosen], self.begun[chosen]
        per_row = self.values[:, rows], self.available[rows], self.copies[rows]
        return Panel(replace(roster, scaling=scaling, **per_series), *extent, *per_row)

    def between_first_and_last(self, marked: np.ndarray) -> Panel:
        """Each series from its first `marked` row [R] to its last. A series that has none is left out."""
        series, positions = self.series, self.positions
        first, last = self.ends, self.first - 1
        np.minimum.at(first, series[marked], positions[marked])
        np.maximum.at(last, series[marked], positions[marked])
        trimmed = self.where((positions >= first[series]) & (positions <= last[series]))
        return replace(trimmed, begun=trimmed.first).only(trimmed.sizes > 0)

    def real_rows(self) -> list[np.ndarray]:
        """Each series' values [1 + K, rows], with NaN on the rows that were filled in and for unknown categories."""
        unknown = self.roster.columns.is_categorical[:, None] & (self.values == 0)
        real = np.where(self.available & ~unknown, self.values, np.nan)
        return np.split(real, self.starts[1:], axis=1)

    def windows(self, series: np.ndarray, origin: np.ndarray, behind: int, ahead: int) -> Windows:
        """Windows of `series` [B] around `origin` [B]. What is not known at the origin is left out."""
        steps = np.arange(-behind, ahead)
        values = self.cut(self.values, series, origin - behind, len(steps), np.nan)
        available = self.cut(self.available, series, origin - behind, len(steps), True)
        present = steps >= (self.begun[series] - origin)[:, None]
        values[:, ~self.roster.columns.known_ahead, behind:] = np.nan
        available[:, behind:] = True
        return Windows(self.roster, series, origin, values, available & present, present, ahead)

    def truth(self, series: np.ndarray, origin: np.ndarray, ahead: int) -> np.ndarray:
        """The real target over the rows from each origin, [B, ahead]."""
        return self.cut(self._real_target, series, origin, ahead, np.nan)

    @cached_property
    def _real_target(self) -> np.ndarray:
        target = self.values[TARGET]
        return np.where(self.available & ~plain_codes(target, self.series), target, np.nan)

    def cut(self, array: np.ndarray, series: np.ndarray, start: np.ndarray, length: int, outside: float) -> np.ndarray:
        """`length` rows of `array` [..., R] from each `start` [B], as [B, ..., length]."""
        offset = start - self.first[series]
        row = self.starts[series] + offset
        if (offset >= 0).all() and (offset + length <= self.sizes[series]).all():
            every_stretch = sliding_window_view(array, length, axis=-1)
            return np.moveaxis(every_stretch, -2, 0)[row]
        steps = np.arange(length)
        inside = (steps >= -offset[:, None]) & (steps < (self.sizes[series] - offset)[:, None])
        stretches = array.take(row[:, None] + steps, axis=-1, mode="clip")
        stretches[..., ~inside] = outside
        return np.ascontiguousarray(np.moveaxis(stretches, -2, 0))


def _write_known(column: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    known = ~np.isnan(values)
    if not known.all():
        rows, values = rows[known], values[known]
    column[rows] = values  # numpy keeps the last of several values for one row


def read_static(ids: pd.Index, columns: Columns, tables: Sequence[pd.DataFrame | None]) -> np.ndarray:
    """The static covariates of `ids`, [N, S]. Each is the series' last value in the first table that has one."""
    static: np.ndarray = np.full((len(ids), len(columns.static)), np.nan, columns.dtype)
    for table in tables:
        if table is None or not np.isnan(static).any() or not any(name in table for name in columns.static):
            continue
        require_columns(table, [columns.id], "static_df")
        own_series, own_ids = pd.factorize(table[columns.id])
        series = np.append(as_text(ids).get_indexer(as_text(own_ids)), -1)[own_series]
        for column, name in zip(static.T, columns.static, strict=True):
            if name in table:
                found: np.ndarray = np.full(len(ids), np.nan, columns.dtype)
                _write_known(found, series[series >= 0], columns.numbers(table[name], name)[series >= 0])
                np.copyto(column, found, where=np.isnan(column))
    return static


def place_whole_frame(
    df: pd.DataFrame, columns: Columns, grid: Grid, most_rows: int | None = None
) -> tuple[Roster, Readings]:
    """The series and rows of a frame to train, calibrate or score on. A row off the grid is an error here.

    So is a grid of over `most_rows`, which by default is `MAX_GROWTH` times the frame's.
    """
    readings, ids = read_rows(df, columns, grid, "df")
    if not len(readings):
        raise ValueError(f"df has no rows with a {columns.id} and a {columns.time}.")
    shifts = readings.usual_shifts(np.full(len(ids), NO_SHIFT))
    stray = readings.where(~readings.on_grid(shifts))
    if len(stray):
        when = readings.times[stray.rows[0]]
        raise ValueError(
            f"{when} is not on the grid of freq={grid.freq!r}. Fix that row, or set freq. If the rows are local days "
            "written in UTC, read them with timezone (--timezone)."
        )
    roster = Roster(ids, columns, grid, shifts, readings.times.dtype, np.empty((len(ids), 0)))
    extent = readings.extent(len(ids))
    sizes = extent.sizes
    if sizes.sum() > (most_rows or MAX_GROWTH * len(readings) + GROWTH_ALLOWANCE):
        longest = sizes.argmax()
        start, end = roster.times(longest, np.array([extent.first[longest], extent.last[longest]]))
        raise ValueError(
            f"Series {ids[longest]!r} runs from {start} to {end}, so at freq={grid.freq!r} fewer than 1 in "
            f"{MAX_GROWTH} rows would be real. Check the frequency, and look for a mistyped date. If an absent row "
            "means a count of 0, set absent_is_zero (--absent-is-zero) in read_series or fill_holes."
        )
    return roster, readings


def read_panel(
    df: pd.DataFrame, columns: Columns, grid: Grid, static_tables: Sequence[pd.DataFrame | None] = ()
) -> Panel:
    """All the rows of `df`, with static covariates from the first of `static_tables` that has them."""
    require_columns(df, [columns.id, columns.time, *columns.names])
    roster, readings = place_whole_frame(df, columns, grid)
    static = read_static(roster.ids, columns, static_tables)
    if (lacking := np.isnan(static).any(axis=1)).any():
        raise ValueError(
            f"The models read the static covariates {list(columns.static)}, and series "
            f"{list(roster.ids[lacking][:5])} have none. Pass static_df with one row for each series."
        )
    extent = readings.extent(len(roster.ids))
    return Panel.of(replace(roster, static=static), [readings], extent, extent.first)
