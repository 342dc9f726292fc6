"""The test windows, with a fault in their feeds."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.windows import Windows
from nf_exorobust.faults import Context, Fault, inject
from nf_exorobust.forecasters import Gaps


@dataclass(frozen=True, eq=False)
class Damage:
    """Draws faults from `seed`, so that every model meets the same. Trusted feeds are spared."""

    holdout: Holdout
    seed: int = 0

    def chunks(self, fault: Fault | None, behind: int = 0) -> Iterator[Windows]:
        """All the windows, a few origins at a time, with at least `behind` rows of history. NaN is a lost value."""
        holdout = self.holdout
        behind = max(behind, holdout.input_size + (fault.reach(holdout.h) if fault else 0))
        for chosen in holdout.chunks():
            windows = holdout.windows(behind, chosen)
            if fault is not None and windows.columns.breakable:
                rng = torch.Generator().manual_seed(zlib.crc32(f"{self.seed} {fault.kind} {chosen.start}".encode()))
                self.inject(fault, windows, rng, holdout.input_size)
                windows.values[:, ~windows.columns.known_ahead, windows.behind :] = np.nan
            yield windows

    def unguarded(self, windows: Windows, gaps: Gaps) -> Windows:
        """What a bare model gets. One that cannot take a lost value gets its feed's training mean."""
        windows = windows.last(self.holdout.input_size)
        if gaps == Gaps.ALL:
            return windows
        lost = np.isnan(windows.values)
        lost[:, ~windows.columns.known_ahead, windows.behind :] = False
        if not lost.any():
            return windows
        mean, _ = self._moments(windows)
        return windows.with_values(np.where(lost, mean[..., None], windows.values))

    def _moments(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """[B, 1 + K]. A categorical has no spread, and its mean is the code of an unknown label."""
        is_categorical, dtype = windows.columns.is_categorical, windows.values.dtype
        mean, sd = (np.where(is_categorical, 0, np.nan_to_num(moment)).astype(dtype) for moment in self.holdout.moments)
        return mean[windows.series], sd[windows.series]

    def inject(self, fault: Fault, windows: Windows, rng: torch.Generator, history: int) -> None:
        """Damage the windows in place. A fault in the history hits its last `history` rows."""
        columns = windows.columns
        hit = [columns.names.index(name) for name in columns.breakable]
        mean, sd = (moment[:, hit] for moment in self._moments(windows))
        x, is_padded = windows.values[:, hit], not windows.present.all()
        if is_padded:  # a delay moves these rows into the series
            x = np.where(windows.present[:, None], x, mean[..., None])
        origins, times = _keys(windows)
        context = Context(
            h=windows.ahead,
            input_size=history,
            names=columns.breakable,
            mean=torch.from_numpy(mean[:, None]),
            sd=torch.from_numpy(sd[:, None]),
            origins=origins,
            times=times,
        )
        x = inject(fault, torch.from_numpy(x).mT, rng, context).mT.numpy()
        windows.values[:, hit] = np.where(windows.present[:, None], x, np.nan) if is_padded else x

        for name in set(columns.breakable).intersection(columns.categories):
            codes = windows.values[:, columns.names.index(name)]
            codes[~np.isin(codes, range(len(columns.categories[name]) + 1)) & ~np.isnan(codes)] = 0


def _keys(windows: Windows) -> tuple[pd.DataFrame, pd.Index]:
    """`Context.origins` and `Context.times`."""
    roster = windows.roster
    cutoffs = roster.times(windows.series, windows.origin - 1)
    times = roster.times(windows.series[:, None], windows.origin[:, None] + np.arange(windows.ahead))
    return pd.DataFrame({"unique_id": roster.ids.take(windows.series), "cutoff": cutoffs}), times


def as_one(holdout: Holdout, chunks: list[np.ndarray]) -> np.ndarray:
    """Something about each window of each chunk, [B, ...], as [N, W, ...]."""
    return np.concatenate([chunk.reshape(holdout.n_series, -1, *chunk.shape[1:]) for chunk in chunks], axis=1)
