"""What a guard knows about each series."""

from dataclasses import dataclass, fields

import numpy as np

from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.data.filling import otherwise
from nf_exorobust.data.holdout import moments_of
from nf_exorobust.data.panel import Panel
from nf_exorobust.detection import Detector, Timing
from nf_exorobust.serving.closures import closed_phases
from nf_exorobust.serving.oddness import learn_usual


@dataclass(frozen=True, eq=False)
class Profile:
    """One row for each of N series. K counts the feeds, and P the rows in the longest season.

    Attributes:
        limits: The detector's, [N, limit, 1 + K].
        target_sd: The target's standard deviation, [N].
        neutral: Each feed's training mean, or a categorical's commonest code, [N, K].
        typical: Each feed's usual value at each phase of the season, [N, K, P].
        usual: How far each feed goes in a healthy horizon: see `learn_usual`. [N, K, 5].
        closed: The phases at which the series is closed, [N, P].
        shifts: See `Roster`.
        static: See `Roster`.
        last_row: The time of the last row that the guard has had, as `instants` gives it, [N].
    """

    limits: np.ndarray
    target_sd: np.ndarray
    neutral: np.ndarray
    typical: np.ndarray
    usual: np.ndarray
    closed: np.ndarray
    shifts: np.ndarray
    static: np.ndarray
    last_row: np.ndarray

    @classmethod
    def learn(cls, panel: Panel, timing: Timing, training_mean: np.ndarray | None = None) -> Profile:
        """From the real values of `panel`. `training_mean` [N, 1 + K] is what dropout trained the models on."""
        columns, real = panel.roster.columns, panel.real_rows()
        is_target = np.arange(len(columns.names)) == TARGET
        mean, sd = moments_of(panel)
        neutral = np.nan_to_num(mean if training_mean is None else otherwise(training_mean, mean))
        for column in np.flatnonzero(columns.is_categorical):
            neutral[:, column] = [_commonest(values[column]) for values in real]
        period = max([1, *timing.seasons])
        typical = otherwise(_typical(panel, np.concatenate(real, axis=1), period), neutral[..., None])[:, FEEDS]
        phases = np.split(panel.roster.grid.phases(panel.positions, period), panel.starts[1:])
        by_series = zip(real, typical, phases, strict=True)
        usual = [learn_usual(values[FEEDS], by_phase[:, phase], timing.h) for values, by_phase, phase in by_series]
        return cls(
            limits=Detector.learn(real, is_target, timing).limits,
            target_sd=np.nan_to_num(sd[:, TARGET]),
            neutral=neutral[:, FEEDS],
            typical=typical,
            usual=np.array(usual),
            closed=closed_phases(panel, period),
            shifts=panel.roster.shifts,
            static=panel.roster.static,
            last_row=panel.last_instants,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """The fields by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, rows: np.ndarray) -> Profile:
        """The profile of some series."""
        return Profile(**{name: values[rows] for name, values in self.arrays().items()})

    def followed_by(self, other: Profile) -> Profile:
        """The series of both."""
        return Profile(**{name: np.concatenate([own, getattr(other, name)]) for name, own in self.arrays().items()})

    def where(self, keep: np.ndarray, other: Profile) -> Profile:
        """This profile for the series at which `keep` [N] is true, and `other` for the rest."""
        arrays = {name: values.copy() for name, values in other.arrays().items()}
        for name, values in self.arrays().items():
            arrays[name][keep] = values[keep]
        return Profile(**arrays)


def _commonest(codes: np.ndarray) -> int:
    return int(np.bincount(codes[~np.isnan(codes)].astype(int), minlength=1).argmax())


def _typical(panel: Panel, real: np.ndarray, period: int) -> np.ndarray:
    """The mean of the `real` values [1 + K, R] by series and phase, or a categorical's latest: [N, 1 + K, P]."""
    cells = len(panel.sizes) * period
    cell = panel.series * period + panel.roster.grid.phases(panel.positions, period)
    typical = np.full((len(real), cells), np.nan)
    for usual, values, is_categorical in zip(typical, real, panel.roster.columns.is_categorical, strict=True):
        known = ~np.isnan(values)
        if is_categorical:
            usual[cell[known]] = values[known]
        else:
            count = np.bincount(cell[known], minlength=cells)
            np.divide(np.bincount(cell[known], values[known], cells), count, out=usual, where=count > 0)
    return typical.reshape(len(real), -1, period).swapaxes(0, 1)
