"""The one door to private names of neuralforecast and Ray. `tests/test_upstream.py` pins each of them."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from neuralforecast.common._base_auto import BaseAuto
from neuralforecast.common._base_model import BaseModel
from neuralforecast.common._modules import AttentionLayer, FullAttention, PositionalEmbedding
from neuralforecast.common._scalers import inv_std_scaler, masked_median, robust_statistics
from neuralforecast.core import MODEL_FILENAME_DICT
from neuralforecast.models import patchtst, timexer
from neuralforecast.tsdataset import TimeSeriesDataset
from neuralforecast.utils import get_prediction_interval_method
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from torch import Tensor, nn

__all__ = [
    "AttentionLayer",
    "BaseAuto",
    "BaseModel",
    "FullAttention",
    "PositionalEmbedding",
    "inv_std_scaler",
    "patchtst",
    "timexer",
]

Batch = dict[str, Any]
_STOCK_NAMES = frozenset(MODEL_FILENAME_DICT)
QUIET_TRAINER = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
optuna_config = BaseAuto._ray_config_to_optuna


def register_model(name: str, cls: type) -> None:
    """Let `NeuralForecast.save` and `load` find `cls` under `name`."""
    if name.lower() in _STOCK_NAMES:
        raise TypeError(f"{name!r} is the name of a stock model, so it would load as that model. Rename the class.")
    MODEL_FILENAME_DICT[name.lower()] = cls


def loads_as_itself(model: BaseModel) -> bool:
    """Whether `NeuralForecast.load` would bring back this model's own class."""
    return MODEL_FILENAME_DICT.get(type(model).__name__.lower()) is type(model)


def loss_arguments(loss: Any) -> dict[str, Any] | None:
    """What one of the library's losses was built with."""
    return getattr(loss, "_nf_init_kwargs", None)


def _lean_robust_statistics(x: Tensor, mask: Tensor, dim: int, eps: float) -> tuple[Tensor, Tensor]:
    """The library's numbers. Its fallback to the standard deviation is computed only for windows that need it."""
    median = masked_median(x, mask, dim)
    spread = masked_median((x - median).abs(), mask, dim)
    flat = (spread == 0).flatten(1).any(1)
    spread += eps
    if flat.any():
        spread[flat] = robust_statistics(x[flat], mask[flat], dim, eps)[1]
    return median, spread


def speed_up_scaler(model: BaseModel) -> None:
    """Make the robust scaler cheaper, without changing what it gives."""
    if model.scaler.compute_statistics is robust_statistics:
        model.scaler.compute_statistics = _lean_robust_statistics


class Seams:
    """Routes `BaseModel`'s private window pipeline through hooks with public names."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        later = (base for base in cls.__mro__[cls.__mro__.index(Seams) + 1 :] if "_create_windows" in vars(base))
        cls._stock_windows = next(later, BaseModel) is BaseModel  # type: ignore[attr-defined]

    def _create_windows(self: Any, batch: Batch, step: str) -> tuple[Any, ...]:
        stock = super()._create_windows  # type: ignore[misc]
        if not self._stock_windows:  # the user's class builds its own
            return stock(batch, step)
        if step == "train":
            return self.training_windows(batch)
        if self.MULTIVARIATE:
            return stock(batch, step)
        self.MULTIVARIATE = True  # this layout is a view of the batch; the univariate one copies every window
        try:
            view = stock(batch, step)[0]  # [W, L + H, C, N]
        finally:
            del self.MULTIVARIATE
        return self.inference_windows(batch, view)

    def _sample_windows(self: Any, windows_temporal: Any, *args: Any, **kwargs: Any) -> Batch:
        windows = super()._sample_windows(windows_temporal, *args, **kwargs)  # type: ignore[misc]
        return {**windows, "source": windows_temporal}

    def _normalization(self: Any, windows: Batch, y_idx: int) -> Batch:
        return self.scale_windows(windows, y_idx)

    def stock_scaling(self, windows: Batch, y_idx: int) -> Batch:
        """Apply the model's own `scaler_type`."""
        return super()._normalization(windows, y_idx)  # type: ignore[misc]

    def _parse_windows(self: Any, batch: Batch, windows: Batch) -> tuple[Any, ...]:
        *target, hist, futr, static = super()._parse_windows(batch, windows)  # type: ignore[misc]
        return (*target, *self.mask_feeds(hist, futr), static)

    def _lookup_embedding(self: Any, emb: nn.Embedding, idx: Tensor) -> Tensor:
        if self.unknown_is_dropped(emb):
            return emb(idx) * (idx != 0).unsqueeze(-1)
        return super()._lookup_embedding(emb, idx)  # type: ignore[misc]


def model_names(nf: NeuralForecast) -> list[str]:
    """The prefix of each model's forecast columns: repeated names get 1, 2, and so on."""
    names = [repr(model) for model in nf.models]
    return [name + str(names[:i].count(name) or "") for i, name in enumerate(names)]


def detach_leftovers(model: nn.Module) -> None:
    """Free the tensors that the last training step left attached to its graph. `deepcopy` and `save` refuse them."""
    for module in model.modules():
        vars(module).update({k: v.detach() for k, v in vars(module).items() if isinstance(v, Tensor) and not v.is_leaf})


