"""Ways in which a covariate feed breaks, as pure operators on windows."""

from nf_exorobust.faults.base import Context, Fault
from nf_exorobust.faults.episodes import Episode
from nf_exorobust.faults.inject import corrupt, inject
from nf_exorobust.faults.paper import Gaussian, Misalign, Missing
from nf_exorobust.faults.real import (
    Drift,
    Frozen,
    LastHoursMissing,
    Mirror,
    Outage,
    PartialTotal,
    Recovery,
    SignFlip,
    Spike,
    Stale,
    Swap,
    TimeShift,
    UnitChange,
    ZeroFill,
)
from nf_exorobust.faults.replay import Replay
from nf_exorobust.faults.suites import FAULTS, PAPER, REAL, each_feed, sweep

__all__ = [
    "FAULTS",
    "PAPER",
    "REAL",
    "Context",
    "Drift",
    "Episode",
    "Fault",
    "Frozen",
    "Gaussian",
    "LastHoursMissing",
    "Mirror",
    "Misalign",
    "Missing",
    "Outage",
    "PartialTotal",
    "Recovery",
    "Replay",
    "SignFlip",
    "Spike",
    "Stale",
    "Swap",
    "TimeShift",
    "UnitChange",
    "ZeroFill",
    "corrupt",
    "each_feed",
    "inject",
    "sweep",
]
