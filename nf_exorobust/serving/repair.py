"""The pipeline's third step: stand in for the broken values."""

from dataclasses import replace

import numpy as np

from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.data.filling import bridge, from_other_seasons, last_known
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Timing
from nf_exorobust.forecasters import Gaps
from nf_exorobust.serving.closures import in_closed_phase
from nf_exorobust.serving.fallbacks import FALLBACKS, LAST_WEEK, MASKED, NEUTRAL, Clues, Loss, Policy
from nf_exorobust.serving.findings import Findings
from nf_exorobust.serving.profile import Profile


def fallback_for(policy: Policy, feed: str, loss: Loss) -> str:
    """What stands in for `feed`. Small holes are patched, and so is a trusted feed, which has no policy."""
    return policy[feed][loss.part] if loss and feed in policy else LAST_WEEK


def seasonal_naive(y: np.ndarray, timing: Timing) -> np.ndarray:
    """Targets [B, T] with each hole filled from another season, or else from the nearest value."""
    return np.nan_to_num(from_other_seasons(from_other_seasons(y, timing.seasons[:1]), []))


def repair(found: Findings, profile: Profile, policy: Policy, timing: Timing, gaps: Gaps) -> Windows:
    """The windows as a forecaster that takes `gaps` is to see them. `profile` is that of the roster's series."""
    windows = _with_closures(found, profile, timing, gaps)
    if gaps == Gaps.ALL:
        return windows
    has_holes = np.asarray(_holes(windows, timing.h).any(axis=2))  # [B, 1 + K]
    if (chosen := np.flatnonzero(has_holes[:, TARGET])).size:
        history = windows.values[chosen, TARGET, : windows.behind]
        windows.values[chosen, TARGET, : windows.behind] = seasonal_naive(bridge(history), timing)

    for feed in np.flatnonzero(has_holes[:, FEEDS].any(axis=0)).tolist():
        column, losses = 1 + feed, found.lost.kinds[:, feed]
        for loss in map(Loss, np.unique(losses[has_holes[:, column]]).tolist()):
            group = np.flatnonzero(has_holes[:, column] & (losses == loss))
            method = fallback_for(policy, windows.columns.feeds[feed], loss)
            if method == MASKED and gaps == Gaps.NONE:
                method = NEUTRAL
            x = _bridged(windows.values[group, column], windows, column, horizon_lost=Loss.HORIZON in loss)
            windows.values[group, column] = FALLBACKS[method](x, _clues(windows, group, feed, profile, timing))
    return windows


def _with_closures(found: Findings, profile: Profile, timing: Timing, gaps: Gaps) -> Windows:
    """A copy of the windows, whose closed rows are filled and masked as they were in training."""
    windows, closed = found.windows, found.closed
    values, available = windows.values.copy(), windows.present
    if closed.any():
        is_masked = closed & (~windows.available | in_closed_phase(windows, profile.closed))
        available = available & ~is_masked
        if gaps == Gaps.ALL:
            values[:, TARGET][closed] = np.nan
        else:  # a holiday takes the values of another week, and a weekly closure the last ones
            filled, _ = last_known(from_other_seasons(values, timing.seasons[-1:]))
            values = np.where(closed[:, None], filled, values)
    return replace(windows, values=values, available=available, checked=True)


def _holes(windows: Windows, h: int) -> np.ndarray:
    """The values that a model will read and that are not there, [B, 1 + K, T]."""
    is_hole = np.isnan(windows.values) & windows.present[:, None]
    is_hole[:, TARGET, windows.behind :] = False
    if windows.ahead == h:  # no second pass will read the feeds of the past any further
        is_hole[:, ~windows.columns.known_ahead, windows.behind :] = False
    return is_hole


def _bridged(x: np.ndarray, windows: Windows, column: int, horizon_lost: bool) -> np.ndarray:
    """One feed's rows [B, T] with the shortest holes closed. Plans and categories take no values in between."""
    interpolate = bool(windows.columns.is_judged[column])
    if not windows.columns.known_ahead[column] or (horizon_lost and np.isnan(x[:, windows.behind :]).all()):
        return np.concatenate([bridge(x[:, : windows.behind], interpolate), x[:, windows.behind :]], axis=1)
    return bridge(x, interpolate)


def _clues(windows: Windows, group: np.ndarray, feed: int, profile: Profile, timing: Timing) -> Clues:
    series = windows.series[group]
    phases = windows.roster.grid.phases(windows.positions[group], profile.typical.shape[-1])
    typical = profile.typical[series[:, None], feed, phases]
    return Clues(
        seasons=timing.seasons,
        h=timing.h,
        is_categorical=windows.columns.feeds[feed] in windows.columns.categories,
        ahead=windows.ahead,
        neutral=profile.neutral[series, feed, None],
        typical=typical,
    )
