"""What `fit`, `predict` and `audit` do with users' files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
from neuralforecast import NeuralForecast
from pytorch_lightning import Callback

from nf_exorobust._upstream import QUIET_TRAINER
from nf_exorobust.data.files import ONE_SERIES, read_files
from nf_exorobust.data.frames import infer_freq, seasons
from nf_exorobust.data.holes import fill_holes
from nf_exorobust.data.spelling import Spelling
from nf_exorobust.evaluation import Results, audit
from nf_exorobust.evaluation.auditing import OWN_FLOOR
from nf_exorobust.evaluation.backtest import step_for
from nf_exorobust.evaluation.quiet import quiet
from nf_exorobust.evaluation.seen import unseen_rows
from nf_exorobust.models import MODELS, SteadyEx
from nf_exorobust.serving import FeedGuard
from nf_exorobust.serving.archive import check_destination
from nf_exorobust.serving.calibration import rows_needed
from nf_exorobust.training.dropout import STOCK_WITH_DROPOUT

Progress = Callable[[int, int], None]
_AUDIT_WINDOWS = 2000


@dataclass(frozen=True)
class Reading:
    """The options of `read_series`. `fit` saves them, so the other commands need them only to override."""

    target: list[str] | None = None
    time_col: str | None = None
    id_col: list[str] | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    encoding: str | None = None

    def over(self, guard: FeedGuard) -> "Reading":
        """These options, with those saved in `guard` for any that are not set."""
        saved = Reading(**guard.metadata.get("reading", {"target": [guard.nf.target_col]}))
        return replace(
            saved, **{f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) is not None}
        )

    def spelling(self) -> Spelling:
        """A fresh `Spelling`."""
        return Spelling(self.dayfirst, self.decimal, self.timezone, self.encoding or Spelling.encoding)


class _Steps(Callback):
    def __init__(self, progress: Progress) -> None:
        self.report = lambda *counts: progress(*counts)  # a function, which copies of the model share

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self.report(trainer.global_step, trainer.max_steps)


def _with_target(df: pd.DataFrame) -> pd.Series:
    """Which rows lie between their series' first and last target."""
    by_series = df["y"].groupby(df["unique_id"])
    return by_series.ffill().notna() & by_series.bfill().notna()


def _history(
    files: Sequence[Path], columns: list[str], reading: Reading, freq: Any
) -> tuple[pd.DataFrame, Any, dict[str, int]]:
    df = read_files(files, reading.target or [], columns, reading.time_col, reading.id_col, reading.spelling())
    df = df[_with_target(df)]
    if df.empty:
        raise ValueError(f"The target {reading.target} has no values.")
    freq = infer_freq(df) if freq is None else int(freq) if str(freq).isdigit() else freq
    filled = fill_holes(df, freq)
    holes = {name: int(len(filled) - df[name].notna().sum()) for name in ["y", *columns]}
    return filled, freq, {name: count for name, count in holes.items() if count}


def _model_class(name: str) -> tuple[Any, dict[str, Any]]:
    stock = {
        "scaler_type": "robust",
        "exo_faults": True,
        "windows_batch_size": 128,
        "inference_windows_batch_size": 1024,
    }
    known: dict[str, Any] = {key: (cls, {}) for key, cls in MODELS.items()} | {
        key: (cls, stock) for key, cls in STOCK_WITH_DROPOUT.items()
    }
    for key, (cls, options) in known.items():
        if key.lower() == name.lower():
            return cls, {**options, **QUIET_TRAINER, "alias": key}
    raise ValueError(f"Unknown model {name!r}. Choose from {', '.join(known)}.")


