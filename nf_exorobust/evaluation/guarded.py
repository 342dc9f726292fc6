"""Forecasts of the test windows through a guard: the pipeline that serves is the one that is scored."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nf_exorobust.data.clock import instants
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.panel import Panel
from nf_exorobust.evaluation.damage import Damage, as_one
from nf_exorobust.evaluation.scoring import Entry
from nf_exorobust.faults import Fault
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.forecasters.protocol import Interval
from nf_exorobust.serving.calibration import Acquaintance, Calibration
from nf_exorobust.serving.pipeline import backtest_request, run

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
        known, profile, holdout = self.known, self.series.profile, self.damage.holdout
        roster = replace(holdout.panel.roster, columns=known.columns, scaling=self.series.scaling)
        alarms = []
        parts: dict[str, list[np.ndarray]] = {name: [] for name in known.intervals}
        for windows in self.damage.chunks(fault, known.rows_remembered):
            request = backtest_request(holdout.panel, windows.only(roster), known, profile)
            outcome = run(self.forecaster, known, profile, request)
            alarms.append(np.count_nonzero(outcome.found.problems, axis=(1, 2)) > 0)
            for name, errors in known.intervals.items():
                found = np.full((len(windows), 3, holdout.h), np.nan)  # the point, the low end and the high end
                if name in outcome.answers:
                    low, high, _ = outcome.interval(name, errors, self.level)
                    found = np.stack([outcome.answers[name].forecast.point, low, high], axis=1)
                parts[name].append(np.where(outcome.served[:, None, None], found, np.nan))
        forecasts = {}
        for name, chunks in parts.items():
            point, low, high = np.moveaxis(as_one(holdout, chunks), 2, 0)
            forecasts[name] = Entry(point, Interval(low, high, self.level), as_one(holdout, alarms))
        return forecasts

    def notes(self) -> list[str]:
        """What a reader of the scores should know."""
        known, holdout = self.known, self.damage.holdout
        starts = holdout.panel.roster.times(np.arange(holdout.n_series), holdout.origins[:, 0])
        until = pd.Index([int(known.until) if known.grid.counts_rows else pd.Timestamp(known.until)])
        if instants(starts).min() > instants(until)[0]:
            return []
        return [f"The guard was calibrated on rows up to {known.until}, which flatters it on those rows."]
