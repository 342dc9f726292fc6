"""The one path from windows to guarded forecasts. Serving, audits and backtests all take it.

frames -> windows -> detect -> look back -> repair -> Forecaster.predict -> intervals
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nf_exorobust.data.panel import Panel
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Detector
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.forecasters.protocol import Interval
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.closures import closed_rows
from nf_exorobust.serving.findings import Examined, Request, examine
from nf_exorobust.serving.intervals.recent import recent_factors
from nf_exorobust.serving.intervals.situation import PARTS_OF_A_SEASON, Situation
from nf_exorobust.serving.look_back import LookBack, Past
from nf_exorobust.serving.one_pass import Pass, forecast_once
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.trust import HORIZONS_JUDGED, unhelpful_feeds

LEAST_WIDENING = 1.05  # in an outage, however little the feed has lately been worth


@dataclass(frozen=True, eq=False)
class Outcome(Pass):
    """A pass, and its calibrated `intervals`: for each model, one at each level."""

    intervals: dict[str, list[Interval]]


def backtest_request(panel: Panel, windows: Windows, known: Calibration, profile: Profile) -> Request:
    """The request that windows cut from a whole panel stand for: one horizon, right after the history."""
    copies = panel.cut(panel.copies, windows.series, windows.origin - windows.behind, windows.present.shape[1], 0)
    closed = closed_rows(windows, copies > 0, profile.closed, known.holidays)
    return Request(windows, np.full(len(windows), windows.ahead), closed, unsent=np.zeros_like(closed))


def run(forecaster: Forecaster, known: Calibration, profile: Profile, request: Request, levels: list[float]) -> Outcome:
    """Detect, repair and forecast. `profile` is that of the windows' roster."""
    examined = examine(request, Detector(profile.limits, known.timing), known.input_size)
    horizons = known.look_back
    if not levels:
        horizons = min(horizons, HORIZONS_JUDGED if known.evidence else 0)
    look_back = LookBack(forecaster, known, profile)
    past = look_back.at(examined, request.asked > 0, horizons)
    examined = _without_unhelpful_feeds(look_back, examined, past)

    done = forecast_once(forecaster.members, known, profile, examined)
    if unknown := [name for name in done.answers if name not in known.intervals]:
        raise ValueError(
            f"The model returned {unknown[0]!r}, but the guard was calibrated for {list(known.intervals)}. "
            "Give it the same function, or calibrate again."
        )
    intervals: dict[str, list[Interval]] = {name: [] for name in done.answers}
    if levels:
        recent = Recent(past, _without_lost_feeds(look_back, examined, past), examined.set_aside.any(axis=1))
        for name, answer in done.answers.items():
            factors = recent.factors(name, known, done.situation)
            intervals[name] = known.intervals[name].around(answer, done.situation, levels, factors)
    return Outcome(done.found, done.served, done.answers, done.situation, intervals)


def _without_unhelpful_feeds(look_back: LookBack, examined: Examined, past: Past) -> Examined:
    evidence = look_back.known.evidence
    if evidence is None or not past.errors:
        return examined
    unhelpful = unhelpful_feeds(look_back, examined, past, evidence)
    return examined.without(unhelpful) if unhelpful.any() else examined


def _without_lost_feeds(look_back: LookBack, examined: Examined, past: Past) -> Past:
    """The scores without the feeds that a window has lost ahead. What those are worth differs from series to series."""
    gone = examined.set_aside | examined.lost_ahead
    is_changed = gone.any(axis=1)
    if not is_changed.any() or not past.scores:
        return past
    without = look_back.at(examined.without(gone), is_changed, past.parts.shape[1]).scores
    scores = {
        name: np.where(is_changed[:, None, None], without.get(name, np.nan), own) for name, own in past.scores.items()
    }
    return past._replace(scores=scores)


class Recent(NamedTuple):
    """The look back of B windows, as their feeds were then and as they are now."""

    then: Past
    now: Past
    has_unhelpful_feeds: np.ndarray  # [B]

    def factors(self, name: str, known: Calibration, where: Situation) -> np.ndarray:
        """See `recent_factors`. A model that did not look back goes by the first that did."""
        lender = next((other for other in (name, *known.intervals) if other in self.then.scores), None)
        if lender is None:
            return np.ones((len(self.then.parts), PARTS_OF_A_SEASON))
        table = known.intervals[lender].table
        then, now = (recent_factors(past.scores[lender], past.parts, table) for past in (self.then, self.now))
        outage = known.intervals[name].widening.for_outages(where).min(axis=1, keepdims=True)
        least = then * np.minimum(1, LEAST_WIDENING / outage)
        return np.where(self.has_unhelpful_feeds[:, None], now, np.maximum(now, least))
