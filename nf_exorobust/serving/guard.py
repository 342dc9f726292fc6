"""FeedGuard: a forecast and an honest status, whatever state the feeds arrive in."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust._upstream import snapshot
from nf_exorobust.data.frames import like, pandas_freq, to_pandas
from nf_exorobust.evaluation.backtest import Backtest
from nf_exorobust.evaluation.quiet import quiet
from nf_exorobust.evaluation.seen import trained_spans
from nf_exorobust.serving import archive
from nf_exorobust.serving.calibration import Calibration, calibrate
from nf_exorobust.serving.rehearsal import Rehearsal, profile_of
from nf_exorobust.serving.serve import serve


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
        levels = self.level if level is None else _levels(level)
        future = None if futr_df is None else to_pandas(futr_df, "futr_df")
        static = None if static_df is None else to_pandas(static_df, "static_df")
        forecast, status = serve(self.nf, self.calibration, to_pandas(history, "history"), future, static, levels)
        return like(forecast, history), like(status, history)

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
        profile = known.profiles(
            test.uids, lambda: profile_of(test, known.layout, np.diff(test.raw.indptr) - test.test_size)
        )
        start = test.times[int(test.origins.min())]
        notes = [f"The guard was calibrated on rows up to {known.until}, which flatters it on those rows."]
        overlap = start <= type(start)(known.until)
        return Rehearsal(
            test, known.layout, profile, known.policy, known.tables, known.fallbacks, notes * bool(overlap)
        )
