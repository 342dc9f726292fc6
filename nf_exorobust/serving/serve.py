"""One guarded forecast: take the frames in, repair them, ask the models, and check their answer."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from torch import Tensor

from nf_exorobust.data.frames import MASK, phases
from nf_exorobust.evaluation.quiet import quiet
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import bridge, copy_seasons
from nf_exorobust.serving.intake import Intake, take_in
from nf_exorobust.serving.intervals import half_widths, volatility
from nf_exorobust.serving.profile import Profile, learn_profile
from nf_exorobust.serving.repair import Layout, repair
from nf_exorobust.serving.status import NO_FORECAST, PATCHED, Status

_LARGEST = np.finfo(np.float32).max


def _seasonal_naive(y: Tensor, layout: Layout) -> Tensor:
    return copy_seasons(copy_seasons(y, layout.cycles[:1]), []).nan_to_num(0.0)


def _target(given: Intake, layout: Layout, name: str, status: Status) -> tuple[Tensor, np.ndarray]:
    """The target [N, T] with the holes in its history filled, and which series have any in their lookback."""
    h, read = layout.h, layout.input_size + layout.h
    y = torch.from_numpy(given.values[:, 0]).clone()
    y[:, -h:] = math.nan
    holes = y.isnan().numpy() & ~given.absent
    holes[:, -h:] = False
    has_target = y[:, -read:].isfinite().any(1).numpy()
    status.add(holes[:, -read:], name, "missing", np.where(has_target, PATCHED, NO_FORECAST))
    status.add(given.absent[:, -read:], name, "short_history", "padded")
    status.add_series(given.no_history, name, "no_history", NO_FORECAST)
    if holes.any():
        y[:, :-h] = _seasonal_naive(bridge(y[:, :-h]), layout)
    return y, has_target


def _static(
    given: Intake, stored: pd.DataFrame | None, passed: pd.DataFrame | None, id_col: str, status: Status
) -> tuple[pd.DataFrame | None, np.ndarray]:
    """The static covariates by series number, and which series have them."""
    if stored is None:
        return None, np.ones(len(given.uids), bool)
    table = pd.concat([passed, stored])[stored.columns].replace([np.inf, -np.inf], np.nan).dropna()
    table = table.astype({id_col: str}).drop_duplicates(id_col)
    rows = pd.Index(table[id_col]).get_indexer(given.uids.astype(str))
    status.add_series(given.uids[rows < 0], "", "no_static_covariates", NO_FORECAST)
    return table.iloc[rows].assign(**{id_col: np.arange(len(rows))}), rows >= 0


def _frames(nf: NeuralForecast, layout: Layout, given: Intake, y: Tensor, x: Tensor) -> list[pd.DataFrame]:
    """The history and the future for `nf.predict`. Series go by number, so that the library keeps their order."""
    n, size = y.shape
    columns = {nf.id_col: np.arange(n).repeat(size), nf.time_col: given.times}
    for name, values in zip(layout.feeds, x.numpy().swapaxes(0, 1).reshape(-1, n * size), strict=True):
        labels = list(nf.categorical_vocab_.get(name, ()))
        columns[name] = np.array(labels, dtype=object)[values.astype(int).clip(1) - 1] if labels else values
    target = {nf.target_col: y.numpy().ravel(), MASK: np.nan_to_num(given.values[:, -1].ravel(), nan=1.0)}
    step = np.tile(np.arange(nf.h - size, nf.h), n)
    read = (step >= -layout.input_size) | (nf.local_scaler_type is not None)
    parts = ((columns | target, (step < 0) & read & ~given.absent.ravel()), (columns, step >= 0))
    return [pd.DataFrame({name: values[rows] for name, values in part.items()}) for part, rows in parts]


def _with_intervals(
    name: str, own: dict[str, np.ndarray], tables: Tensor, scale: Tensor, losses: Tensor, levels: list[float]
) -> dict[str, np.ndarray]:
    """One model's columns [N, H]: with calibrated intervals at `levels`, or else its own, widened to match."""
    point = own.get(name, own.get(f"{name}-median", list(own.values())[len(own) // 2]))
    ends = [column for column in own if column[len(name) :].startswith(("-lo-", "-hi-"))]
    if not levels:
        ratio = (half_widths(tables, losses, 80) / half_widths(tables, 0 * losses, 80)).nan_to_num(1.0, 1.0).numpy()
        return own | {end: np.where(ratio > 1, point + ratio * (own[end] - point), own[end]) for end in ends}
    half = {level: (half_widths(tables, losses, level) * scale[:, None]).numpy() for level in levels}
    columns = {column: values for column, values in own.items() if column not in ends}
    columns |= {f"{name}-lo-{level}": point - half[level] for level in reversed(levels)}
    return columns | {f"{name}-hi-{level}": point + half[level] for level in levels}


def serve(
    nf: NeuralForecast,
    known: Calibration,
    history: pd.DataFrame,
    future: pd.DataFrame | None,
    static_df: pd.DataFrame | None,
    levels: list[float],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """See `FeedGuard.predict`."""
    layout, h = known.layout, nf.h
    given = take_in(nf, history, future, layout.feeds, layout.reach + layout.input_size, layout.input_size)
    values, absent = torch.from_numpy(given.values), torch.from_numpy(given.absent)
    size, status = values.shape[2], Status(nf.id_col, given.uids, given.times)
    phase = torch.tensor(phases(given.times[size - h :: size], nf.freq))

    def own_profile() -> Profile:
        new = given.uids[known.rows_of(given.uids).numpy() < 0]
        status.add_series(new, "", "new_series", "checked against its own history")
        series, first = values[:, :-1, :-h].mT.unbind(), ((phase + h - size) % layout.period).tolist()
        return learn_profile(series, first, layout.period, layout.mask(layout.categorical), layout.lags, h)

    profile = known.profiles(given.uids, own_profile)
    done = repair(values[:, 1:-1], absent, phase, profile, layout, known.policy)
    status.add_feeds(done, layout, known.policy)
    status.add(given.repeated[:, -layout.input_size - h :], nf.time_col, "repeated_rows", "kept the last")
    y, has_target = _target(given, layout, nf.target_col, status)
    static, has_static = _static(given, known.static, static_df, nf.id_col, status)
    served = has_target & has_static
    if not served.any():
        raise ValueError(f"No series can be forecast:\n{status.table().query('action == @NO_FORECAST').head()}")

    past, ahead = _frames(nf, layout, given, y, done.x)
    with quiet(), torch.random.fork_rng(devices=[]):
        forecast = nf.predict(past, static, ahead)
    scale = volatility(y.masked_fill(absent, math.nan)[:, -layout.input_size - h : -h], profile.target[:, 1])
    out: dict[str, Any] = {nf.id_col: given.uids.repeat(h), nf.time_col: forecast[nf.time_col].array}
    for model in nf.models:
        name = repr(model)
        own = {name + end: forecast[name + end].to_numpy().reshape(-1, h) for end in model.loss.output_names}
        broken = np.repeat(~np.isfinite(list(own.values())).all((0, 2)), h).reshape(-1, h)
        if broken.any():
            naive = _seasonal_naive(y, layout)[:, -h:].numpy()
            own = {column: np.where(broken, naive, found) for column, found in own.items()}
            status.add(broken, name, "forecast_not_finite", "seasonal naive forecast")
        columns = _with_intervals(name, own, known.tables[name], scale, done.losses, levels)
        out |= {column: found.clip(-_LARGEST, _LARGEST).ravel() for column, found in columns.items()}
    table = pd.DataFrame(out)
    return table if served.all() else table[served.repeat(h)].reset_index(drop=True), status.table()