def _snapshot_model(model: Any, name: str) -> BaseModel:
    model = model.model if isinstance(model, BaseAuto) else model
    if not isinstance(model, BaseModel):
        raise TypeError(f"{name} is not a neuralforecast BaseModel or Auto model. Pass the model inside it.")
    detach_leftovers(model)
    memo: dict[int, Any] = {id(getattr(model, "_pred_trainer", None)): None}  # the cached Trainer is not copied
    memo |= {id(callback): callback for callback in model.trainer_kwargs.get("callbacks") or []}
    twin = copy.deepcopy(model, memo)
    for cached in ("_pred_trainer", "_pred_trainer_kwargs"):
        vars(twin).pop(cached, None)
    twin.trainer_kwargs |= {**QUIET_TRAINER, "callbacks": []}
    twin.alias, twin.caller_checks_forecasts = name, True
    return twin.eval()


def snapshot(nf: NeuralForecast) -> NeuralForecast:
    """A quiet copy of a fitted `NeuralForecast` that shares only its stored data with the original."""
    if not isinstance(nf, NeuralForecast):
        raise TypeError(f"Expected a fitted NeuralForecast, got {type(nf).__name__}. Wrap models in NeuralForecast.")
    if not nf._fitted:
        raise ValueError("This NeuralForecast is not fitted. Call nf.fit(df) first.")
    twin = copy.copy(nf)
    twin.models = [_snapshot_model(model, name) for model, name in zip(nf.models, model_names(nf), strict=True)]
    return twin


def store_frame(nf: NeuralForecast, df: pd.DataFrame, static_df: pd.DataFrame | None) -> None:
    """Make `df` the stored data of `nf`, unscaled, with the category codes that the models were trained on."""
    scalers = nf.local_scaler_type
    nf.local_scaler_type = None
    try:
        prepared = nf._prepare_fit(df, static_df, nf.id_col, nf.time_col, nf.target_col)
    finally:
        nf.local_scaler_type = scalers
    nf.dataset, nf.uids, nf.last_dates, nf.ds = prepared


def fit_local_scalers(nf: NeuralForecast, test_size: int) -> None:
    """Fit `local_scaler_type` on the rows before the last `test_size`, and scale a copy of the stored data."""
    if nf.local_scaler_type is None:
        return
    static_scalers = nf.static_scalers_
    nf._scalers_fit_transform(TimeSeriesDataset.trim_dataset(nf.dataset, right_trim=test_size))
    nf.static_scalers_ = {}  # store_frame has scaled the static columns
    nf.dataset = TimeSeriesDataset.trim_dataset(nf.dataset)
    nf._scalers_transform(nf.dataset)
    nf.static_scalers_ = static_scalers


def conformal_offsets(nf: NeuralForecast, name: str, uids: pd.Index, level: float) -> np.ndarray | None:
    """What the library's conformal interval adds to a point forecast: [N, H, 2], NaN for a series it has not seen."""
    scores = getattr(nf, "_cs_df", None)
    if scores is None or name not in scores.columns:
        return None
    known = pd.Index(pd.unique(scores[nf.id_col].to_numpy()))
    method = get_prediction_interval_method(nf.prediction_intervals.method)
    zeros = np.zeros((len(known) * nf.h, 1))
    bounds, _ = method(zeros, scores, name, nf.prediction_intervals.n_windows, len(known), nf.h, level=[level])
    offsets = np.concatenate([bounds[:, 1:].reshape(-1, nf.h, 2), np.full((1, nf.h, 2), np.nan)])
    return offsets[known.get_indexer(uids)]


def lookback(model: BaseModel) -> int:
    """Rows of history that one forecast reads."""
    return int(model.inference_input_size if model.RECURRENT else model.input_size)


def predict_windows(model: BaseModel, dataset: TimeSeriesDataset, windows: Tensor) -> Tensor:
    """Run the model's own prediction step on given windows: [N, W, T, C] -> [N, W, H, outputs].

    Each series' windows are laid end to end and stepped over whole, so no two of them share a row.
    """
    n, w = windows.shape[:2]
    size = lookback(model) + model.h
    model.test_size, model.predict_step_size, model.explain = w * size - lookback(model), size, False
    batch = {
        "temporal": windows[:, :, -size:].permute(0, 3, 1, 2).flatten(2).to(model.device),  # [N, C, W * size]
        "temporal_cols": dataset.temporal_cols,
        "static": None if dataset.static is None else dataset.static.to(model.device),
        "static_cols": dataset.static_cols,
        "y_idx": dataset.y_idx,
    }
    with torch.inference_mode():
        out = model.predict_step(batch, 0).float().cpu()
    if model.MULTIVARIATE:
        out = out.movedim(2, 0)
    return out.reshape(n, w, model.h, -1)


@contextmanager
def ray_on_loopback() -> Iterator[None]:
    """Make Ray heed its environment anew.

    It reads its stay-on-loopback variable on import, which neuralforecast has already done, and it keeps the
    first authentication token it sees, which would lock this process out of its next cluster.
    """
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before
        AuthenticationTokenLoader.instance().reset_cache()
