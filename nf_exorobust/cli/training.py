"""What `exorobust fit` does with its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from neuralforecast import NeuralForecast
from pytorch_lightning import Callback

from nf_exorobust._upstream import QUIET_TRAINER
from nf_exorobust.cli.files import Reading, read_history
from nf_exorobust.data.frames import infer_freq
from nf_exorobust.data.grid import Grid, check_zone
from nf_exorobust.data.holes import fill_on_grid
from nf_exorobust.models import MODELS, Chronos
from nf_exorobust.serving import FeedGuard
from nf_exorobust.serving.archive import check_destination
from nf_exorobust.serving.calibrating import rows_needed
from nf_exorobust.serving.rehearsal import Progress
from nf_exorobust.training.dropout import STOCK_WITH_DROPOUT
from nf_exorobust.training.quiet import quiet

VALIDATION_SHARE, MOST_VALIDATION_HORIZONS = 0.15, 200
LOOKBACK_HORIZONS, LOOKBACK_SEASONS = 7, 2
STOCK_SETTINGS = {
    "scaler_type": "robust",
    "exo_faults": True,
    "windows_batch_size": 128,
    "inference_windows_batch_size": 1024,
}


@dataclass(frozen=True)
class Recipe:
    """The options of `exorobust fit` that shape the model."""

    model: str
    h: int
    future: list[str]
    past: list[str]
    static: list[str]
    trusted: list[str]
    freq: str | None
    input_size: int | None
    val_size: int | None
    max_steps: int | None
    seed: int

    @property
    def columns(self) -> list[str]:
        """Every covariate."""
        return list(dict.fromkeys([*self.future, *self.past, *self.static]))


class _Steps(Callback):
    def __init__(self, progress: Progress) -> None:
        self.report = lambda *counts: progress(*counts)  # a function, which copies of the model share

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self.report(trainer.global_step, trainer.max_steps)


def train(
    files: Sequence[Path], out: Path, reading: Reading, recipe: Recipe, level: list[float], progress: Progress
) -> dict[str, Any]:
    """Train, calibrate a guard on the last rows, and save it. Returns a summary."""
    check_destination(out)
    name, cls = _model_class(recipe.model)
    if unknown := [column for column in recipe.trusted if column not in [*recipe.future, *recipe.past]]:
        raise ValueError(f"--trusted names {unknown}, which are not in --future or --past. Add them there too.")
    raw = read_history(files, recipe.columns, reading)
    freq = recipe.freq or infer_freq(raw)
    if str(freq).isdigit():
        freq = int(freq)
    zone = check_zone(reading.timezone)
    grid = Grid.of(freq, zone).with_closures_of(pd.Index(raw["ds"]))
    df = fill_on_grid(raw, grid)
    input_size, val_size = _sizes(df, grid, recipe)

    settings = _settings(cls, df, recipe) | {"alias": name, "callbacks": [_Steps(progress)]}
    static_df = df.groupby("unique_id", as_index=False)[recipe.static].last() if recipe.static else None
    with quiet():
        nf = NeuralForecast([cls(h=recipe.h, input_size=input_size, **settings)], freq)
        nf.fit(df.drop(columns=recipe.static), static_df, val_size=val_size)
    guard = FeedGuard(nf, recipe.trusted, zone).calibrate(raw, level, static_df, test_size=val_size)
    guard.metadata["reading"] = vars(reading)
    guard.save(out)

    holes = {column: int(len(df) - raw[column].notna().sum()) for column in ["y", *recipe.columns]}
    return {
        "saved": str(out),
        "model": name,
        "series": df["unique_id"].nunique(),
        "rows": len(df),
        "freq": freq,
        "h": recipe.h,
        "input_size": input_size,
        "val_size": val_size,
        "holes_filled": {column: count for column, count in holes.items() if count > 0},
        "fallbacks": guard.calibration.fallbacks,
    }


def _model_class(name: str) -> tuple[str, Any]:
    classes = {**MODELS, "Chronos": Chronos, **STOCK_WITH_DROPOUT}
    for known, cls in classes.items():
        if known.lower() == name.lower():
            return known, cls
    raise ValueError(f"Unknown model {name!r}. Choose from {', '.join(classes)}.")


def _sizes(df: pd.DataFrame, grid: Grid, recipe: Recipe) -> tuple[int, int]:
    """The lookback, and the rows kept for calibration."""
    sizes, h = df.groupby("unique_id").size(), recipe.h
    shortest, needed = int(sizes.min()), rows_needed(h, len(sizes))
    val_size = recipe.val_size or max(needed, min(int(VALIDATION_SHARE * shortest), MOST_VALIDATION_HORIZONS * h))
    training_rows = shortest - val_size
    wanted = max(LOOKBACK_HORIZONS * h, LOOKBACK_SEASONS * min(grid.seasons, default=1))
    input_size = recipe.input_size or max(2, min(wanted, training_rows // 2))
    if val_size < needed or training_rows < input_size + h:
        raise ValueError(
            f"Series {sizes.idxmin()!r} has {shortest} rows. With --h {h}, training needs {input_size + h} and "
            f"calibration (--val-size) at least {needed} more. Add rows, or lower --h or --input-size."
        )
    return input_size, val_size


def _settings(cls: Any, df: pd.DataFrame, recipe: Recipe) -> dict[str, Any]:
    settings: dict[str, Any] = {**QUIET_TRAINER, "random_seed": recipe.seed}
    if cls in STOCK_WITH_DROPOUT.values():
        settings |= STOCK_SETTINGS
    roles = {"futr_exog_list": recipe.future, "hist_exog_list": recipe.past, "stat_exog_list": recipe.static}
    settings |= {role: names for role, names in roles.items() if names}
    text = {name: df[name].nunique() for name in recipe.columns if not pd.api.types.is_numeric_dtype(df[name])}
    if text and not cls.EXOGENOUS_CAT:
        raise ValueError(f"{list(text)} hold text, which {recipe.model} cannot read. Leave them out, or use SteadyEx.")
    if text:
        settings |= {"cat_exog_list": list(text), "categorical_cardinalities": text}
    if cls.MULTIVARIATE:
        settings["n_series"] = df["unique_id"].nunique()
    if cls is Chronos:
        return settings
    if recipe.max_steps:
        settings["max_steps"] = recipe.max_steps
    if not recipe.future and not recipe.past:
        settings |= {"exo_dropout": 0.0, "exo_faults": False}
    return settings | {"trusted": recipe.trusted}
