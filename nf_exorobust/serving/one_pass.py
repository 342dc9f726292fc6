"""Repair some windows and forecast them, once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nf_exorobust.forecasters import Forecaster
from nf_exorobust.serving.blend import BLEND, blended
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.findings import Examined, Findings, findings_of
from nf_exorobust.serving.intervals import Situation
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.repair import repair
from nf_exorobust.serving.rolling import Answer, roll

MAX_HORIZONS = 14  # how far beyond its last good target a series is forecast


@dataclass(frozen=True, eq=False)
class Pass:
    """What became of B windows.

    Attributes:
        found: What was wrong with them.
        served: Which of them have a forecast, [B].
        answers: Each model's forecasts, by its name.
        situation: What their intervals depend on.
    """

    found: Findings
    served: np.ndarray
    answers: dict[str, Answer]
    situation: Situation


def forecast_once(members: Sequence[Forecaster], known: Calibration, profile: Profile, examined: Examined) -> Pass:
    """`profile` is that of the windows' roster."""
    found = findings_of(examined, known.input_size, known.timing)
    within_reach = found.lag + found.asked <= MAX_HORIZONS * known.timing.h
    served = found.has_target & within_reach & (found.asked > 0)
    answers: dict[str, Answer] = {}
    for member in members if served.any() else ():
        repaired = repair(found, profile, known.policy, known.timing, member.needs.gaps)
        answers |= roll(member, repaired, found.lag * served, found.asked * served, known.timing)

    sd = profile.target_sd[found.windows.series]
    where = Situation.of(found, known.input_size, known.timing, known.limits, sd)
    forecasts = {name: answer.forecast.within(where.lowest, where.highest) for name, answer in answers.items()}
    limited = {name: answer._replace(forecast=forecasts[name]) for name, answer in answers.items()}
    if known.blend and answers.keys() >= known.blend.keys():
        blend = blended(forecasts, known.blend).within(where.lowest, where.highest)
        limited[BLEND] = Answer(blend, failed=np.zeros(len(served), dtype=bool))
    return Pass(found, served, limited, where)
