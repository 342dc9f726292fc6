"""FeedGuard: a forecast and an honest status, whatever state the feeds arrive in."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust.data.bounds import Bounds
from nf_exorobust.data.frames import like, listed, to_pandas
from nf_exorobust.data.grid import check_zone
from nf_exorobust.data.holdout import unseen_rows
from nf_exorobust.data.panel import Panel, read_panel
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.forecasters import Forecaster, NeuralForecaster, as_forecaster
from nf_exorobust.serving import archive
from nf_exorobust.serving.calibrating import Wishes, calibrate, columns_for, fitted_grid, rows_needed
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.intake import Frames
from nf_exorobust.serving.limits import AUTO, Limits
from nf_exorobust.serving.progress import Progress, bar_unless
from nf_exorobust.serving.serve import serve
from nf_exorobust.serving.updating import update

MOST_LOOK_BACK = 100


class FeedGuard:
    """Wraps fitted models: checks their feeds and their target, repairs them, and widens the intervals to match.

    Args:
        nf: A fitted `NeuralForecast`, of which the guard keeps its own copy, or the result of `from_function`.
        trusted: Your own plans and calendars. They are used as given, and only a missing value in one is reported.
            Columns that the models were told to trust are trusted here too.
        timezone: Your time zone, such as "Europe/Berlin". `start` and `end` are then local times, and times in the
            frames that have no zone are UTC, as `read_series` gives them. Whole days stay as they are.
        limits: The lowest and the highest value that a forecast or a bound may take, such as (0, None), or None for
            no limits. By default a target that was never below zero stays at or above it.
        blend: Also forecast `Blend`, a mean of the models that is weighted on the calibration rows.
        look_back: How many of the last horizons each call forecasts again, to follow their errors and to notice a
            feed that has stopped helping. By default 8, or 3 for Chronos or over 100 series. 0 turns both off.

    Attributes:
        metadata: Your own JSON data, saved with the guard.
        earlier: In a guard from `fit`, the models as they were before they trained on the validation rows. Those
            rows are audited and calibrated on with these.
    """

    def __init__(
        self,
        nf: Any,
        trusted: Sequence[str] | None = None,
        timezone: str | None = None,
        limits: Any = AUTO,
        blend: bool = False,
        look_back: int | None = None,
    ) -> None:
        if look_back is not None and not (isinstance(look_back, int) and 0 <= look_back <= MOST_LOOK_BACK):
            raise ValueError(f"look_back must be a whole number from 0 to {MOST_LOOK_BACK}, got {look_back!r}.")
        self.forecaster = as_forecaster(nf)
        self.trusted = self.forecaster.needs.columns.trusting(listed(trusted)).trusted
        self.timezone = check_zone(timezone)
        self.wishes = Wishes(Limits.given(limits), blend, look_back)
        self.earlier: Forecaster | None = None
        self.level: list[float] = []
        self.metadata: dict[str, Any] = {}
        self._calibration: Calibration | None = None

    @property
    def nf(self) -> NeuralForecast:
        """The guard's copy of the models."""
        if not isinstance(self.forecaster, NeuralForecaster):
            raise AttributeError("This guard is not around a NeuralForecast.")
        return self.forecaster.nf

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
        progress: Progress | None = None,
    ) -> FeedGuard:
        """Learn what is normal, and backtest fallbacks and intervals on rows that the models did not train on.

        Args:
            df: Healthy history, including such rows: the validation rows of the fit, or later ones. It may have holes.
            level: The intervals that `predict` gives by default, if not those set before. It can give any other too.
            static_df: Static covariates, if the models read any and `df` does not hold them.
            test_size: Last rows of each series to backtest on. By default all that follow the training rows.
            held_out: Validation and test rows of the fit. Needed only for a loaded stock model, which forgets them.
            progress: Called with the steps done and their total. By default a long calibration shows a bar.
        """
        levels = self.level if level is None else checked_levels(level)
        frame = to_pandas(df)
        static = None if static_df is None else to_pandas(static_df, "static_df")
        if self._calibration is None:
            grid, stored_static = fitted_grid(self.forecaster, frame, self.timezone), None
        else:
            grid, stored_static = replace(self._calibration.grid, zone=self.timezone), self._calibration.static_table()
        columns = columns_for(self.forecaster, frame, static).trusting(self.trusted)
        if self._calibration is not None:
            columns = replace(columns, order=self._calibration.columns.order)
        panel = read_panel(frame, columns, grid, [static, frame, stored_static]).without_codes()
        with bar_unless(progress, "calibrating") as report:
            self.calibrate_on(panel, levels, test_size, report, held_out)
        return self

    def calibrate_on(
        self, panel: Panel, levels: list[float], test_size: int | None, progress: Progress, held_out: int | None = None
    ) -> None:
        """`calibrate`, on rows that are already read."""
        trained = self.forecaster.trained(held_out)
        if self._calibration is not None:
            trained = self._calibration.trained if held_out is None else trained or self._calibration.trained
        forecaster, its_rows = self.models_that_never_saw(panel, test_size, trained)
        known = calibrate(forecaster, panel, its_rows, test_size, self.wishes, progress)
        for intervals, level in itertools.product(known.intervals.values(), levels):
            intervals.table.check(level)
        self._calibration, self.level = replace(known, trained=trained), levels

    def models_that_never_saw(
        self, panel: Panel, test_size: int | None, trained: TrainedRows | None
    ) -> tuple[Forecaster, TrainedRows | None]:
        """The models to score on the last rows of `panel`, and the rows that those were trained on.

        They are the served ones, which were `trained` on those rows, unless only the earlier ones have enough left.
        """
        needs = self.forecaster.needs
        wanted = test_size or rows_needed(needs.h, panel.sizes)
        if self.earlier is None or unseen_rows(panel, trained, needs.input_size) >= wanted:
            return self.forecaster, trained
        return self.earlier, self.earlier.trained()

    def serve_with(self, nf: Any) -> None:
        """Forecast with the same models, trained on newer rows too. The calibrated ones are kept as `earlier`."""
        self.earlier, self.forecaster = self.forecaster, as_forecaster(nf)
        self._calibration = replace(self.calibration, trained=self.forecaster.trained())

    def update(self, df: Any, static_df: Any = None) -> FeedGuard:
        """A new guard that has taken in the rows of `df` that this one has not seen. This one stays as it is.

        It adds their errors to the intervals, learns again what is normal, and fine-tunes the models briefly, unless
        that makes them worse on the newest rows. Values that look broken are not learned from. `metadata["update"]`
        says what was done. Models that are kept are shared by the two guards.

        Args:
            df: The new rows, with their history: over one lookback in all, and best all of it.
            static_df: Static covariates of any new series, if `df` does not hold them.
        """
        known, frame = self.calibration, to_pandas(df)
        static = None if static_df is None else to_pandas(static_df, "static_df")
        if self.forecaster.needs.takes_frames:
            known = known.open_to_new_labels(frame, static)
        panel = read_panel(frame, known.columns, known.grid, [static, frame, known.static_table()])
        newer = copy.copy(self)
        newer.forecaster, newer._calibration, summary = update(self.forecaster, known, panel)
        newer.level = list(self.level)
        newer.metadata = copy.deepcopy(self.metadata) | {"update": summary}
        return newer

    def predict(
        self,
        history: Any,
        futr_df: Any = None,
        level: Sequence[float] | None = None,
        static_df: Any = None,
        *,
        start: Any = None,
        end: Any = None,
    ) -> tuple[Any, Any]:
        """Forecast from `start` to `end`, or else every row of `futr_df`, or else the `h` rows after `history`.

        No frame is changed, and many threads may call this at once.

        Args:
            history: Long pandas or polars frame of the past.
            futr_df: The feeds over the period, or as much of them as there is.
            level: Intervals to give. By default those named in `calibrate`.
            static_df: Static covariates. By default those in the frames, or else those given to `calibrate`.
            start: The first time to forecast. Targets from then on are not read.
            end: The last time to forecast. A date includes its whole day.

        Returns:
            The forecasts, all finite, and the status: one row for each series, column and problem, with the action
            taken and its severity. The status is empty on a healthy day.
        """
        levels = self.level if level is None else checked_levels(level)
        frames = Frames(
            history=to_pandas(history, "history"),
            future=None if futr_df is None else to_pandas(futr_df, "futr_df"),
            static=None if static_df is None else to_pandas(static_df, "static_df"),
        )
        forecast, status = serve(self.forecaster, self.calibration, frames, Bounds(start, end), levels)
        return like(forecast, history), like(status, history)

    def save(self, path: str | Path) -> None:
        """Write `feedguard.zip` into the folder `path`, in one step. A function is not saved, only its calibration."""
        saved = self.forecaster, self.calibration, self.level, self.metadata, self.earlier, self.wishes.look_back
        archive.save(path, archive.Saved(*saved))

    @classmethod
    def load(cls, path: str | Path, model: Any = None) -> FeedGuard:
        """Read a saved guard. No code from it runs.

        Args:
            path: The folder that `save` wrote to.
            model: For a guard around a function, that function again, or the result of `from_function`.
        """
        saved = archive.load(path, model)
        known = saved.calibration
        limits = AUTO if known.limits.is_guess else (known.limits.low, known.limits.high)
        guard = cls(
            saved.forecaster, known.columns.trusted, known.grid.zone, limits, bool(known.blend), saved.look_back
        )
        guard._calibration, guard.earlier = known, saved.earlier
        guard.level, guard.metadata = saved.level, saved.metadata
        return guard


def checked_levels(level: Sequence[float] | float | None) -> list[float]:
    """In order, and as their columns are named."""
    levels = sorted(set(listed(level)))
    if not all(0 < value < 100 for value in levels):
        raise ValueError(f"level must lie between 0 and 100, got {level!r}. Try [80].")
    return [int(value) if value == int(value) else float(value) for value in levels]
