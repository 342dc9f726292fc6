"""`fit`, step by step."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.calendar import check_region, is_supplied
from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.frames import infer_freq, listed, pandas_freq, require_columns, to_pandas
from nf_exorobust.data.grid import Grid, check_zone
from nf_exorobust.data.holdout import Holdout, long_enough
from nf_exorobust.data.holes import refuse_mostly_absent
from nf_exorobust.data.panel import Panel, place_whole_frame, read_panel
from nf_exorobust.data.readings import read_times
from nf_exorobust.fitting.lookback import choose_lookback, context_size
from nf_exorobust.fitting.muting import feeds_to_mute
from nf_exorobust.fitting.plan import (
    Seasons,
    calendar_for,
    has_unjudged_events,
    members_for,
    validation_size,
)
from nf_exorobust.fitting.recipe import Recipe, checked_loss, model_classes
from nf_exorobust.fitting.stopping import CHECKS, STEPS_FOR_RARE_EVENTS
from nf_exorobust.fitting.trainer import Trainer
from nf_exorobust.models import SteadyEx
from nf_exorobust.serving import FeedGuard
from nf_exorobust.serving.guard import checked_levels
from nf_exorobust.serving.limits import AUTO, Limits
from nf_exorobust.serving.progress import Progress, bar_unless
from nf_exorobust.training.quiet import quiet, seeds_untouched

MOST_STEPS = CHECKS[-1]
FAST_MEMBERS, FAST_STEPS = 1, 400
TRAININGS = 2  # without the validation rows, and with them


def fit(
    df: Any,
    h: int,
    futr_exog_list: Sequence[str] | None = None,
    hist_exog_list: Sequence[str] | None = None,
    trusted: Sequence[str] | None = None,
    freq: Any = None,
    holidays: str | None = None,
    timezone: str | None = None,
    models: Sequence[Any] = ("SteadyEx",),
    *,
    stat_exog_list: Sequence[str] | None = None,
    static_df: Any = None,
    loss: Any = None,
    limits: Any = AUTO,
    level: Sequence[float] | None = (80,),
    fast: bool = False,
    input_size: int | None = None,
    val_size: int | None = None,
    max_steps: int | None = None,
    seed: int = 1,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
    progress: Progress | None = None,
) -> FeedGuard:
    """Train on a long frame, calibrate, and return a guard that is ready to forecast.

    Args:
        df: Long pandas or polars frame in raw units. It may have holes, and series of any length.
        h: Rows to forecast.
        futr_exog_list: Covariates that are known over the horizon.
        hist_exog_list: Covariates that are known only up to now.
        trusted: Those covariates that are your own plans and calendars. They are used as given.
        freq: A pandas frequency. Inferred by default.
        holidays: A country such as "DE", or a region such as "DE-BY", whose holidays join the calendar.
        timezone: Your time zone, for the calendar and for `FeedGuard`. Times that have no zone are then UTC.
        models: Names, such as "SteadyEx", "Chronos" or "NHITS", or model classes. Several add their `Blend`.
        stat_exog_list: Covariates that are fixed for each series. By default every column of `static_df`.
        static_df: One row for each series, if `df` does not hold those.
        loss: "mean" for a forecast whose totals are right, "quantile", "mae", or a neuralforecast loss. By default
            SteadyEx and Chronos give quantiles, with the median as the forecast.
        limits: See `FeedGuard`.
        level: The intervals that `predict` gives by default.
        fast: Give SteadyEx one network in place of two or three, and fewer steps, for some loss of accuracy.
        input_size: Rows of history that a forecast reads. For SteadyEx, chosen on the validation rows by default.
        val_size: The last rows of each series, for those choices and for calibration. By default 15%, up to 100 h.
        max_steps: Training steps. For SteadyEx, chosen on the validation rows by default.
        seed: Same seed, same guard.
        id_col: The column that names the series. `time_col` holds the times and `target_col` the target.
        progress: Called with the steps done and the most that there can be. By default a long fit shows a bar.
    """
    h = whole_number("h", h)
    input_size, val_size, max_steps = (
        None if count is None else whole_number(name, count)
        for name, count in {"input_size": input_size, "val_size": val_size, "max_steps": max_steps}.items()
    )
    classes, levels, given_limits = model_classes(models), checked_levels(level), Limits.given(limits)
    loss = checked_loss(loss, list(classes.values()))
    region = None if holidays is None else check_region(holidays)
    frame = to_pandas(df)
    static = None if static_df is None else to_pandas(static_df, "static_df")
    if stat_exog_list is None and static is not None:
        stat_exog_list = [name for name in static.columns if name != id_col]
    future, past, fixed = (
        tuple(dict.fromkeys(listed(names))) for names in (futr_exog_list, hist_exog_list, stat_exog_list)
    )
    columns = Columns(id_col, time_col, target_col, future, past, fixed).trusting(listed(trusted))
    panel = read_training_rows(frame, static, columns, freq, check_zone(timezone))

    val_size = validation_size(panel, h, val_size)
    validation = Holdout(long_enough(panel, val_size), h, h, val_size, step=1, trained=None)
    training = validation.before
    seasons = Seasons.of(training)
    context = context_size(training, h, seasons)
    calendar = calendar_for(training, region)
    most_steps = FAST_STEPS if fast else MOST_STEPS
    has_steadyex = any(issubclass(cls, SteadyEx) for cls in classes.values())
    recipe = Recipe(
        h=h,
        columns=panel.roster.columns,
        calendar=[column.name for column in calendar],
        series=panel.roster.labels.tolist(),
        seasons=seasons,
        longest_lookback=max(2, training.typical_length // 2),
        shortest=int(min(training.sizes.min(), panel.sizes.min())),
        lookback=input_size or (choose_lookback(validation, context, seasons) if has_steadyex else context),
        context=context,
        muted=feeds_to_mute(panel, h, seasons.short, context) if has_steadyex else [],
        members=FAST_MEMBERS if fast else members_for(training),
        fewest_steps=STEPS_FOR_RARE_EVENTS if has_unjudged_events(calendar, panel.roster.grid, val_size) else 0,
        limits=given_limits,
        input_size=input_size,
        max_steps=max_steps,
        loss=loss,
        seed=seed,
    )

    with quiet(), seeds_untouched(), bar_unless(progress, "fitting") as report:
        steps = {name: most_steps if issubclass(cls, SteadyEx) else None for name, cls in classes.items()}
        untrained = [recipe.build(name, cls, steps[name]) for name, cls in classes.items()]
        total = TRAININGS * sum(model.max_steps for model in untrained) + 1
        done = itertools.count(1)
        trainer = Trainer(recipe, panel, validation, step_done=lambda: report(next(done), total))
        earlier = [trainer.without_validation_rows(model) for model in untrained]
        guard = FeedGuard(trainer.together(earlier), trusted, timezone, limits=limits, blend=len(classes) > 1)
        guard.calibrate_on(panel, levels, val_size, progress=lambda *_: None)
        newest = [trainer.with_all_rows(one) for one in earlier]
        guard.serve_with(trainer.together(newest))
        report(total, total)
    guard.metadata["fit"] = {
        "input_size": {repr(one.model): one.model.input_size for one in newest},
        "steps": {repr(one.model): one.steps for one in newest},
        "val_size": val_size,
        "rows": int(panel.sizes.sum()),
        "holes": _holes(panel),
        "calendar": recipe.calendar,
        "muted": recipe.muted,
        "blend": guard.calibration.blend,
    }
    return guard


def _holes(panel: Panel) -> dict[str, int]:
    """The number of lost values, for each column that has any."""
    counts = np.isnan(panel.values).sum(axis=1).tolist()
    return {name: count for name, count in zip(panel.roster.columns.names, counts, strict=True) if count}


def whole_number(name: str, count: Any) -> int:
    """`count`, if it is 1 or more."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more, got {count!r}.")
    return int(count)