def fit(
    files: Sequence[Path],
    out: Path,
    reading: Reading,
    roles: dict[str, list[str]],
    h: int,
    model: str,
    level: list[float],
    progress: Progress,
    freq: str | None = None,
    input_size: int | None = None,
    val_size: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train, calibrate a guard on the last rows, and save it. `roles` maps futr, hist and stat to columns."""
    check_destination(out)
    cls, defaults = _model_class(model)
    columns = list(dict.fromkeys(name for names in roles.values() for name in names))
    df, step, holes = _history(files, columns, reading, freq)
    sizes = df.groupby("unique_id").size()
    needed = rows_needed(h, len(sizes))
    val_size = max(needed, min(int(sizes.min()) * 15 // 100, 200 * h)) if val_size is None else val_size
    rows = int(sizes.min()) - val_size
    if input_size is None:
        input_size = max(2, min(max(7 * h, 2 * [*seasons(step), 1][0]), rows // 2))
    if val_size < needed or rows < input_size + h:
        raise ValueError(
            f"Series {sizes.idxmin()!r} has {sizes.min()} rows. With --h {h}, training needs {input_size + h} and "
            f"calibration (--val-size) at least {needed} more. Add rows, or lower --h or --input-size."
        )
    static_df = df.groupby("unique_id", as_index=False)[roles["stat"]].last() if roles["stat"] else None
    text = {name: df[name].nunique() for name in columns if not pd.api.types.is_numeric_dtype(df[name])}
    if text and not cls.EXOGENOUS_CAT:
        raise ValueError(f"{list(text)} hold text, which {model} cannot read. Leave them out, or use SteadyEx.")
    settings = {**defaults, **{f"{role}_exog_list": names for role, names in roles.items() if names}, **options}
    settings |= {"cat_exog_list": list(text), "categorical_cardinalities": text} if text else {}
    settings |= {"n_series": len(sizes)} if cls.MULTIVARIATE else {}
    settings |= {} if roles["futr"] or roles["hist"] else {"exo_dropout": 0.0, "exo_faults": False}
    df = df.drop(columns=roles["stat"])
    with quiet():
        nf = NeuralForecast([cls(h=h, input_size=input_size, callbacks=[_Steps(progress)], **settings)], step)
        nf.fit(df, static_df, val_size=val_size)
    guard = FeedGuard(nf).calibrate(df, level, static_df)
    guard.metadata["reading"] = vars(reading)
    guard.save(out)
    shape = {
        "series": len(sizes),
        "rows": len(df),
        "freq": step,
        "h": h,
        "input_size": input_size,
        "val_size": val_size,
    }
    return {
        "saved": str(out),
        "model": defaults["alias"],
        **shape,
        "holes_filled": holes,
        "fallbacks": guard.calibration.fallbacks,
    }


def _named_as_fitted(df: pd.DataFrame, guard: FeedGuard) -> pd.DataFrame:
    """A file with no series column is the guard's only series, and the columns take the names it was fitted with."""
    nf, known = guard.nf, guard.calibration.series
    df = df.assign(unique_id=known[0]) if len(known) == 1 and (df["unique_id"] == ONE_SERIES).all() else df
    return df.rename(columns={"unique_id": nf.id_col, "ds": nf.time_col, "y": nf.target_col})


def predict(
    folder: Path, history: Sequence[Path], future: Path | None, reading: Reading, level: list[float] | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The guarded forecast and its status. With no future file, history's last rows that lack a target stand in."""
    guard = FeedGuard.load(folder)
    reading, feeds = reading.over(guard), guard.calibration.layout.feeds
    options = (feeds, reading.time_col, reading.id_col, reading.spelling())
    past = read_files(history, reading.target or [], *options, strict=False)
    if future is not None and future.exists() and future.stat().st_size > len("\ufeff\r\n".encode()):
        ahead = read_files(future, [], *options, strict=False)
        if (ahead["unique_id"] == ONE_SERIES).all():  # one set of feeds for every series
            ahead = past[["unique_id"]].drop_duplicates().merge(ahead.drop(columns="unique_id"), how="cross")
    else:
        begun = past["y"].groupby(past["unique_id"]).ffill().notna()
        ahead = past[begun & ~_with_target(past)]
        past = past.drop(ahead.index)
    forecast, status = guard.predict(_named_as_fitted(past, guard), _named_as_fitted(ahead, guard), level)
    if reading.timezone and pd.Timedelta(0) < _step(guard) < pd.Timedelta(days=1):
        for table, name in ((forecast, guard.nf.time_col), (status, "first"), (status, "last")):
            table[name] = pd.to_datetime(table[name], utc=True).dt.tz_convert(reading.timezone)
    return forecast, status


def _step(guard: FeedGuard) -> pd.Timedelta:
    offset = None if isinstance(guard.nf.freq, int) else pd.tseries.frequencies.to_offset(guard.nf.freq)
    return pd.Timedelta(offset if isinstance(offset, pd.offsets.Tick) else 0)


def audit_files(
    folder: Path,
    files: Sequence[Path],
    reading: Reading,
    faults: list[str],
    test_size: int | None,
    step_size: int | None,
    progress: Progress,
) -> Results:
    """Audit a saved guard on the rows of the files that its models did not train on."""
    guard = FeedGuard.load(folder)
    nf, known = guard.nf, guard.calibration
    df, _, _ = _history(files, known.layout.feeds, reading.over(guard), nf.freq)
    df = _named_as_fitted(df, guard)
    test_size = test_size or max(unseen_rows(nf, df, known.trained), nf.h)
    step_size = step_size or step_for(test_size - nf.h, df[nf.id_col].nunique(), _AUDIT_WINDOWS, known.layout.period)
    floor = next((repr(m) + OWN_FLOOR for m in nf.models if isinstance(m, SteadyEx) and m.feeds), None)
    options: dict[str, Any] = {
        "static_df": known.static,
        "floor": floor,
        "level": [*guard.level, 80][0],
        "name": files[0].stem,
    }
    return audit(guard, df, test_size, step_size, faults, progress=progress, **options)
