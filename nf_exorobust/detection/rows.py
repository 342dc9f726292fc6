"""Statistics along each of some rows [R, T], in which NaN is no value."""

from typing import NamedTuple

import numpy as np


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Of the times at which `whole` is true, the share at which `part` is, [R]."""
    return np.count_nonzero(part & whole, axis=1) / np.count_nonzero(whole, axis=1).clip(min=1)


def mean(x: np.ndarray) -> np.ndarray:
    """The mean, [R]. NaN for a row without values."""
    count = np.count_nonzero(~np.isnan(x), axis=1)
    return np.nansum(x, axis=1, dtype=np.float64) / np.where(count > 0, count, np.nan)


def quantile(x: np.ndarray, q: float) -> np.ndarray:
    """The value that a share `q` of each row does not exceed, [R]. Far quicker than `np.nanquantile`."""
    count = np.count_nonzero(~np.isnan(x), axis=1)
    rank = np.ceil(q * (count - 1)).astype(int).clip(min=0)
    return np.sort(x, axis=1)[np.arange(len(x)), rank]  # NaN sorts last


def lowest(x: np.ndarray) -> np.ndarray:
    """The smallest value, [R]."""
    return np.fmin.reduce(x, axis=1)


def highest(x: np.ndarray) -> np.ndarray:
    """The largest value, [R]."""
    return np.fmax.reduce(x, axis=1)


def steps(x: np.ndarray) -> np.ndarray:
    """Each value less the one before it, [R, T]. The first is NaN."""
    change = np.empty_like(x)
    change[:, 0] = np.nan
    np.subtract(x[:, 1:], x[:, :-1], out=change[:, 1:])
    return change


def equal_to_earlier(x: np.ndarray, lag: int = 1) -> np.ndarray:
    """Where a value equals the one `lag` times before it, [R, T]."""
    same = np.zeros(x.shape, dtype=bool)
    np.equal(x[:, lag:], x[:, :-lag], out=same[:, lag:])
    return same


def blocks(x: np.ndarray, size: int) -> np.ndarray:
    """The rows cut into whole blocks, [R, blocks, size]. Short rows are one block."""
    size = min(size, x.shape[1])
    return x[:, : x.shape[1] // size * size].reshape(len(x), -1, size)


def running_total(x: np.ndarray) -> np.ndarray:
    """The sum of the values before each time, and then of all, [R, T + 1]."""
    total = np.zeros((len(x), x.shape[1] + 1), dtype=np.int32 if x.dtype == bool else np.float64)
    np.cumsum(x, axis=1, out=total[:, 1:])
    return total


class Runs(NamedTuple):
    """Stretches of consecutive times, ordered by row and time."""

    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray  # the time after the last

    @classmethod
    def of(cls, flags: np.ndarray) -> Runs:
        """The stretches over which `flags` [R, T] is true."""
        padded = np.zeros((len(flags), flags.shape[1] + 1), dtype=bool)
        padded[:, 1:] = flags
        line = np.append(padded, False)
        edges = np.flatnonzero(line[1:] != line[:-1])
        row, time = np.divmod(edges, padded.shape[1])
        return cls(row[::2], time[::2], time[1::2])

    @property
    def length(self) -> np.ndarray:
        """The times in each run."""
        return self.stop - self.start

    def where(self, keep: np.ndarray) -> Runs:
        """Some of the runs."""
        return Runs(self.row[keep], self.start[keep], self.stop[keep])

    def tally(self, flags: np.ndarray) -> np.ndarray:
        """How often `flags` [R, T] is true within each run."""
        return np.add.reduceat(flags.ravel()[self._cells(flags.shape[1])], np.cumsum(self.length) - self.length)

    def paint(self, shape: tuple[int, ...]) -> np.ndarray:
        """Flags [R, T] that are true within the runs."""
        flags = np.zeros(shape, dtype=bool)
        flags.ravel()[self._cells(shape[1])] = True
        return flags

    def kth_longest(self, sizes: np.ndarray, k: np.ndarray) -> np.ndarray:
        """The `k`-th largest of the runs' `sizes` in each row, [R]. 0 where a row has fewer runs."""
        order = np.lexsort((-sizes, self.row))
        rows = np.arange(len(k))
        wanted = np.searchsorted(self.row, rows) + k - 1
        exists = wanted < np.searchsorted(self.row, rows, side="right")
        return np.where(exists, np.append(sizes[order], 0).take(wanted, mode="clip"), 0)

    def _cells(self, times: int) -> np.ndarray:
        """The places of the runs' values in the flattened rows."""
        before = np.cumsum(self.length) - self.length
        return np.repeat(self.row * times + self.start - before, self.length) + np.arange(self.length.sum())


def long_runs(flags: np.ndarray, limit: np.ndarray, counted: np.ndarray | None = None) -> np.ndarray | None:
    """Where `flags` stays true for `limit` [R] times or more, of which only the `counted` count. None if nowhere."""
    if not flags.any():
        return None
    runs = Runs.of(flags)
    runs = runs.where(runs.length >= limit[runs.row])
    if counted is not None and len(runs.row):
        runs = runs.where(runs.tally(counted) >= limit[runs.row])
    return runs.paint(flags.shape) if len(runs.row) else None
