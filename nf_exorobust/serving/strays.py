"""Rows that do not belong: off the grid, or so far from the others that their date must be mistyped."""

from typing import NamedTuple

import numpy as np

from nf_exorobust.data.readings import Readings

STRAY_ROWS = 2  # this many rows or fewer, beyond a gap at either end of their series
GAP_HORIZONS, GAP_STEPS = 2, 24  # a gap is longer than both


class SortedRows(NamedTuple):
    """The rows of one frame."""

    used: Readings
    off_grid: Readings
    stray: Readings


def sort_rows(readings: Readings, shifts: np.ndarray, h: int, leads_up_to: np.ndarray | None = None) -> SortedRows:
    """Set the odd rows apart.

    Args:
        readings: The rows.
        shifts: See `Roster`.
        h: The models' horizon.
        leads_up_to: The start of each series' period, where that is known. A row just before it is a feed that has
            resumed, however long the gap was.
    """
    gap = max(GAP_HORIZONS * h, GAP_STEPS)
    on_grid = readings.on_grid(shifts)
    placed = readings.where(on_grid)
    is_stray = np.zeros(len(placed), dtype=bool)
    for rows in _series_with_gaps(placed, gap):
        is_stray[rows] = _far_from_the_rest(placed.position[rows], gap)
    if leads_up_to is not None and is_stray.any():
        steps_before = leads_up_to[placed.series] - placed.position
        is_stray &= (steps_before <= 0) | (steps_before > gap)
    return SortedRows(placed.where(~is_stray), readings.where(~on_grid), placed.where(is_stray))


def _series_with_gaps(readings: Readings, gap: int) -> list[np.ndarray]:
    """The rows, in time order, of each series that has over `gap` steps between two of them."""
    order = np.arange(len(readings))
    series, position = readings.series, readings.position
    next_series, step = np.diff(series), np.diff(position)
    if (next_series < 0).any() or ((next_series == 0) & (step < 0)).any():
        order = np.lexsort((position, series))
        series, position = series[order], position[order]
        next_series, step = np.diff(series), np.diff(position)
    gapped = np.unique(series[1:][(next_series == 0) & (step > gap)])
    starts, ends = np.searchsorted(series, gapped), np.searchsorted(series, gapped, side="right")
    return [order[start:end] for start, end in zip(starts, ends, strict=True)]


def _far_from_the_rest(position: np.ndarray, gap: int) -> np.ndarray:
    """Which of one series' sorted positions lie before its first large cluster of rows, or after its last."""
    clusters = np.split(position, np.flatnonzero(np.diff(position) > gap) + 1)
    large = [cluster for cluster in clusters if len(cluster) > STRAY_ROWS]
    if not large:
        return np.zeros(len(position), dtype=bool)
    return (position < large[0][0]) | (position > large[-1][-1])