def read_training_rows(
    df: pd.DataFrame, static: pd.DataFrame | None, columns: Columns, freq: Any, zone: str | None
) -> Panel:
    """The rows from each series' first target to its last, on the frame's grid."""
    keys, covariates = [columns.id, columns.time, columns.target], [*columns.feeds, *columns.static]
    if taken := [name for name in covariates if name in keys or is_supplied(name)]:
        raise ValueError(
            f"{taken} cannot be covariates. The series, the calendar and the target's past are read anyway."
        )
    require_columns(df, [*keys, *columns.feeds])
    past = tuple(name for name in columns.past if name not in columns.future)
    columns = replace(columns, past=past).typed_as_in(static, df)
    if columns.time in df and not pd.api.types.is_numeric_dtype(df[columns.time]):
        df = df.assign(**{columns.time: read_times(df, columns, Grid("h", zone), "df")})
    freq = infer_freq(df.dropna(subset=keys[:2]), *keys[:2]) if freq is None else pandas_freq(freq, df[columns.time])
    grid = Grid.of(freq, zone).with_closures_of(pd.Index(df[columns.time].dropna()))
    refuse_mostly_absent(*place_whole_frame(df, columns, grid), each_series=False)
    panel = read_panel(df, columns, grid, [static, df]).without_codes()

    is_real = np.concatenate([~np.isnan(values[TARGET]) for values in panel.real_rows()])
    if not is_real.any():
        raise ValueError(f"The target {columns.target!r} has no numbers. Check target_col.")
    if empty := [name for name, values in zip(columns.names, panel.values, strict=True) if np.isnan(values).all()]:
        raise ValueError(f"{empty} have no values. Leave them out.")
    return panel.between_first_and_last(is_real)
