"""The one path from windows to guarded forecasts. Serving, calibration and audits all take it.

frames -> windows -> detect -> repair -> Forecaster.predict -> intervals
"""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Detector
from nf_exorobust.forecasters import Forecast, Forecaster
from nf_exorobust.forecasters.protocol import MEDIAN, Interval
from nf_exorobust.serving.blend import BLEND, blended
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.closures import closed_rows
from nf_exorobust.serving.findings import Findings, Request, examine
from nf_exorobust.serving.intervals import Intervals, stretches, volatility
from nf_exorobust.serving.own_quantiles import reach
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.repair import repair
from nf_exorobust.serving.rolling import Answer, roll

MAX_HORIZONS = 14  # how far beyond its last good target a series is forecast


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of B windows.

    Attributes:
        found: What was wrong with them.
        served: Which of them have a forecast, [B].
        answers: Each model's forecasts, by its name.
        volatility: The yardstick of their errors, [B].
        lowest: What their target can be at least, [B, 1], and `highest` at most.
    """

    found: Findings
    served: np.ndarray
    answers: dict[str, Answer]
    volatility: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @property
    def lead(self) -> np.ndarray:
        """How many rows after its last good target each row ahead lies, counting from 1. [B, ahead]."""
        return self.found.lag[:, None] + np.arange(1, self.found.windows.ahead + 1)

    def interval(self, name: str, errors: Intervals, level: float) -> Interval:
        """The calibrated interval around one model's point forecasts."""
        forecast = self.answers[name].forecast
        above = errors.half_widths(level, self.found.losses, self.lead) * self.volatility[:, None]
        below = -above
        if errors.stretch is not None:
            stretch = stretches(errors.stretch, self.found.losses)
            own_below, own_above = (stretch * reach(forecast, MEDIAN + side * level / 200) for side in (-1, 1))
            # A model that is rolled on takes its own forecasts for facts, so its quantiles are then too narrow.
            is_rolled = self.lead > errors.tables.steps.shape[-1]
            below = np.where(is_rolled, np.minimum(below, own_below), own_below)
            above = np.where(is_rolled, np.maximum(above, own_above), own_above)
        return Interval(self._limited(forecast.point + below), self._limited(forecast.point + above), level)

    def _limited(self, values: np.ndarray) -> np.ndarray:
        return values.clip(self.lowest, self.highest)

    def widened(self, name: str, errors: Intervals) -> Forecast:
        """One model's own outputs, with its quantiles moved out as far as a calibrated interval would be."""
        forecast = self.answers[name].forecast
        if not forecast.quantiles:
            return forecast
        factor = errors.widening(self.found.losses, self.lead)
        centre = forecast.extras.get("-median", forecast.point)
        moved = {suffix: centre + factor * (forecast.extras[suffix] - centre) for suffix in forecast.quantiles}
        extras = {
            suffix: np.where(factor > 1, self._limited(values), forecast.extras[suffix])
            for suffix, values in moved.items()
        }
        return Forecast(forecast.point, {**forecast.extras, **extras})


def backtest_request(panel: Panel, windows: Windows, known: Calibration, profile: Profile) -> Request:
    """The request that windows cut from a whole panel stand for: one horizon, right after the history."""
    copies = panel.cut(panel.copies, windows.series, windows.origin - windows.behind, windows.present.shape[1], 0)
    closed = closed_rows(windows, copies > 0, profile.closed, known.holidays)
    return Request(windows, np.full(len(windows), windows.ahead), closed, unsent=np.zeros_like(closed))


def run(forecaster: Forecaster, known: Calibration, profile: Profile, request: Request, judge: bool = True) -> Outcome:
    """Detect, repair and forecast. `profile` is that of the windows' roster."""
    found = examine(request, Detector(profile.limits, known.timing), known.input_size, judge)
    within_reach = found.lag + request.asked <= MAX_HORIZONS * known.timing.h
    served = found.has_target & within_reach & (request.asked > 0)
    answers: dict[str, Answer] = {}
    if served.any():
        for member in forecaster.members:
            repaired = repair(found, profile, known.policy, known.timing, member.needs.gaps)
            answers |= roll(member, repaired, found.lag * served, request.asked * served, known.timing)
    history = _good_history(found, known.input_size)
    lowest, highest = known.limits.for_windows(history)
    forecasts = {name: answer.forecast.within(lowest, highest) for name, answer in answers.items()}
    limited = {name: answer._replace(forecast=forecasts[name]) for name, answer in answers.items()}
    if known.blend and answers.keys() >= known.blend.keys():
        blend = blended(forecasts, known.blend).within(lowest, highest)
        limited[BLEND] = Answer(blend, failed=np.zeros(len(served), dtype=bool))
    yardstick = volatility(history, profile.target_sd[found.windows.series])
    return Outcome(found, served, limited, yardstick, lowest, highest)


def _good_history(found: Findings, input_size: int) -> np.ndarray:
    """The target over the lookback that ends with its last good value, [B, L]."""
    lookback = found.windows.around(found.windows.behind - found.lag, input_size, ahead=0)
    return np.where(lookback.available, lookback.values[:, TARGET], np.nan)
