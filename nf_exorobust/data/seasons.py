"""Find a season in the values themselves, where no calendar says what it is."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import correlate, find_peaks

SERIES_SAMPLED = 200
ROWS_SAMPLED = 20_000
LEAST_PROMINENCE = 0.05  # of a peak in the autocorrelation
CLEAR_PEAK = 0.6  # share of the largest prominence


def find_season(series: Sequence[np.ndarray], longest: int) -> int | None:
    """The shortest lag, up to `longest`, at which the series' autocorrelation has one of its clear peaks."""
    lag_count = longest + longest // 2 + 2  # a peak at `longest` needs its far side too
    curves = []
    for rows in series[:: max(1, len(series) // SERIES_SAMPLED)]:
        levels = np.asarray(rows[-ROWS_SAMPLED:], dtype=np.float64)
        # Levels show a noisy season, and changes show one that rides on a trend.
        curves += [_autocorrelation(levels, lag_count), _autocorrelation(np.diff(levels), lag_count)]
    usable = [curve for curve in curves if curve is not None]
    if not usable:
        return None
    curve = np.mean(usable, axis=0)
    curve[1] = max(curve[1], curve[2:].min())  # noise gives changes a dip at lag 1, which is no season's trough
    lags, peaks = find_peaks(curve, prominence=LEAST_PROMINENCE)
    prominence = peaks["prominences"][lags <= longest]
    if not len(prominence):
        return None
    return int(lags[np.argmax(prominence >= CLEAR_PEAK * prominence.max())])


def _autocorrelation(values: np.ndarray, lag_count: int) -> np.ndarray | None:
    """The first `lag_count` autocorrelations, without the extremes. None for a flat or empty series."""
    if np.isfinite(values).sum() <= 2:
        return None
    values = values.clip(*np.nanpercentile(values, [1, 99]))
    values = np.nan_to_num(values - np.nanmean(values))
    covariance = correlate(values, values)[len(values) - 1 :][:lag_count]
    if not covariance[0] > 0:
        return None
    return np.pad(covariance / covariance[0], (0, lag_count - len(covariance)))
