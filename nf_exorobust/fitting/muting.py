"""Find the feeds that show no link to the target. A network would only learn their accidents.

Changes are compared, not levels: any two series that wander look related. With few rows a real link may not show, so
then every feed is kept.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.panel import Panel

SIGNIFICANT_AT_ONCE, SIGNIFICANT_APART = 2.7, 4.0  # standard errors; many delays are tried, so they need more
FEWEST_ROWS, FEWEST_DELAYS = 200, 24
SLOW_CHANGE = 8  # rows, for data with no season
MEMORY = 3  # of changes over n rows, in multiples of n
LARGEST_CHANGE = 5.0  # standard deviations


class Changes(NamedTuple):
    """Of one column, over all series. Each is standardised, and 0 where it is not known."""

    plain: np.ndarray
    of_square: np.ndarray  # shows a U-shaped link, such as that of load with temperature
    size: np.ndarray  # shows a link whose sign varies
    known: np.ndarray


def feeds_to_mute(panel: Panel, h: int, season: int | None, context: int) -> list[str]:
    """Among the numeric feeds that are not trusted."""
    columns, series = panel.roster.columns, panel.real_rows()
    unlinked = [name for name in columns.breakable if name not in columns.categories]
    delays = max(context, h, FEWEST_DELAYS)
    for rows in sorted({1, season or 1, SLOW_CHANGE}):
        target = _changes([values[TARGET] for values in series], rows)
        feeds = {name: _changes([values[columns.names.index(name)] for values in series], rows) for name in unlinked}
        unlinked = [name for name, feed in feeds.items() if not _is_linked(feed, target, MEMORY * rows, delays, h)]
    return unlinked


def _changes(series: list[np.ndarray], rows: int) -> Changes:
    levels = [_standardised(values.astype(float)) for values in series]
    plain, of_square = (
        _standardised(np.concatenate([x[rows:] ** power - x[:-rows] ** power for x in levels])) for power in (1, 2)
    )
    size = _standardised(np.abs(plain))
    return Changes(_cut(plain), _cut(of_square), _cut(size), known=np.isfinite(plain))


def _cut(changes: np.ndarray) -> np.ndarray:
    return np.nan_to_num(changes).clip(-LARGEST_CHANGE, LARGEST_CHANGE)


def _standardised(values: np.ndarray) -> np.ndarray:
    real = values[np.isfinite(values)]
    return (values - real.mean()) / (real.std() or 1.0) if len(real) else values


def _is_linked(feed: Changes, target: Changes, memory: int, delays: int, leads: int) -> bool:
    """Whether the target follows the feed within `delays` rows, or runs ahead of it by up to `leads`."""
    rows = int((feed.known & target.known).sum())
    if rows < FEWEST_ROWS:
        return True
    for x, y in [(feed.plain, target.plain), (feed.of_square, target.plain), (feed.size, target.size)]:
        # Bartlett's formula: changes that overlap are worth fewer independent rows.
        together = _products(x, x, memory) * _products(y, y, memory)
        variance = (together[0] + max(0.0, 2 * together[1:].sum())) * rows / (feed.known.sum() * target.known.sum())
        at_once, *later = np.abs(_products(x, y, delays))
        _, *earlier = np.abs(_products(y, x, leads))
        error = np.sqrt(variance)
        if at_once > SIGNIFICANT_AT_ONCE * error or max(later + earlier) > SIGNIFICANT_APART * error:
            return True
    return False


def _products(x: np.ndarray, y: np.ndarray, delays: int) -> np.ndarray:
    """The sum of x[t] * y[t + delay], for each delay from 0 to `delays`."""
    size = next_fast_len(len(x) + delays + 1, real=True)
    return irfft(rfft(x, size).conj() * rfft(y, size), size)[: delays + 1]
