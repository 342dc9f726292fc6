"""Find the feeds that look plausible and have stopped helping."""

import numpy as np
from scipy.stats import rankdata

from nf_exorobust.data.columns import FEEDS
from nf_exorobust.serving.evidence import Evidence
from nf_exorobust.serving.findings import Examined
from nf_exorobust.serving.look_back import LookBack, Past
from nf_exorobust.serving.oddness import oddness

EVIDENCE_WEIGHTS = np.array([1.0, 0.5, 0.3])  # the latest horizon first
ODDNESS_WEIGHTS = np.array([0.4, 0.4, 0.25, 0.15])  # the horizon ahead, and then those
HORIZONS_JUDGED = len(EVIDENCE_WEIGHTS)
ENOUGH_DOUBT = 0.7  # evidence and oddness together
LEAST_EVIDENCE = 0.15  # however odd a feed looks
FAVOUR_FOR_FEWER = 0.05  # more feeds are set aside only if that gains this much evidence


def unhelpful_feeds(look_back: LookBack, examined: Examined, past: Past, evidence: Evidence) -> np.ndarray:
    """The feeds to set aside, [B, K]. `past` is the look back with all of them.

    A window is in doubt if its last horizons would have been forecast better with no feeds at all: by much, or by a
    little while a feed looks odd.
    """
    windows = examined.request.windows
    is_breakable = np.isin(windows.columns.feeds, windows.columns.breakable)
    has_values = is_breakable & (examined.problems[:, FEEDS] == 0).any(axis=2)
    horizons = min(HORIZONS_JUDGED, past.parts.shape[1])
    with_feeds = {name: errors[:, :horizons] for name, errors in past.errors.items()}

    def against(feeds: np.ndarray) -> np.ndarray:
        """How much speaks for losing these feeds [B, K], [B]."""
        without = look_back.at(examined.without(feeds), feeds.any(axis=1), horizons)
        by_horizon = np.broadcast_to(evidence.against(with_feeds, without.errors), without.parts.shape[:2])
        return by_horizon @ EVIDENCE_WEIGHTS[:horizons]

    against_all = against(has_values)
    odd = _oddness(look_back, examined) * has_values
    in_doubt = (against_all > LEAST_EVIDENCE) & (against_all + odd.max(axis=1) > ENOUGH_DOUBT)
    suspects = has_values & in_doubt[:, None]
    if suspects.sum(axis=1).max() <= 1:
        return suspects

    each_alone = np.eye(len(is_breakable), dtype=bool)
    doubt = np.stack([against(suspects & feed) for feed in each_alone], axis=1) + odd
    groups = _worst_first(suspects, doubt)
    return _smallest_that_will_do([*groups, suspects], [*map(against, groups), against_all])


def _worst_first(suspects: np.ndarray, doubt: np.ndarray) -> list[np.ndarray]:
    """Each window's most doubted feed, then its two most doubted, its four, and so on, short of all. Each is [B, K]."""
    rank = rankdata(np.where(suspects, -doubt, np.inf), method="ordinal", axis=1)
    size, groups = 1, []
    while size < suspects.sum(axis=1).max():
        groups.append(suspects & (rank <= size))
        size *= 2
    return groups


def _smallest_that_will_do(groups: list[np.ndarray], gains: list[np.ndarray]) -> np.ndarray:
    """For each window, the first of the `groups` [B, K] whose loss gains [B] nearly as much as that of any."""
    gain = np.array(gains)
    will_do = (gain > 0) & (gain >= gain.max(axis=0) - FAVOUR_FOR_FEWER)
    first = will_do.argmax(axis=0)
    return np.array(groups)[first, np.arange(len(first))]


def _oddness(look_back: LookBack, examined: Examined) -> np.ndarray:
    """Of each feed, over the horizons that are judged and the one after them, [B, K]."""
    windows, profile, h = examined.request.windows, look_back.profile, look_back.known.timing.h
    after_the_last_target = windows.behind - examined.lag[:, None]
    rows = (after_the_last_target + np.arange(-HORIZONS_JUDGED * h - 1, h)).clip(min=0)  # [B, rows]
    values, problems = (
        np.take_along_axis(array[:, FEEDS], rows[:, None], axis=-1) for array in (windows.values, examined.problems)
    )
    values = np.where(problems > 0, np.nan, values)
    positions = windows.origin[:, None] + rows - windows.behind
    phases = windows.roster.grid.phases(positions, profile.typical.shape[-1])
    typical = np.take_along_axis(profile.typical[windows.series], phases[:, None], axis=-1)
    by_horizon = oddness(values, typical, profile.usual[windows.series], h)
    return by_horizon @ ODDNESS_WEIGHTS * windows.columns.is_judged[FEEDS]
