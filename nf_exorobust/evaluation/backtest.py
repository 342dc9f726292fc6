"""The test windows of a frame, and fitted models' forecasts on them, damaged or not."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from coreforecast.grouped_array import GroupedArray
from neuralforecast import NeuralForecast
from torch import Tensor
from torch.nn import functional as F

from nf_exorobust import _upstream
from nf_exorobust.data.frames import MASK, pandas_freq, require_columns, shift_times, to_pandas
from nf_exorobust.evaluation.quiet import quiet
from nf_exorobust.faults import Context, Fault, inject
from nf_exorobust.training.statistics import moments

MAX_FORECASTS = 200_000_000
_WINDOWS_PER_CHUNK = 1024


def feeds_of(*models: Any) -> list[str]:
    """The time-varying covariates that the models read."""
    return sorted({name for model in models for name in (*model.futr_exog_list, *model.hist_exog_list)})


def step_for(origins: int, n_series: int, windows: int, period: int) -> int:
    """A step between origins that gives about `windows` in all, and lands on every phase of the season."""
    step = max(1, origins // max(8, windows // n_series))
    while math.gcd(step, period) > 1:
        step += 1
    return step


@contextmanager
def on_device(model: Any) -> Iterator[None]:
    """Put the model where its Trainer would, and keep its random draws off the caller's generator."""
    gpu = model.trainer_kwargs.get("accelerator") in ("gpu", "cuda") and torch.cuda.is_available()
    with torch.random.fork_rng(devices=[0] if gpu else []):
        model.to("cuda" if gpu else "cpu")
        try:
            yield
        finally:
            model.cpu()


