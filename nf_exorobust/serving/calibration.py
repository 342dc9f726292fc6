"""Everything that a guard has learned."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.clock import instants
from nf_exorobust.data.columns import FEEDS, TARGET, Columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.detection import Detector, Timing
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.serving.blend import BLEND
from nf_exorobust.serving.closures import Holidays
from nf_exorobust.serving.evidence import Evidence
from nf_exorobust.serving.fallbacks import Policy
from nf_exorobust.serving.intervals import Intervals
from nf_exorobust.serving.left_out import Stretch
from nf_exorobust.serving.limits import Limits
from nf_exorobust.serving.profile import Profile

SEASONS_REMEMBERED = 4  # how far back the start of a fault is looked for, in the longest season or the horizon


def instant_of(time: str, grid: Grid) -> int:
    """A time that was saved as text, as `instants` gives it."""
    return int(instants(pd.Index([int(time) if grid.counts_rows else pd.Timestamp(time)]))[0])


class Acquaintance(NamedTuple):
    """What is known of the series of one call."""

    profile: Profile
    scaling: np.ndarray | None
    is_new: np.ndarray  # [N]


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `FeedGuard.calibrate` found.

    Attributes:
        columns: The columns' roles.
        grid: The fitted grid.
        timing: The horizon and the seasons.
        input_size: The longest lookback of the models.
        enough_history: That lookback, or the length of the calibrated series if they were shorter.
        series: The names of the calibrated series, as text.
        profile: What those normally look like.
        scaling: `Forecaster.scaling` of them. None if it has none, or if they are scaled by each call's history.
        holidays: The days that they skip now and then.
        policy: Each feed's fallbacks.
        fallbacks: The same as rows, with the error that each added in the backtest.
        intervals: Each model's errors.
        trained: The rows that the models were trained on, if known.
        until: The last calibration row, as text.
        limits: What the target can be.
        blend: Each model's weight in `Blend`. Empty if there is none.
        look_back: How many of the last horizons a call forecasts again.
        evidence: How to weigh those against the feeds. None if there is nothing to weigh.
        rows_learned: The length of the series that `profile` was learned from. 0 if that is not known.
        left_out: What updates have found unhelpful.
    """

    columns: Columns
    grid: Grid
    timing: Timing
    input_size: int
    enough_history: int
    series: list[str]
    profile: Profile
    scaling: np.ndarray | None
    holidays: Holidays
    policy: Policy
    fallbacks: list[dict[str, Any]]
    intervals: dict[str, Intervals]
    trained: TrainedRows | None
    until: str
    limits: Limits = field(default_factory=lambda: Limits(is_guess=True))
    blend: dict[str, float] = field(default_factory=dict)
    look_back: int = 0
    evidence: Evidence | None = None
    rows_learned: int = 0
    left_out: list[Stretch] = field(default_factory=list)

    @property
    def rows_read(self) -> int:
        """Rows of history that the repairs read."""
        return self.input_size + self.timing.reach

    @property
    def rows_remembered(self) -> int:
        """Rows of history that the detector and the look back read."""
        looked_back = self.input_size + self.look_back * self.timing.h
        return max(self.rows_read, looked_back, SEASONS_REMEMBERED * self.timing.reach)

    @property
    def main_model(self) -> str:
        """The forecast that would be published: the blend, or else the first."""
        return BLEND if self.blend else next(iter(self.intervals))

    @property
    def until_instant(self) -> int:
        """`until`, as `instants` gives times."""
        return instant_of(self.until, self.grid)

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self.series)

    def rows_of(self, labels: pd.Index) -> np.ndarray:
        """Each series' row in `profile`, or -1 for a new one."""
        return self._labels.get_indexer(labels)

    def open_to_new_labels(self, *frames: pd.DataFrame | None) -> Calibration:
        """For a function, which has no fixed vocabulary: any label of a trusted or static column is passed on."""
        columns = self.columns.with_labels_of(frames, [*self.columns.trusted, *self.columns.static])
        return self if columns is self.columns else replace(self, columns=columns)

    def static_table(self) -> pd.DataFrame:
        """The static covariates, as the user gave them."""
        named = zip(self.columns.static, self.profile.static.T, strict=True)
        cells = {name: self.columns.cells(values, name) for name, values in named}
        return pd.DataFrame({self.columns.id: self.series, **cells})

    def meet(self, rows: np.ndarray, forecaster: Forecaster, history: Callable[[], Panel]) -> Acquaintance:
        """What is known of the series at `rows` [N]. What is not is learned from their whole `history`."""
        is_new, profile = rows < 0, self.profile.take(rows)
        scaling = None if self.scaling is None else self.scaling[rows]
        lacks_scaling = forecaster.needs.scales_by_series and (scaling is None or is_new.any())
        if not is_new.any() and not lacks_scaling:
            return Acquaintance(profile, scaling, is_new)

        panel = history()
        if is_new.any():
            own = Profile.learn(panel.where(is_new[panel.series]), self.timing)
            known = Detector(self.profile.limits, self.timing)
            limits = Detector(own.limits, self.timing).allowing_what_is_common_in(known).limits
            profile = profile.where(~is_new, replace(own, limits=limits))
        if lacks_scaling:
            learned = forecaster.scaling(self.columns, _healthy_rows(panel, profile, self.timing))
            scaling = learned if scaling is None else np.where(is_new[:, None, None], learned, scaling)
        return Acquaintance(profile, scaling, is_new)


def _healthy_rows(panel: Panel, profile: Profile, timing: Timing) -> list[np.ndarray]:
    """Each series' values, without those that would spoil its scaling. A feed takes its typical ones there."""
    windows = panel.windows(np.arange(len(panel.sizes)), panel.ends, behind=int(panel.sizes.max()), ahead=0)
    windows.values[:, TARGET][~windows.available] = np.nan
    problems = Detector(profile.limits, timing).find(
        windows.values, windows.series, windows.ahead, windows.columns.is_judged
    )
    stand_ins = np.full_like(windows.values, np.nan)
    phases = panel.roster.grid.phases(windows.positions, profile.typical.shape[-1])
    stand_ins[:, FEEDS] = np.take_along_axis(profile.typical, phases[:, None], axis=-1)
    return list(np.where((problems > 0) & windows.present[:, None], stand_ins, windows.values))
