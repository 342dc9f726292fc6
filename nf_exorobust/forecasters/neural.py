"""The adapter for a fitted `NeuralForecast`."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast

from nf_exorobust._upstream import fitted
from nf_exorobust.data.calendar import SERIES, calendar_values, is_supplied, series_codes
from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.frames import MASK
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.data.windows import Windows, as_text
from nf_exorobust.forecasters import local_scaling
from nf_exorobust.forecasters.protocol import Forecast, Gaps, Needs
from nf_exorobust.models import Chronos, SteadyEx
from nf_exorobust.models.steadyex import ChecksFeeds
from nf_exorobust.training import trained_rows
from nf_exorobust.training.feeds import FeedTraining
from nf_exorobust.training.fine_tuning import fine_tune
from nf_exorobust.training.quiet import quiet
from nf_exorobust.training.record import record

ORIGINS_PER_STRETCH = 500
WINDOWS_PER_STEP = 1024
HORIZONS_FOR_FINE_TUNING = 100
# The library keeps each batch's scaling on the model, and samples from torch's one generator. So one batch runs at a
# time in a process, on all of torch's threads.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, eq=False)
class NeuralForecaster:
    """Runs the models' own prediction step on windows, with no Trainer.

    Attributes:
        nf: A private copy of the user's `NeuralForecast`.
        models: Those of its models that this forecaster speaks for.
    """

    nf: NeuralForecast
    models: tuple[Any, ...]

    @classmethod
    def of(cls, nf: NeuralForecast, level: float | None = None) -> NeuralForecaster:
        """Around a copy of `nf`. With `level`, models that forecast a distribution give that interval."""
        twin = fitted.snapshot(nf)
        ends = None if level is None else [(100 - level) / 200, (100 + level) / 200]
        for model in twin.models:
            fitted.set_quantiles(model, ends if model.loss.is_distribution_output else None)
        return cls(twin, tuple(twin.models))

    @cached_property
    def needs(self) -> Needs:
        readers = [model for model in self.models if model.futr_exog_list or model.hist_exog_list]
        return Needs(
            h=self.nf.h,
            input_size=max(map(fitted.lookback, self.models)),
            freq=self.nf.freq,
            columns=self._columns(),
            gaps=min(map(_gaps, readers or self.models)),
            joint=any(model.MULTIVARIATE for model in self.models),
            scales_by_series=self.nf.local_scaler_type is not None,
            ensemble=any(isinstance(model, SteadyEx) for model in self.models),
            costly=any(isinstance(model, Chronos) for model in self.models),
        )

    @cached_property
    def members(self) -> Sequence[NeuralForecaster]:
        return [self] if len(self.models) == 1 else [replace(self, models=(model,)) for model in self.models]

    def without_costly(self) -> NeuralForecaster:
        """Only the models that forecast quickly. Itself, if that is all of them or none."""
        cheap = tuple(model for model in self.models if not isinstance(model, Chronos))
        return replace(self, models=cheap) if 0 < len(cheap) < len(self.models) else self

    @property
    def can_learn(self) -> bool:
        """Whether any of the models has weights that train."""
        return any(map(_learns, self.models))

    def fine_tuned(self, panel: Panel, trained: TrainedRows) -> NeuralForecaster:
        """A copy of the models, which were `trained` on some rows, after a few more steps on the last of `panel`."""
        with _ONE_AT_A_TIME:
            twin = fitted.snapshot(self.nf)
        rows = min(int(panel.sizes.max()), self.needs.input_size + HORIZONS_FOR_FINE_TUNING * self.needs.h)
        rows = max(rows, self.needs.input_size + self.needs.h)
        series = panel.windows(np.arange(len(panel.sizes)), panel.ends, rows, ahead=0)
        for model in filter(_learns, twin.models):
            fine_tune(model, self._inputs(series.for_training(isinstance(model, FeedTraining))))
            record(model, trained.together_with(TrainedRows.all_of(panel)))
        return NeuralForecaster.of(twin)

    def trained(self, held_out: int | None = None) -> TrainedRows | None:
        return trained_rows(self.nf, held_out)

    def fitted_times(self) -> pd.Index | None:
        stored = fitted.stored_rows(self.nf)
        return None if stored is None else pd.Index(stored.times)

    def scaling(self, columns: Columns, series: Sequence[np.ndarray]) -> np.ndarray | None:
        kind = self.nf.local_scaler_type
        return None if kind is None else local_scaling.learn(kind, columns, series)

    def predict(self, windows: Windows) -> dict[str, Forecast]:
        forecasts = {}
        for model in self.models:
            read = windows.last(fitted.lookback(model))
            with _running(model, windows.checked):
                outputs = self._jointly(model, read) if model.MULTIVARIATE else self._one_by_one(model, read)
            forecasts[repr(model)] = _named(model, self._in_raw_units(outputs, windows))
        return forecasts

    def cross_validate(self, holdout: Holdout) -> dict[str, Forecast]:
        """Each model's forecasts [N, W, H] of the untouched windows, from the library's own `cross_validation`."""
        # The library spends longer on each origin's row labels than on its forecast, and no more for many series than
        # for one. So each series goes in as several stretches, of which the first may start too early.
        stretches = 1 if self.needs.joint or self.needs.costly else math.ceil(holdout.n_windows / ORIGINS_PER_STRETCH)
        per_stretch = math.ceil(holdout.n_windows / stretches)
        ends = holdout.panel.ends[:, None] - per_stretch * holdout.step * np.arange(stretches)[::-1]
        rows = self.needs.input_size + (per_stretch - 1) * holdout.step + holdout.h
        series = holdout.panel.windows(np.arange(holdout.n_series).repeat(stretches), ends.ravel(), rows, ahead=0)
        np.nan_to_num(series.values, copy=False)  # rows that no scored window reads may be absent
        with _ONE_AT_A_TIME, quiet(), torch.random.fork_rng(devices=[]):
            frame = fitted.cross_validate(self.nf, self._inputs(series), per_stretch, holdout.step)
        forecasts = {}
        for model in self.models:
            outputs = frame[[repr(model) + suffix for suffix in model.loss.output_names]].to_numpy()
            outputs = self._in_raw_units(outputs.reshape(len(series), -1), series)
            outputs = outputs.reshape(holdout.n_series, stretches * per_stretch, holdout.h, -1)
            forecasts[repr(model)] = _named(model, outputs[:, -holdout.n_windows :])
        return forecasts

    def _columns(self) -> Columns:
        def read_as(role: str) -> tuple[str, ...]:
            return tuple(
                sorted({name for model in self.models for name in getattr(model, role, ()) if not is_supplied(name)})
            )

        nf, future = self.nf, read_as("futr_exog_list")
        stored = fitted.stored_rows(nf) if any(model.MULTIVARIATE for model in self.models) else None
        return Columns(
            id=nf.id_col,
            time=nf.time_col,
            target=nf.target_col,
            future=future,
            past=tuple(name for name in read_as("hist_exog_list") if name not in future),
            static=read_as("stat_exog_list"),
            trusted=read_as("exo_exempt"),
            order=() if stored is None else tuple(as_text(stored.ids)),
            categories={name: tuple(sorted(codes, key=codes.get)) for name, codes in nf.categorical_vocab_.items()},
        )

    def _one_by_one(self, model: Any, windows: Windows) -> np.ndarray:
        # Samples are the same as those of `nf.predict` only if they are drawn in the same batches.
        size = model.valid_batch_size if model.loss.is_distribution_output else WINDOWS_PER_STEP
        batches = (windows.take(slice(start, start + size)) for start in range(0, len(windows), size))
        return np.concatenate([fitted.predict_step(model, self._inputs(batch))[:, 0].numpy() for batch in batches])

    def _jointly(self, model: Any, windows: Windows) -> np.ndarray:
        if len(windows.roster.ids) != model.n_series:
            raise ValueError(
                f"{model!r} forecasts {model.n_series} series together, and was given {len(windows.roster.ids)}. "
                "Give every series that it was fitted on."
            )
        inputs = self._inputs(windows)
        per_series = len(windows) // model.n_series
        end_to_end = inputs.temporal.unflatten(0, (model.n_series, per_series)).transpose(1, 2).flatten(2)
        static = None if inputs.static is None else inputs.static[::per_series]
        return fitted.predict_step(model, inputs._replace(temporal=end_to_end, static=static)).flatten(0, 1).numpy()

    def _inputs(self, windows: Windows) -> fitted.Inputs:
        columns, roster = windows.columns, windows.roster
        calendar = sorted({name for model in self.models for name in model.futr_exog_list if is_supplied(name)})
        channels = [windows.values, windows.available[:, None]]
        if calendar:
            channels.insert(
                1, calendar_values(calendar, roster, windows.series[:, None], windows.positions).swapaxes(0, 1)
            )
        temporal = np.concatenate(channels, axis=1, dtype=np.float32)
        if roster.scaling is not None:
            for column in np.flatnonzero(~columns.is_categorical):
                statistics = roster.scaling[windows.series, column]
                temporal[:, column] = local_scaling.scale(self.nf.local_scaler_type, statistics, temporal[:, column])
        if not windows.present.all():
            temporal.swapaxes(1, 2)[~windows.present] = 0  # as the library pads a short series
        return fitted.Inputs(
            torch.from_numpy(temporal), _index((*columns.names, *calendar, MASK)), *self._static(windows)
        )

    def _static(self, windows: Windows) -> tuple[torch.Tensor | None, pd.Index | None]:
        roster = windows.roster
        static = dict(zip(roster.columns.static, roster.static[windows.series].T.astype(np.float32), strict=True))
        scalers = self.nf.static_scalers_ if self.nf.local_static_scaler_type else {}
        for name in static.keys() & scalers.keys():
            static[name] = local_scaling.scale_static(scalers[name], static[name])
        if self._known_series is not None:
            static[SERIES] = series_codes(self._known_series, roster)[windows.series]
        if not static:
            return None, None
        return torch.from_numpy(np.stack(list(static.values()), axis=1).astype(np.float32)), _index(tuple(static))

    @cached_property
    def _known_series(self) -> pd.Index | None:
        return next((pd.Index(model.series) for model in self.models if SERIES in model.stat_exog_list), None)

    def _in_raw_units(self, outputs: np.ndarray, windows: Windows) -> np.ndarray:
        scaling = windows.roster.scaling
        if scaling is None:
            return outputs
        return local_scaling.unscale(self.nf.local_scaler_type, scaling[windows.series, TARGET], outputs)


def _learns(model: Any) -> bool:
    return getattr(model, "LEARNS", True)


def _gaps(model: Any) -> Gaps:
    if isinstance(model, Chronos):
        return Gaps.ALL
    return Gaps.FEEDS if isinstance(model, ChecksFeeds) else Gaps.NONE


def _named(model: Any, outputs: np.ndarray) -> Forecast:
    return Forecast.of({str(suffix): outputs[..., at] for at, suffix in enumerate(model.loss.output_names)})


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    """The library looks columns up many times a batch, which is quickest in an index that it has seen before."""
    return pd.Index(names, dtype=object)


@contextmanager
def _running(model: Any, checked: bool) -> Iterator[None]:
    """Have the model to ourselves, on the device that its Trainer would use, and leave the caller's generator be."""
    on_gpu = model.trainer_kwargs.get("accelerator") in ("gpu", "cuda") and torch.cuda.is_available()
    with _ONE_AT_A_TIME, ExitStack() as stack:
        if on_gpu and model.device.type != "cuda":
            model.cuda()
        stack.enter_context(torch.random.fork_rng(devices=[model.device] if on_gpu else []))
        if checked and isinstance(model, ChecksFeeds):
            stack.enter_context(model.behind_a_guard())
        fitted.seed_as_predict_does(model)
        yield
