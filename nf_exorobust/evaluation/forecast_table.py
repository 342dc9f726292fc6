"""Forecasts beside what happened, and beside a seasonal naive forecast."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.filling import from_the_past
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.panel import Panel
from nf_exorobust.evaluation.scoring import Entry
from nf_exorobust.report.overview import NAIVE

MOST_ROWS = 30_000


def seasonal_naive(panel: Panel, series: np.ndarray, position: np.ndarray, last_known: np.ndarray) -> np.ndarray:
    """For each row, the latest target at the same point of the shortest season that was known by `last_known`."""
    season = min(panel.roster.grid.seasons, default=1)
    parts = np.split(np.where(panel.available, panel.values[TARGET], np.nan), panel.starts[1:])
    filled = np.concatenate([from_the_past(y, season) for y in parts if len(y)])
    seasons_back = np.ceil((position - last_known) / season).astype(int)
    source = position - season * seasons_back
    source = np.where(source >= panel.first[series], source, last_known)  # a series that is under a season old
    return panel.cut(filled, series, np.minimum(source, panel.ends[series] - 1), 1, np.nan)[:, 0]


def forecast_table(test: Holdout, entries: Mapping[str, Entry], alarms: np.ndarray | None) -> pd.DataFrame:
    """`Results.forecasts` for an audit: windows that do not overlap, from as many series as `MOST_ROWS` allows."""
    windows = np.arange(test.n_windows)[:: -math.ceil(test.h / test.step)][: max(1, MOST_ROWS // test.h)][::-1]
    count = min(test.n_series, max(1, MOST_ROWS // (len(windows) * test.h)))
    chosen = np.ix_(np.linspace(0, test.n_series - 1, count, dtype=int), windows)
    origin = test.origins[chosen].repeat(test.h)
    series = chosen[0].repeat(len(windows) * test.h)
    position, roster = origin + np.tile(np.arange(test.h), count * len(windows)), test.panel.roster
    table = {
        "unique_id": roster.labels[series],
        "cutoff": roster.times(series, origin - 1),
        "ds": roster.times(series, position),
        "y": test.truth[chosen].ravel(),
    }
    for name, entry in entries.items():
        table[name] = entry.point[chosen].ravel()
        if entry.interval is not None:
            low, high, level = entry.interval
            table |= {f"{name}-lo-{level:g}": low[chosen].ravel(), f"{name}-hi-{level:g}": high[chosen].ravel()}
    table[NAIVE] = seasonal_naive(test.panel, series, position, origin - 1)
    if alarms is not None:
        table["alarm"] = alarms[chosen].repeat(test.h)
    return pd.DataFrame(table)