class Backtest:
    """Every `step_size`-th window in the last `test_size` rows of each series. It works on a copy of the models.

    Attributes:
        nf: The copy, holding `df` as its stored data.
        feeds: Names of the K covariates that faults can reach.
        y: The truth, [N, W, H], NaN where it is masked.
        training: Each series' training rows, [T, 1 + K]: the target, then the feeds.
        mean: Their means, [N, 1 + K].
        sd: Their standard deviations, [N, 1 + K].
    """

    def __init__(
        self,
        nf: NeuralForecast,
        df: Any,
        test_size: int,
        step_size: int = 1,
        static_df: Any = None,
        spans: pd.DataFrame | None = None,
        feeds: list[str] | None = None,
    ) -> None:
        self.nf = _upstream.snapshot(nf)
        self.models: dict[str, Any] = {repr(model): model for model in self.nf.models}
        self.h, self.step = nf.h, step_size
        if (
            not all(isinstance(n, int | np.integer) for n in (test_size, step_size))
            or test_size < nf.h
            or step_size < 1
        ):
            raise ValueError(
                f"test_size must be a whole number, at least h={nf.h}, and step_size at least 1; "
                f"got {test_size!r} and {step_size!r}."
            )
        self.n_windows = (test_size - nf.h) // step_size + 1
        self.test_size = nf.h + (self.n_windows - 1) * step_size
        self.input_size = max(map(_upstream.lookback, self.nf.models))
        self.feeds = sorted({*feeds_of(*self.nf.models), *(feeds or [])})
        future = {name for model in self.nf.models for name in model.futr_exog_list}
        self.history_only = torch.tensor([name not in future for name in self.feeds], dtype=torch.bool)
        self.categorical = torch.tensor([name in nf.categorical_vocab_ for name in self.feeds], dtype=torch.bool)

        self._store(to_pandas(df), static_df, test_size)
        data = self.raw = self.nf.dataset
        self.uids, self.times = pd.Index(np.asarray(self.nf.uids)), pd.Index(self.nf.ds)
        self._check_rows()
        self.columns = slice(1, 1 + len(self.feeds))  # they follow the target
        self.first_rows = torch.as_tensor(data.indptr[:-1]).long()
        self.origins = (
            torch.as_tensor(data.indptr[1:])[:, None] - self.test_size + step_size * torch.arange(self.n_windows)
        )
        values = data.temporal[:, : self.columns.stop]
        values = values.masked_fill(data.temporal[:, data.temporal_cols.get_loc(MASK), None] == 0, math.nan)
        self.y = values[:, 0][self.origins[..., None] + torch.arange(self.h)].numpy()
        sizes = self._training_sizes(spans, test_size)
        self.training = [values[start : start + size] for start, size in zip(data.indptr, sizes, strict=False)]
        self.mean, self.sd = torch.stack([torch.stack(moments(rows.double())) for rows in self.training], 1).float()
        self.mean[:, 1:][:, self.categorical] = 0  # the code of an unknown category
        self.sd[:, 1:][:, self.categorical] = 0
        _upstream.fit_local_scalers(self.nf, test_size)

    def _store(self, df: pd.DataFrame, static_df: Any, test_size: int) -> None:
        nf = self.nf
        needed = [nf.id_col, nf.time_col, nf.target_col, *self.feeds]
        require_columns(df, needed)
        sizes = df.groupby(nf.id_col, observed=True).size()
        if df.empty or sizes.min() <= test_size:
            raise ValueError(
                f"test_size={test_size} leaves no history for series {list(sizes.index[sizes <= test_size][:5])}. "
                "Lower test_size, or leave those series out."
            )
        if len(sizes) * self.n_windows * self.h > MAX_FORECASTS:
            raise ValueError(f"That is over {MAX_FORECASTS:,} forecasts a fault. Raise step_size or lower test_size.")
        numeric = df[[name for name in needed[2:] if name not in nf.categorical_vocab_]]
        if bad := list(numeric.columns[~np.isfinite(numeric.to_numpy(np.float32, na_value=np.nan)).all(0)]):
            raise ValueError(f"{bad} hold missing or infinite values. Repair them with fill_holes(df).")
        if static := sorted({name for model in nf.models for name in model.stat_exog_list}):
            if static_df is None:
                raise ValueError(f"The models read the static covariates {static}. Pass static_df.")
            static_df = to_pandas(static_df, "static_df")
            require_columns(static_df, [nf.id_col, *static], "static_df")
            static_df = static_df.loc[static_df[nf.id_col].isin(sizes.index), [nf.id_col, *static]]
            if len(static_df) != len(sizes) or static_df[nf.id_col].duplicated().any():
                raise ValueError("static_df must have exactly one row for each series in df.")
        nf.freq = pandas_freq(nf.freq, df[nf.time_col])
        _upstream.store_frame(nf, df[[*needed, *df.columns.intersection([MASK])]], static_df if static else None)
        if (zone := getattr(df[nf.time_col].dtype, "tz", None)) is not None:
            nf.ds = pd.DatetimeIndex(nf.ds, tz=zone).array

    def _check_rows(self) -> None:
        """The library takes rows as consecutive, so a gap or a repeat would shift every forecast after it."""
        broken = np.asarray(shift_times(self.times[:-1], self.nf.freq, 1) != self.times[1:])
        ends = self.raw.indptr[1:]
        series = np.repeat(np.arange(len(ends)), np.diff(self.raw.indptr))[1:]
        row = np.arange(1, len(self.times))
        broken &= (row > self.raw.indptr[series]) & (row > ends[series] - self.test_size - self.input_size)
        if broken.any():
            at = broken.argmax()
            raise ValueError(
                f"Series {self.uids[series[at]]!r} goes from {self.times[at]} to {self.times[at + 1]}, which is not "
                f"one step of freq={self.nf.freq!r}. Repair gaps and repeats with fill_holes(df)."
            )

    def _training_sizes(self, spans: pd.DataFrame | None, test_size: int) -> np.ndarray:
        """Refuse test rows that were trained on, and count the rows that give each series' statistics."""
        before_test = np.diff(self.raw.indptr) - test_size
        if spans is None:
            return before_test
        spans, start, end = spans.reindex(self.uids), self.origins[:, 0].numpy(), self.raw.indptr[1:] - 1
        seen = (self.times[start] <= pd.Index(spans["last"])) & (self.times[end] >= pd.Index(spans["first"]))
        if seen.any():
            at = seen.argmax()
            raise ValueError(
                f"The models were trained on series {self.uids[at]!r} up to {spans['last'].iloc[at]}, so scores from "
                f"{self.times[start[at]]} on would flatter them. Lower test_size, or fit on fewer rows. If a loaded "
                "stock model did hold those rows out, say how many with held_out=."
            )
        trained = self.times <= pd.Index(spans["last"]).repeat(np.diff(self.raw.indptr))
        counts = np.add.reduceat(trained.astype(int), self.raw.indptr[:-1])
        return np.where(counts >= self.input_size, np.minimum(counts, before_test), before_test)

    def chunks(self, fault: Fault | None, seed: int = 0, reach: int = 0) -> Iterator[tuple[slice, Tensor]]:
        """Raw windows [N, w, T, C] with `fault` in them, a few origins at a time. NaN marks a lost value."""
        reach = max(reach, fault.reach(self.h) if fault else 0)
        before = reach + self.input_size
        view = F.pad(self.raw.temporal.T, (before, 0)).unfold(1, before + self.h, 1).movedim(1, 0)  # [origin, C, T]
        size = max(1, _WINDOWS_PER_CHUNK // len(self.uids))
        for start in range(0, self.n_windows, size):
            chosen = slice(start, start + size)
            origins = self.origins[:, chosen]
            windows = view.index_select(0, origins.flatten()).unflatten(0, origins.shape).mT
            x = windows[..., self.columns]  # a view
            lacking = before - (origins - self.first_rows[:, None])
            padding = torch.arange(before + self.h) < lacking[..., None] if (lacking > 0).any() else None
            if padding is not None:  # rows of another series must not be delayed into this one
                x.copy_(torch.where(padding[..., None], self.mean[:, None, None, 1:], x))
            x[:, :, -self.h :, self.history_only] = math.nan  # not known yet, so no fault may move it earlier
            if fault is not None and self.feeds:
                rng = torch.Generator().manual_seed(zlib.crc32(f"{seed} {fault.kind} {start}".encode()))
                x.copy_(inject(fault, x.flatten(0, 1), rng, self._context(chosen)).unflatten(0, origins.shape))
            if padding is not None:
                windows[padding] = 0.0  # as the library pads a short series
            yield chosen, windows

    def _context(self, chosen: slice) -> Context:
        origins = self.origins[:, chosen]
        rows = origins.flatten().numpy()
        keys = pd.DataFrame({"unique_id": self.uids.repeat(origins.shape[1]), "cutoff": self.times[rows - 1]})
        mean, sd = (stat[:, None, 1:].repeat_interleave(origins.shape[1], 0) for stat in (self.mean, self.sd))
        times = self.times[(rows[:, None] + np.arange(self.h)).ravel()]
        return Context(self.h, self.input_size, self.feeds, mean, sd, keys, times)

    def with_feeds(self, windows: Tensor, x: Tensor) -> Tensor:
        """`windows` with other values in its feeds."""
        windows = windows.clone()
        windows[..., self.columns] = x
        return windows

    def forecast(self, model: Any, windows: Tensor) -> np.ndarray:
        """[N, w, T, C] -> [N, w, H, outputs]. A lost value takes its feed's training mean."""
        windows = windows[:, :, -_upstream.lookback(model) - self.h :]
        x = windows[..., self.columns]
        x = torch.where(x.isnan(), self.mean[:, None, None, 1:], x)
        for k in self.categorical.nonzero()[:, 0].tolist():
            codes = x[..., k]
            codes[(codes != codes.round()) | (codes < 0) | (codes > len(self.nf.categorical_vocab_[self.feeds[k]]))] = 0
        windows = self.with_feeds(windows, x)
        for name, scaler in self.nf.scalers_.items():
            column = windows[..., self.raw.temporal_cols.get_loc(name)]
            column.copy_(torch.from_numpy(_by_series(scaler.transform, column.numpy())))
        torch.manual_seed(model.random_seed)
        return self.unscale(_upstream.predict_windows(model, self.nf.dataset, windows).numpy())

    def unscale(self, values: np.ndarray) -> np.ndarray:
        """Undo `local_scaler_type` on target values [N, ...]."""
        scaler = self.nf.scalers_.get(self.nf.target_col)
        return values if scaler is None else _by_series(scaler.inverse_transform, values)

    def clean_forecasts(self) -> dict[str, np.ndarray]:
        """Each model's forecasts [N, W, H, outputs], from the library's own cross-validation."""
        self.nf.prediction_intervals, intervals = None, getattr(self.nf, "prediction_intervals", None)
        with quiet(), torch.random.fork_rng(devices=[]):
            frame = self.nf.cross_validation(n_windows=self.n_windows, step_size=self.step, use_fitted=True)
        self.nf.prediction_intervals = intervals
        return {
            name: frame[[name + suffix for suffix in model.loss.output_names]].to_numpy().reshape(*self.y.shape, -1)
            for name, model in self.models.items()
        }


def _by_series(transform: Any, values: np.ndarray) -> np.ndarray:
    groups = GroupedArray(np.ascontiguousarray(values).ravel(), np.arange(len(values) + 1) * values[0].size)
    return transform(groups).reshape(values.shape)
