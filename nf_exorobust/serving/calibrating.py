"""From a frame of healthy history to a `Calibration`."""

import math
from dataclasses import replace

import pandas as pd

from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.frames import listed, pandas_freq, require_columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.holdout import Holdout, step_for, unseen_rows
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.readings import read_times
from nf_exorobust.data.seasons import find_season
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.detection import Timing
from nf_exorobust.forecasters import Forecaster
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.closures import Holidays
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.rehearsal import ENOUGH_WINDOWS, Progress, rehearse

MIN_WINDOWS, MIN_HORIZONS = 20, 3  # over all series
MOST_WINDOWS = 2000  # for a panel, in which every series would like a few
COSTLY_WINDOWS = 40


def rows_needed(h: int, n_series: int) -> int:
    """The fewest unseen rows of each series that calibration accepts."""
    return max(h - 1 + math.ceil(MIN_WINDOWS / n_series), h * math.ceil(MIN_HORIZONS / n_series))


def fitted_grid(forecaster: Forecaster, df: pd.DataFrame, zone: str | None = None) -> Grid:
    """The forecaster's frequency, less the closures of the frame that it was fitted on, or else of `df`."""
    columns = forecaster.needs.columns
    require_columns(df, [columns.id, columns.time])
    grid = Grid.of(pandas_freq(forecaster.needs.freq, df[columns.time]), zone)
    times = forecaster.fitted_times()
    return grid.with_closures_of(read_times(df, columns, grid, "df").dropna() if times is None else times)


def columns_for(forecaster: Forecaster, df: pd.DataFrame, static_df: pd.DataFrame | None) -> Columns:
    """The forecaster's columns, with the categories of these frames if it has none of its own."""
    needs = forecaster.needs
    return needs.columns.typed_as_in(static_df, df) if needs.takes_frames else needs.columns


def calibrate(
    forecaster: Forecaster, panel: Panel, trained: TrainedRows | None, test_size: int | None, progress: Progress
) -> Calibration:
    """Learn what is normal from all of `panel`, and backtest outages on the rows that were not trained on."""
    needs, columns = forecaster.needs, panel.roster.columns
    real = panel.real_rows()
    scaling = forecaster.scaling(columns, real)
    panel = replace(panel, roster=replace(panel.roster, scaling=scaling))
    seasons = panel.roster.grid.seasons or listed(find_season([values[TARGET] for values in real], needs.input_size))
    timing = Timing(needs.h, tuple(seasons))
    holdout = _holdout(forecaster, panel, trained, test_size, timing)

    profile = Profile.learn(panel, timing, holdout.moments.mean)
    # A fallback must not know the rows that it is tried on.
    blind = replace(Profile.learn(holdout.before, timing, holdout.moments.mean), closed=profile.closed)
    last = panel.ends.argmax()
    known = Calibration(
        columns=replace(columns, order=tuple(panel.roster.labels)) if needs.joint else columns,
        grid=panel.roster.grid,
        timing=timing,
        input_size=needs.input_size,
        series=panel.roster.labels.tolist(),
        profile=blind,
        scaling=scaling,
        holidays=Holidays.learn(panel, bool(profile.closed.any())),
        policy={},
        fallbacks=[],
        intervals={},
        trained=trained,
        until=str(panel.roster.times(last, panel.ends[last] - 1)[0]),
    )
    most = COSTLY_WINDOWS if needs.costly else MOST_WINDOWS
    return replace(rehearse(forecaster, known, holdout, most, progress), profile=profile)


def _holdout(
    forecaster: Forecaster, panel: Panel, trained: TrainedRows | None, test_size: int | None, timing: Timing
) -> Holdout:
    h, input_size, n_series = timing.h, forecaster.needs.input_size, len(panel.sizes)
    test_size = unseen_rows(panel, trained, input_size) if test_size is None else test_size
    if test_size < (needed := rows_needed(h, n_series)):
        raise ValueError(
            f"Calibration needs at least {needed} rows of each series that the models did not train on, and df has "
            f"{test_size}. Fit with val_size={needed} or more, or add later rows. For a loaded stock model, which "
            "forgets its val_size, pass it as held_out=."
        )
    step = step_for(test_size - h, n_series, ENOUGH_WINDOWS, math.prod(timing.seasons))
    return Holdout(panel, h, input_size, test_size, step, trained)
