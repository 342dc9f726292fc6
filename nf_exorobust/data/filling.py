"""The steps from which holes are filled, for training and for serving. Time is the last axis, and NaN is a hole."""

from collections.abc import Sequence

import numpy as np

SHORT_HOLE = 2  # rows


def otherwise(x: np.ndarray, other: np.ndarray | float) -> np.ndarray:
    """`x`, with `other` in its holes."""
    return np.where(np.isnan(x), other, x)


def last_known(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last known value at or before each row, and how many rows back it lies."""
    rows = np.arange(x.shape[-1])
    source = np.maximum.accumulate(rows * ~np.isnan(x), axis=-1)
    return np.take_along_axis(x, source, axis=-1), rows - source


def next_known(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The next known value at or after each row, and how many rows ahead it lies."""
    values, distance = last_known(x[..., ::-1])
    return values[..., ::-1], distance[..., ::-1]


def by_phase(x: np.ndarray, period: int) -> np.ndarray:
    """[..., T] -> [..., period, seasons], with NaN to complete the last season."""
    padding = np.full((*x.shape[:-1], -x.shape[-1] % period), np.nan, x.dtype)
    return np.concatenate([x, padding], axis=-1).reshape(*x.shape[:-1], -1, period).swapaxes(-1, -2)


def _in_time_order(folded: np.ndarray, rows: int) -> np.ndarray:
    return folded.swapaxes(-1, -2).reshape(*folded.shape[:-2], -1)[..., :rows]


def from_earlier_season(x: np.ndarray, period: int) -> np.ndarray:
    """Fill from the same phase of the nearest earlier season."""
    earlier, _ = last_known(by_phase(x, period))
    return _in_time_order(earlier, x.shape[-1])


def from_other_seasons(x: np.ndarray, seasons: Sequence[int]) -> np.ndarray:
    """Fill from the same phase of an earlier season or, failing that, a later one. The longest season goes first."""
    for period in reversed(seasons or [1]):
        earlier, _ = last_known(by_phase(x, period))
        either, _ = next_known(earlier)
        x = _in_time_order(either, x.shape[-1])
    return x


def bridge(x: np.ndarray, interpolate: bool = True) -> np.ndarray:
    """Fill the holes of up to `SHORT_HOLE` rows from their neighbours, and leave the longer ones."""
    before, back = last_known(x)
    after, ahead = next_known(x)
    line = before
    if interpolate:
        progress = (back / np.maximum(back + ahead, 1)).astype(x.dtype)
        line = otherwise(before + (after - before) * progress, before)
    rows_after = np.where(np.isnan(after), ahead, ahead - 1)  # `ahead` counts the neighbour, if there is one
    hole_size = back + rows_after
    return otherwise(x, np.where(hole_size > SHORT_HOLE, np.nan, line))


def from_the_past(x: np.ndarray, period: int) -> np.ndarray:
    """Fill without looking ahead: the last value for `SHORT_HOLE` rows, then the value one season earlier.

    Only a hole at the very start takes a later value.
    """
    last, age = last_known(x)
    filled = np.where(age <= SHORT_HOLE, last, from_earlier_season(x, period))
    filled, _ = last_known(filled)
    filled, _ = next_known(filled)
    return filled
