"""From a frame of healthy history to a `Calibration`."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.frames import listed, pandas_freq, require_columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.holdout import Holdout, long_enough, step_for, unseen_rows
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.readings import read_times
from nf_exorobust.data.seasons import find_season
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.detection import Timing
from nf_exorobust.forecasters import Forecaster, NeuralForecaster
from nf_exorobust.serving.blend import choose_weights
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.closures import Holidays
from nf_exorobust.serving.limits import Limits
from nf_exorobust.serving.measuring import healthy_intervals
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.progress import Progress
from nf_exorobust.serving.rehearsal import ENOUGH_WINDOWS, rehearse
from nf_exorobust.serving.stage import Stage
from nf_exorobust.serving.trust import HORIZONS_JUDGED

MIN_WINDOWS, MIN_HORIZONS = 20, 3  # over all series
MIN_WINDOWS_IF_SHORT = 5
MOST_WINDOWS = 2000  # for a panel, in which every series would like a few
COSTLY_WINDOWS = 40
LOOK_BACK, MANY_SERIES = 8, 100  # horizons; with more series, only those that the feeds are judged on


class Wishes(NamedTuple):
    """What the user asked of a guard."""

    limits: Limits | None  # None if they are to be learned
    blend: bool
    look_back: int | None  # None if it is to be chosen


def rows_needed(h: int, lengths: np.ndarray) -> int:
    """The fewest unseen rows of each series that calibration accepts. Short series keep two thirds for training."""
    n_series = len(lengths)
    wanted = max(h - 1 + math.ceil(MIN_WINDOWS / n_series), h * math.ceil(MIN_HORIZONS / n_series))
    least = h - 1 + math.ceil(MIN_WINDOWS_IF_SHORT / n_series)
    return max(least, min(wanted, int(lengths.max()) // 3))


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
    forecaster: Forecaster,
    panel: Panel,
    trained: TrainedRows | None,
    test_size: int | None,
    wishes: Wishes,
    progress: Progress,
) -> Calibration:
    """Learn what is normal from all of `panel`, and backtest outages on the rows that were not trained on."""
    needs, columns = forecaster.needs, panel.roster.columns
    real = panel.real_rows()
    scaling = forecaster.scaling(columns, real)
    panel = replace(panel, roster=replace(panel.roster, scaling=scaling))
    seasons = panel.roster.grid.seasons or listed(find_season([values[TARGET] for values in real], needs.input_size))
    timing = Timing(needs.h, tuple(seasons))
    holdout = _holdout(forecaster, panel, trained, test_size, timing)

    tested = panel.roster.labels.isin(holdout.panel.roster.labels)
    training_mean = np.full((len(tested), len(columns.names)), np.nan)
    training_mean[tested] = holdout.moments.mean
    profile = Profile.learn(panel, timing, training_mean)
    # A fallback must not know the rows that it is tried on.
    blind = replace(Profile.learn(holdout.before, timing, holdout.moments.mean), closed=profile.closed[tested])
    known = Calibration(
        columns=replace(columns, order=tuple(panel.roster.labels)) if needs.joint else columns,
        grid=panel.roster.grid,
        timing=timing,
        input_size=needs.input_size,
        enough_history=min(needs.input_size, holdout.before.typical_length),
        series=panel.roster.labels.tolist(),
        profile=blind,
        scaling=scaling,
        holidays=Holidays.learn(panel, bool(profile.closed.any())),
        policy={},
        fallbacks=[],
        intervals={},
        trained=trained,
        until=last_time(panel),
        limits=wishes.limits or Limits.learn(np.concatenate([values[TARGET] for values in real])),
        look_back=_look_back(forecaster, len(panel.sizes)) if wishes.look_back is None else wishes.look_back,
        rows_learned=panel.typical_length,
    )
    return replace(_rehearse_each(forecaster, known, holdout, wishes.blend, progress), profile=profile)


def last_time(panel: Panel) -> str:
    """For `Calibration.until`."""
    last = panel.ends.argmax()
    return str(panel.roster.times(last, panel.ends[last] - 1)[0])


def _look_back(forecaster: Forecaster, n_series: int) -> int:
    is_slow = n_series > MANY_SERIES or all(member.needs.costly for member in forecaster.members)
    return HORIZONS_JUDGED if is_slow else LOOK_BACK


def _rehearse_each(
    forecaster: Forecaster, known: Calibration, holdout: Holdout, blend: bool, progress: Progress
) -> Calibration:
    """Beside cheaper models, a costly one forecasts only clean windows, and borrows what outages cost them."""
    cheap = forecaster.without_costly() if isinstance(forecaster, NeuralForecaster) else forecaster
    most = COSTLY_WINDOWS if cheap.needs.costly else MOST_WINDOWS
    rehearsed = rehearse(cheap, replace(known, input_size=cheap.needs.input_size), holdout, most, progress)
    rehearsed = replace(rehearsed, input_size=known.input_size)
    if cheap is forecaster and not blend:
        return rehearsed

    stage = Stage.of(forecaster, rehearsed, holdout, COSTLY_WINDOWS if forecaster.needs.costly else ENOUGH_WINDOWS)
    weights = choose_weights(stage.clean.signed) if blend else {}
    clean = stage.clean.with_blend(weights) if blend else stage.clean
    lender = next(iter(rehearsed.intervals.values())).widening
    intervals = {}
    for name in clean.answers:
        own = healthy_intervals(name, clean, stage)
        borrowing = replace(own, widening=replace(lender, by_step=own.widening.by_step))
        intervals[name] = rehearsed.intervals.get(name, borrowing)
    return replace(rehearsed, blend=weights, intervals=intervals)


def _holdout(
    forecaster: Forecaster, panel: Panel, trained: TrainedRows | None, test_size: int | None, timing: Timing
) -> Holdout:
    h, input_size, n_series = timing.h, forecaster.needs.input_size, len(panel.sizes)
    test_size = unseen_rows(panel, trained, input_size) if test_size is None else test_size
    if test_size < (needed := rows_needed(h, panel.sizes)):
        raise ValueError(
            f"Calibration needs at least {needed} rows of each series that the models did not train on, and df has "
            f"{test_size}. Fit with val_size={needed} or more, or add later rows. For a loaded stock model, which "
            "forgets its val_size, pass it as held_out=."
        )
    step = step_for(test_size - h, n_series, ENOUGH_WINDOWS, math.prod(timing.seasons))
    return Holdout(
        panel if forecaster.needs.joint else long_enough(panel, test_size), h, input_size, test_size, step, trained
    )
