"""The user's rows as neuralforecast trains on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.calendar import SERIES, calendar_values, series_codes
from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.filling import from_the_past
from nf_exorobust.data.frames import MASK
from nf_exorobust.data.panel import Panel


class TrainingFrames(NamedTuple):
    """For `NeuralForecast.fit`. Categories are already codes, with 0 for a hole."""

    rows: pd.DataFrame
    static: pd.DataFrame


def training_frames(panel: Panel, calendar: Sequence[str], series_names: Sequence[str]) -> TrainingFrames:
    """Every row of the grid. The library refuses NaN, so a lost feed value is infinite, and a lost target masked."""
    roster, columns, series = panel.roster, panel.roster.columns, panel.series
    y = np.where(panel.available, panel.values[TARGET], np.nan)
    rows = {
        columns.id: roster.ids.take(series),
        columns.time: roster.times(series, panel.positions),
        columns.target: _filled(y, panel),
        MASK: (~np.isnan(y)).astype(np.float32),
    }
    for name in columns.feeds:
        hole = 0 if name in columns.categories else np.inf
        rows[name] = np.nan_to_num(panel.values[columns.names.index(name)], nan=hole)
    if calendar:
        rows |= dict(zip(calendar, calendar_values(calendar, roster, series, panel.positions), strict=True))
    static = dict(zip(columns.static, roster.static.T, strict=True))
    codes = {SERIES: series_codes(pd.Index(series_names), roster)}
    return TrainingFrames(pd.DataFrame(rows), pd.DataFrame({columns.id: roster.ids, **static, **codes}))


def _filled(y: np.ndarray, panel: Panel) -> np.ndarray:
    """Stock models read masked targets too, so those need plausible values."""
    season = min(panel.roster.grid.seasons, default=1)
    parts = np.split(y, panel.starts[1:])
    return np.nan_to_num(np.concatenate([from_the_past(y, season) if np.isnan(y).any() else y for y in parts]))
