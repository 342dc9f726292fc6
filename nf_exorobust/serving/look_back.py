"""Forecast the last few horizons again, from the history alone. Their outcomes are known, so their errors are too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.forecasters import Forecaster, Gaps
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.findings import Examined
from nf_exorobust.serving.one_pass import forecast_once
from nf_exorobust.serving.profile import Profile

WINDOWS_AT_ONCE = 1024


class Past(NamedTuple):
    """The last R horizons of B windows, the latest first. Each array is [B, R, H], and NaN is not known."""

    errors: dict[str, np.ndarray]  # of each model, over the volatility
    scores: dict[str, np.ndarray]  # see `Intervals.scores`; only of rows that were not trained on
    parts: np.ndarray  # of the season


@dataclass(frozen=True, eq=False)
class LookBack:
    """Models that look back. Beside quick ones, a costly one does not."""

    forecaster: Forecaster
    known: Calibration
    profile: Profile

    def at(self, examined: Examined, chosen: np.ndarray, horizons: int) -> Past:
        """So many horizons before the last good target of the `chosen` [B] windows. The others stay unknown."""
        h, windows = self.known.timing.h, examined.request.windows
        starts = (windows.behind - examined.lag)[:, None] - h * np.arange(1, horizons + 1)
        can_replay = chosen[:, None] & self._has_history(examined, starts)
        is_joint = self.forecaster.needs.joint  # such a model takes every series or none
        window, back = np.nonzero(can_replay | (is_joint and can_replay.any()))

        shape = (*starts.shape, h)
        past = Past({}, {}, np.zeros(shape, dtype=int))
        size = max(len(window), 1) if is_joint else WINDOWS_AT_ONCE
        for first in range(0, len(window), size):
            chunk = slice(first, first + size)
            cells = window[chunk], back[chunk]
            earlier, truth = examined.earlier(window[chunk], starts[cells], self.known.rows_read, h)
            done = forecast_once(self._members, self.known, self.profile, earlier)
            truth = np.where((done.served & can_replay[cells])[:, None], truth, np.nan)
            unseen = np.where(self._was_trained_on(earlier), np.nan, truth)
            past.parts[cells] = done.situation.part
            for name in done.answers.keys() & self.known.intervals.keys():
                answer, intervals = done.answers[name], self.known.intervals[name]
                errors = (answer.forecast.point - truth) / done.situation.volatility
                _table(past.errors, name, shape)[cells] = errors
                _table(past.scores, name, shape)[cells] = intervals.scores(answer, done.situation, unseen)
        return past

    @property
    def _members(self) -> Sequence[Forecaster]:
        members = self.forecaster.members
        return [member for member in members if not member.needs.costly] or members

    def _has_history(self, examined: Examined, starts: np.ndarray) -> np.ndarray:
        """Only our own models and Chronos are at ease with half of their lookback."""
        present = examined.request.windows.present
        rows = starts - np.count_nonzero(~present, axis=1)[:, None]
        needs = [member.needs for member in self._members]
        is_at_ease = all(one.gaps != Gaps.NONE and not one.takes_frames for one in needs)
        enough = min(self.known.enough_history, max(one.input_size for one in needs))
        has_target = (examined.problems[:, TARGET] == 0).any(axis=1, keepdims=True)
        return has_target & (rows >= (enough / 2 if is_at_ease else enough))

    def _was_trained_on(self, earlier: Examined) -> np.ndarray:
        """[B, 1]. A horizon counts if its first row was."""
        windows, trained = earlier.request.windows, self.known.trained
        if trained is None:
            return np.zeros((len(windows), 1), dtype=bool)
        return trained.covers(windows.roster, windows.series, windows.origin)[:, None]


def _table(tables: dict[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in tables:
        tables[name] = np.full(shape, np.nan)
    return tables[name]
