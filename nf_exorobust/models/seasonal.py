"""Find a series' season, and turn it into fixed linear filters."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.signal import correlate, find_peaks
from torch import Tensor

_SERIES, _ROWS = 200, 20_000  # enough to see a season


def find_season(series: Sequence[Tensor], longest: int) -> int | None:
    """The shortest lag, up to `longest`, at which the series' autocorrelation has one of its clear peaks."""
    total, count = np.zeros(longest + longest // 2 + 2), 0
    for rows in series[:: max(1, len(series) // _SERIES)]:
        y = rows[-_ROWS:].cpu().double().numpy()
        for values in (y, np.diff(y)):  # levels show a noisy season, changes show one that rides on a trend
            if np.isfinite(values).sum() > 2:
                values = values.clip(*np.nanpercentile(values, [1, 99]))
                values = np.nan_to_num(values - np.nanmean(values))
                covariance = correlate(values, values)[len(values) - 1 :][: len(total)]
                if covariance[0] > 0:
                    total[: len(covariance)] += covariance / covariance[0]
                    count += 1
    total[1] = max(total[1], total[2:].min())  # noise gives changes a dip at lag 1, which is no season's trough
    lags, found = find_peaks(total / max(count, 1), prominence=0.05)
    prominence = found["prominences"][lags <= longest]
    return int(lags[(prominence >= 0.6 * prominence.max()).argmax()]) if len(prominence) else None


def seasonal_filters(input_size: int, h: int, season: int) -> Tensor:
    """Weights [5, H, L] that give each horizon step its counterpart in earlier seasons.

    They are: one season ago, two ago, the mean of every seventh (the same weekday, for hourly data), the mean
    of the last seven, and the mean of all.
    """
    count = input_size // season
    rows = input_size + torch.arange(h) % season - season * torch.arange(1, count + 1)[:, None]  # [count, H]
    week = min(7, count)
    filters = torch.zeros(5, h, input_size)
    for weights, chosen in zip(
        filters, (rows[:1], rows[:2][-1:], rows[week - 1 :: week], rows[:week], rows), strict=True
    ):
        weights.scatter_(1, chosen.T, 1 / len(chosen))
    return filters
