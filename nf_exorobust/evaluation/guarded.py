"""Forecasts of the test windows through a guard: the pipeline that serves is the one that is scored."""

from dataclasses import dataclass, replace

import numpy as np

from nf_exorobust.data.clock import instants
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.windows import Windows
from nf_exorobust.evaluation.damage import Damage, as_one
from nf_exorobust.evaluation.episodes import Served
from nf_exorobust.evaluation.scoring import Entry
from nf_exorobust.faults import Fault, Outage
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.forecasters.protocol import Interval
from nf_exorobust.serving.calibration import Acquaintance, Calibration
from nf_exorobust.serving.pipeline import Outcome, backtest_request, run

GUARDED = "+guard"


def meet(forecaster: Forecaster, known: Calibration, holdout: Holdout) -> Acquaintance:
    """What the guard knows of the holdout's series. It learns new ones from their rows before the test."""

    def history() -> Panel:
        panel = holdout.before
        own = [panel.roster.columns.names.index(name) for name in known.columns.names]
        return replace(panel, roster=replace(panel.roster, columns=known.columns), values=panel.values[own])

    return known.meet(known.rows_of(holdout.panel.roster.labels), forecaster, history)


@dataclass(frozen=True, eq=False)
class GuardedModels:
    """A guard's models on the windows of `damage`, with its interval at `level`."""

    forecaster: Forecaster
    known: Calibration
    series: Acquaintance
    damage: Damage
    level: float

    def under(self, fault: Fault | None) -> dict[str, Entry]:
        """Each model's guarded forecasts, under its own name."""
        chunks: dict[str, list[Entry]] = {name: [] for name in self.known.intervals}
        for windows in self.damage.chunks(fault, self.known.rows_remembered):
            outcome = self._run(windows, [self.level])
            for name, entries in chunks.items():
                entries.append(self._entry(outcome, name))
        return {name: self._joined(entries) for name, entries in chunks.items()}

    def without_feeds(self) -> dict[str, Entry]:
        """`under` an outage of every feed over all the history. There is then no need to look back."""
        holdout = self.damage.holdout
        throughout = Damage(replace(holdout, input_size=self.known.rows_remembered), self.damage.seed)
        return replace(self, known=replace(self.known, look_back=0), damage=throughout).under(Outage())

    def serve(self, windows: Windows) -> Served:
        """The point forecasts of any windows, and the columns that their status would name."""
        outcome = self._run(windows, levels=[])
        served = outcome.served[:, None]
        points = {name: np.where(served, one.forecast.point, np.nan) for name, one in outcome.answers.items()}
        named = np.zeros(windows.values.shape[:2], dtype=bool)
        named[:, list(map(windows.columns.names.index, self.known.columns.names))] = outcome.found.problems.any(axis=2)
        return Served(points, named)

    def _run(self, windows: Windows, levels: list[float]) -> Outcome:
        known, profile, panel = self.known, self.series.profile, self.damage.holdout.panel
        roster = replace(panel.roster, columns=known.columns, scaling=self.series.scaling)
        return run(
            self.forecaster, known, profile, backtest_request(panel, windows.only(roster), known, profile), levels
        )

    def _entry(self, outcome: Outcome, name: str) -> Entry:
        """One model's forecasts of one chunk, with NaN for the windows that got none."""
        alarms = np.count_nonzero(outcome.found.problems, axis=(1, 2)) > 0
        if name not in outcome.answers:
            nothing = np.full((len(alarms), self.damage.holdout.h), np.nan)
            return Entry(nothing, Interval(nothing, nothing, self.level), alarms)
        (interval,) = outcome.intervals[name]
        point, low, high = (
            np.where(outcome.served[:, None], values, np.nan)
            for values in (outcome.answers[name].forecast.point, interval.low, interval.high)
        )
        return Entry(point, Interval(low, high, self.level), alarms)

    def _joined(self, chunks: list[Entry]) -> Entry:
        holdout = self.damage.holdout
        intervals = [chunk.interval for chunk in chunks if chunk.interval is not None]
        low = as_one(holdout, [interval.low for interval in intervals])
        high = as_one(holdout, [interval.high for interval in intervals])
        point = as_one(holdout, [chunk.point for chunk in chunks])
        alarms = as_one(holdout, [chunk.alarms for chunk in chunks if chunk.alarms is not None])
        return Entry(point, Interval(low, high, self.level), alarms)

    def notes(self) -> list[str]:
        """What a reader of the scores should know."""
        known, holdout = self.known, self.damage.holdout
        starts = holdout.panel.roster.times(np.arange(holdout.n_series), holdout.origins[:, 0])
        if instants(starts).min() > known.until_instant:
            return []
        return [f"The guard was calibrated on rows up to {known.until}, which flatters it on those rows."]
