"""The pipeline's third step: stand in for the broken values."""

from dataclasses import replace

import numpy as np

from nf_exorobust.data.columns import TARGET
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
    windows = found.windows
    values, available = windows.values.copy(), windows.present
    if found.closed.any():  # closed rows are masked, as they were in training
        available = available & ~(found.closed & (~windows.available | in_closed_phase(windows, profile.closed)))
    if gaps == Gaps.ALL:
        values[:, TARGET][found.closed] = np.nan
        return replace(windows, values=values, available=available, checked=True)

    if found.closed.any():  # a holiday takes the values of another week, and a weekly closure the last ones
        filled, _ = last_known(from_other_seasons(values, timing.seasons[-1:]))
        values = np.where(found.closed[:, None], filled, values)
    is_hole = np.isnan(values) & windows.present[:, None]
    is_hole[:, TARGET, windows.behind :] = False
    if windows.ahead == timing.h:  # no second pass will read the feeds of the past any further
        is_hole[:, ~windows.columns.known_ahead, windows.behind :] = False
    has_holes = is_hole.any(axis=2)

    for column in np.flatnonzero(has_holes.any(axis=0)).tolist():
        chosen = np.flatnonzero(has_holes[:, column])
        if column == TARGET:
            history = values[chosen, TARGET, : windows.behind]
            values[chosen, TARGET, : windows.behind] = seasonal_naive(bridge(history), timing)
            continue
        feed, name = column - 1, windows.columns.names[column]
        for loss in map(Loss, np.unique(found.losses[chosen, feed]).tolist()):
            group = chosen[found.losses[chosen, feed] == loss]
            method = fallback_for(policy, name, loss)
            if method == MASKED and gaps == Gaps.NONE:
                method = NEUTRAL
            x = _bridged(values[group, column], windows, column, horizon_lost=Loss.HORIZON in loss)
            values[group, column] = FALLBACKS[method](x, _clues(windows, group, feed, profile, timing))
    return replace(windows, values=values, available=available, checked=True)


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
