"""FeedGuard: a forecast and an honest status, whatever state the feeds arrive in."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from torch import Tensor

from nf_exorobust._upstream import snapshot
from nf_exorobust.data.frames import MASK, like, pandas_freq, phases, to_pandas
from nf_exorobust.evaluation.backtest import Backtest
from nf_exorobust.evaluation.quiet import quiet
from nf_exorobust.evaluation.seen import trained_spans
from nf_exorobust.serving import archive
from nf_exorobust.serving.calibration import Calibration, calibrate
from nf_exorobust.serving.fallbacks import bridge, copy_seasons
from nf_exorobust.serving.intake import Intake, take_in
from nf_exorobust.serving.intervals import half_widths, volatility
from nf_exorobust.serving.profile import Profile, learn_profile
from nf_exorobust.serving.rehearsal import Rehearsal, profile_of
from nf_exorobust.serving.repair import repair
from nf_exorobust.serving.status import NO_FORECAST, PATCHED, Status


def _levels(level: Sequence[float] | float | None) -> list[float]:
    levels = [] if level is None else [level] if isinstance(level, int | float) else sorted(set(level))
    if not all(0 < value < 100 for value in levels):
        raise ValueError(f"level must lie between 0 and 100, got {level!r}. Try [80].")
    return [int(value) if value == int(value) else float(value) for value in levels]


class FeedGuard:
    """Wraps a fitted `NeuralForecast`: checks its feeds, repairs them, and widens the intervals to match.

    Args:
        nf: Any fitted models. The guard keeps its own copy, so later changes to `nf` do not reach it.

    Attributes:
        metadata: Your own JSON data, saved with the guard.
    """

    def __init__(self, nf: NeuralForecast) -> None:
        self.nf = snapshot(nf)
        self.level: list[float] = []
        self.metadata: dict[str, Any] = {}
        self._calibration: Calibration | None = None

    @property
    def calibration(self) -> Calibration:
        """What `calibrate` learned."""
        if self._calibration is None:
            raise ValueError("This guard is not calibrated. Call guard.calibrate(df) first.")
        return self._calibration

    @property
    def fallbacks(self) -> pd.DataFrame:
        """Each feed's fallback when its horizon, its history or both are lost, and the MAE that it added."""
        return pd.DataFrame(self.calibration.fallbacks, columns=["feed", "lost", "fallback", "added_mae_percent"])

    def calibrate(
        self,
        df: Any,
        level: Sequence[float] | None = None,
        static_df: Any = None,
        test_size: int | None = None,
        held_out: int | None = None,
    ) -> "FeedGuard":
        """Learn what the feeds look like, and backtest fallbacks and intervals on rows the models did not train on.

        Args:
            df: Healthy history, including such rows: the validation rows of the fit, or later ones.
            level: The intervals that `predict` gives by default. It can give any other too.
            static_df: Static covariates, if the models read any.
            test_size: Last rows of each series to backtest on. By default all that follow the training rows.
            held_out: Validation and test rows of the fit. Needed only for a loaded stock model, which forgets them.
        """
        levels, frame = _levels(level), to_pandas(df)
        static_df = None if static_df is None else to_pandas(static_df, "static_df")
        spans = trained_spans(self.nf, held_out)
        spans = self._calibration.trained if spans is None and self._calibration else spans
        self._calibration = calibrate(self.nf, frame, static_df, spans, test_size)
        self.nf.freq, self.level = pandas_freq(self.nf.freq, frame[self.nf.time_col]), levels
        return self

    def predict(
        self, history: Any, futr_df: Any = None, level: Sequence[float] | None = None, static_df: Any = None
    ) -> tuple[Any, Any]:
        """Forecast the `h` rows after `history`. Neither frame is changed.

        Args:
            history: Long pandas or polars frame of the past.
            futr_df: The feeds over the horizon, or as much of them as there is.
            level: Intervals to give. By default those named in `calibrate`.
            static_df: Static covariates. By default those given to `calibrate`.

        Returns:
            The forecasts, all finite, and the status: one row per series, feed and problem, with the action taken.
            The status is empty on a healthy day.
        """
        known, nf = self.calibration, self.nf
        layout, h, levels = known.layout, nf.h, self.level if level is None else _levels(level)
        future = None if futr_df is None else to_pandas(futr_df, "futr_df")
        given = take_in(
            nf, to_pandas(history, "history"), future, layout.feeds, layout.reach + layout.input_size, layout.input_size
        )
        values, absent = torch.from_numpy(given.values), torch.from_numpy(given.absent)
        phase = torch.tensor(phases(given.times[values.shape[2] - h :: values.shape[2]], nf.freq))
        status = Status(nf.id_col, given.uids, given.times)
        read = slice(-layout.input_size - h, None)

        def own_profile() -> Profile:  # of a new series, from the history that came with it
            status.add_series(
                given.uids[~given.uids.astype(str).isin(known.series)],
                "",
                "new_series",
                "checked against its own history",
            )
            first = ((phase + h - values.shape[2]) % layout.period).tolist()
            return learn_profile(
                values[:, :-1, :-h].mT.unbind(), first, layout.period, layout.mask(layout.categorical), layout.lags, h
            )

        profile = self._profiles(given.uids, own_profile)
        done = repair(values[:, 1:-1], absent, phase, profile, layout, known.policy)
        status.add_feeds(done, layout, known.policy)
        status.add(given.repeated[:, read], nf.time_col, "repeated_rows", "kept the last")
        status.add(given.absent[:, read], nf.target_col, "short_history", "padded")
        status.add_series(given.no_history, nf.target_col, "no_history", NO_FORECAST)
        y, served = self._target(given, status)
        static, has_static = self._static(given, static_df, status)
        served &= has_static
        if not served.any():
            raise ValueError(f"No series can be forecast:\n{status.table().query('action == @NO_FORECAST').head()}")

        with quiet(), torch.random.fork_rng(devices=[]):
            forecast = nf.predict(*self._frames(given, y, done.x, static))
        scale = volatility(
            y[:, -layout.input_size - h : -h].masked_fill(absent[:, read][:, :-h], math.nan), profile.target[:, 1]
        )
        columns = self._columns(forecast, y, scale, done.losses, levels, status)
        keys = {nf.id_col: given.uids.repeat(h), nf.time_col: forecast[nf.time_col].array}
        out = pd.DataFrame(keys | {name: column.ravel() for name, column in columns.items()})
        out = out if served.all() else out[served.repeat(h)].reset_index(drop=True)
        return like(out, history), like(status.table(), history)

    def _profiles(self, uids: pd.Index, learn: Callable[[], Profile]) -> Profile:
        known = self.calibration
        rows = torch.tensor(pd.Index(known.series).get_indexer(uids.astype(str)))
        if (rows >= 0).all():
            return known.profile.take(rows)
        return known.profile.followed_by(learn()).take(
            torch.where(rows < 0, len(known.series) + torch.arange(len(rows)), rows)
        )

    def _target(self, given: Intake, status: Status) -> tuple[Tensor, np.ndarray]:
        """The target with its holes filled, carried on through the horizon season by season, and who has one."""
        layout, y = self.calibration.layout, torch.from_numpy(given.values[:, 0]).clone()
        y[:, -layout.h :] = math.nan
        holes = (y.isnan().numpy() & ~given.absent)[:, -layout.input_size - layout.h :]
        holes[:, -layout.h :] = False
        served = y[:, -layout.input_size - layout.h :].isfinite().any(1).numpy()
        status.add(holes, self.nf.target_col, "missing", np.where(served, PATCHED, NO_FORECAST))
        past = y[:, : -layout.h]
        if (past.isnan().numpy() & ~given.absent[:, : -layout.h]).any():
            past.copy_(bridge(past))
            return copy_seasons(copy_seasons(y, layout.cycles[:1]), []).nan_to_num(0.0), served
        return y, served

    def _static(self, given: Intake, static_df: Any, status: Status) -> tuple[pd.DataFrame | None, np.ndarray]:
        stored, nf = self.calibration.static, self.nf
        if stored is None:
            return None, np.ones(len(given.uids), bool)
        table = stored if static_df is None else pd.concat([to_pandas(static_df, "static_df"), stored])[stored.columns]
        table = table.replace([np.inf, -np.inf], np.nan).dropna().drop_duplicates(nf.id_col)
        rows = pd.Index(table[nf.id_col].astype(str)).get_indexer(given.uids.astype(str))
        status.add_series(given.uids[rows < 0], "", "no_static_covariates", NO_FORECAST)
        return table.iloc[rows].assign(**{nf.id_col: np.arange(len(rows))}), rows >= 0

    def _frames(self, given: Intake, y: Tensor, x: Tensor, static: pd.DataFrame | None) -> tuple[Any, Any, Any]:
        """The arguments of `nf.predict`. Series go by number, so that the library keeps their order."""
        nf, layout = self.nf, self.calibration.layout
        n, size = y.shape
        columns = {nf.id_col: np.arange(n).repeat(size), nf.time_col: given.times, nf.target_col: y.numpy().ravel()}
        for name, values in zip(layout.feeds, x.numpy().swapaxes(0, 1).reshape(-1, n * size), strict=True):
            labels = list(nf.categorical_vocab_.get(name, ()))
            columns[name] = np.array(labels, dtype=object)[values.astype(int).clip(1) - 1] if labels else values
        columns[MASK] = np.nan_to_num(given.values[:, -1].ravel(), nan=1.0)
        step = np.tile(np.arange(size), n)
        ahead = step >= size - nf.h
        past = (
            ~ahead
            & ~given.absent.ravel()
            & ((step >= size - nf.h - layout.input_size) | (nf.local_scaler_type is not None))
        )
        history = pd.DataFrame({name: values[past] for name, values in columns.items()})
        future = pd.DataFrame(
            {name: values[ahead] for name, values in columns.items() if name not in (nf.target_col, MASK)}
        )
        return history, static, future

    def _columns(
        self, forecast: pd.DataFrame, y: Tensor, scale: Tensor, losses: Tensor, levels: list[float], status: Status
    ) -> dict[str, np.ndarray]:
        """Each model's point forecast and intervals, [N, H] a column."""
        h = self.nf.h
        columns: dict[str, np.ndarray] = {}
        for model in self.nf.models:
            name, tables = repr(model), self.calibration.tables[repr(model)]
            own = {name + end: forecast[name + end].to_numpy().reshape(-1, h) for end in model.loss.output_names}
            main = name if name in own else f"{name}-median" if f"{name}-median" in own else list(own)[len(own) // 2]
            broken = np.repeat(~np.isfinite(list(own.values())).all((0, 2)), h).reshape(-1, h)
            if broken.any():
                naive = copy_seasons(copy_seasons(y, self.calibration.layout.cycles[:1]), [])[:, -h:].numpy()
                own = {column: np.where(broken, naive, values) for column, values in own.items()}
                status.add(broken, name, "forecast_not_finite", "seasonal naive forecast")
            point, spread = (
                own[main],
                [column for column in own if "-lo-" in column[len(name) :] or "-hi-" in column[len(name) :]],
            )
            if losses.any():  # the model's own intervals widen as much as the calibrated ones do
                ratio = (
                    (half_widths(tables, losses, 80) / half_widths(tables, 0 * losses, 80)).nan_to_num(1.0, 1.0).numpy()
                )
                own |= {
                    column: np.where(ratio > 1, point + ratio * (own[column] - point), own[column]) for column in spread
                }
            columns |= {column: values for column, values in own.items() if not (levels and column in spread)}
            half = {level: (half_widths(tables, losses, level) * scale[:, None]).numpy() for level in levels}
            columns |= {f"{name}-lo-{level}": point - half[level] for level in reversed(levels)}
            columns |= {f"{name}-hi-{level}": point + half[level] for level in levels}
        limit = np.finfo(np.float32).max
        return {name: values.clip(-limit, limit) for name, values in columns.items()}

    def save(self, path: str | Path) -> None:
        """Write `feedguard.zip` into the folder `path`, in one step. Nothing else there is touched."""
        document, tensors = self.calibration.pack()
        archive.save(path, self.nf, {**document, "level": self.level, "metadata": self.metadata}, tensors)

    @classmethod
    def load(cls, path: str | Path) -> "FeedGuard":
        """Read a saved guard. No code from it runs."""
        with quiet():
            nf, document, tensors = archive.load(path)
        guard = cls(nf)
        guard._calibration = Calibration.unpack(document, tensors)
        guard.level, guard.metadata = document["level"], document["metadata"]
        return guard

    def trained(self) -> pd.DataFrame | None:
        """The `first` and `last` training row of each series, if known."""
        return self.calibration.trained

    def for_audit(self, test: Backtest) -> Rehearsal:
        """This guard, applied to an audit's windows."""
        known = self.calibration
        profile = self._profiles(
            test.uids, lambda: profile_of(test, known.layout, np.diff(test.raw.indptr) - test.test_size)
        )
        start = test.times[int(test.origins.min())]
        notes = [f"The guard was calibrated on rows up to {known.until}, which flatters it on those rows."]
        overlap = start <= type(start)(known.until)
        return Rehearsal(
            test, known.layout, profile, known.policy, known.tables, known.fallbacks, notes * bool(overlap)
        )
