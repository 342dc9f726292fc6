"""Inside a fitted `NeuralForecast`: its stored rows, its scalers and its models' prediction step."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from torch import Tensor

from nf_exorobust._upstream import QUIET_TRAINER, BaseAuto, BaseModel
from nf_exorobust._upstream.seams import detach_leftovers, speed_up_scaler
from nf_exorobust._upstream.support import check_signatures, private_names_of

with private_names_of("neuralforecast"):
    from neuralforecast.core import _type2scaler
    from neuralforecast.tsdataset import TimeSeriesDataset
    from neuralforecast.utils import get_prediction_interval_method

check_signatures(
    "neuralforecast", BaseModel, {"_set_quantiles": "self quantiles", "predict_step": "self batch batch_idx"}
)
check_signatures("neuralforecast", NeuralForecast, {"_build_categorical_vocab": "self df static_df"})

MIXED_PRECISIONS = ("16", "16-mixed", "bf16", "bf16-mixed")


class StoredRows(NamedTuple):
    """The rows of the last fit."""

    ids: pd.Index
    sizes: np.ndarray  # of each series
    dated: np.ndarray  # how many of those have a time; rows from `val_df` have none
    times: Any


class Inputs(NamedTuple):
    """Series or windows, as the library's models read them."""

    temporal: Tensor  # [B, C, T]: the target first, and `available_mask` last
    temporal_cols: pd.Index
    static: Tensor | None  # [B, S]
    static_cols: pd.Index | None


def stored_rows(nf: NeuralForecast) -> StoredRows | None:
    """None if `nf` is not fitted, was saved without its data, or was fitted on files."""
    if not nf._fitted or not hasattr(getattr(nf, "dataset", None), "indptr"):
        return None
    sizes = np.diff(nf.dataset.indptr)
    undated = (sizes.sum() - len(nf.ds)) // len(sizes)
    return StoredRows(pd.Index(np.asarray(nf.uids)), sizes, sizes - undated, nf.ds)


def around_every_fit(before: Callable[[NeuralForecast], None], after: Callable[[NeuralForecast], None]) -> None:
    """Have `NeuralForecast` call these whenever it trains, in `fit` or in `cross_validation`. It has no such hook."""

    def wrapped(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def train(nf: NeuralForecast, *args: Any, **kwargs: Any) -> Any:
            if kwargs.get("use_fitted"):
                return method(nf, *args, **kwargs)
            before(nf)
            result = method(nf, *args, **kwargs)
            after(nf)
            return result

        return train

    NeuralForecast.fit = wrapped(NeuralForecast.fit)
    with private_names_of("neuralforecast"):
        NeuralForecast._no_refit_cross_validation = wrapped(NeuralForecast._no_refit_cross_validation)


def inner_model(model: Any) -> Any:
    """The model that an Auto model chose, or else `model` itself."""
    return getattr(model, "model", model) if isinstance(model, BaseAuto) else model


def model_names(nf: NeuralForecast) -> list[str]:
    """The prefix of each model's forecast columns: repeated names get 1, 2, and so on."""
    names = [repr(model) for model in nf.models]
    return [name + str(names[:i].count(name) or "") for i, name in enumerate(names)]


def _snapshot_model(model: Any, name: str) -> BaseModel:
    model = inner_model(model)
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
    speed_up_scaler(twin)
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


@contextmanager
def with_coded_categories(nf: NeuralForecast, sizes: Mapping[str, int]) -> Iterator[None]:
    """Inside this block `fit` takes these columns as codes from 1 to their size, with 0 for an unknown label."""

    def keep_codes(*_: Any, **__: Any) -> None:
        nf.categorical_vocab_ = {name: {code: code for code in range(1, size + 1)} for name, size in sizes.items()}

    nf._build_categorical_vocab = keep_codes
    try:
        yield
    finally:
        del nf._build_categorical_vocab


def as_fitted_together(nf: NeuralForecast, models: list[Any], labels: Mapping[str, Sequence[Any]]) -> NeuralForecast:
    """A copy of `nf` with other `models`, all fitted on its rows, and with these `labels` for its categories' codes."""
    twin = copy.copy(nf)
    twin.models, twin.models_init = models, models
    twin.categorical_vocab_ = {name: {label: code for code, label in enumerate(own, 1)} for name, own in labels.items()}
    return twin


def local_scaler(kind: str) -> Any:
    """A new scaler for a `local_scaler_type`. Its `stats_` are two numbers for each series."""
    return _type2scaler[kind]()


def conformal_offsets(nf: NeuralForecast, name: str, labels: pd.Index, level: float) -> np.ndarray | None:
    """What the library's conformal interval adds to a point forecast: [N, H, 2], NaN for a series it has not seen."""
    scores = getattr(nf, "_cs_df", None)
    if scores is None or name not in scores.columns:
        return None
    known = pd.Index(pd.unique(scores[nf.id_col].to_numpy())).astype(str)
    method = get_prediction_interval_method(nf.prediction_intervals.method)
    zeros = np.zeros((len(known) * nf.h, 1))
    bounds, _ = method(zeros, scores, name, nf.prediction_intervals.n_windows, len(known), nf.h, level=[level])
    offsets = np.concatenate([bounds[:, 1:].reshape(-1, nf.h, 2), np.full((1, nf.h, 2), np.nan)])
    return offsets[known.get_indexer(labels)]


def lookback(model: BaseModel) -> int:
    """Rows of history that one forecast reads."""
    return int(model.inference_input_size if model.RECURRENT else model.input_size)


def set_quantiles(model: BaseModel, quantiles: list[float] | None) -> None:
    """Make a distribution give `quantiles`, or with None put any loss in the state that a plain `predict` does."""
    model._set_quantiles(quantiles)
    if quantiles is None:
        return
    # The next `predict` must not reset them.
    if hasattr(model.loss, "_store_init_quantiles"):  # from 3.4
        model.loss._store_init_quantiles()
    else:
        model.loss.has_predicted = False


def seed_as_predict_does(model: BaseModel) -> None:
    """Put torch's generator where `predict` has it at its first batch, so that samples are the same."""
    torch.default_generator.manual_seed(model.random_seed)
    if model.device.type == "cuda":
        torch.cuda.manual_seed(model.random_seed)
    torch.empty((), dtype=torch.int64).random_()  # the draw that its DataLoader makes


def predict_step(model: BaseModel, inputs: Inputs) -> Tensor:
    """The model's own prediction step, with no Trainer: [N, C, W * (L + H)] -> [N, W, H, outputs].

    Each series' W windows lie end to end and are stepped over whole, so no two of them share a row.
    """
    series, _, rows = inputs.temporal.shape
    size = lookback(model) + model.h
    vars(model).update(test_size=rows - lookback(model), predict_step_size=size, explain=False)
    batch = {**inputs._asdict(), "y_idx": 0}
    # The Trainer's precision, so that these forecasts are those of `predict` and `cross_validation`.
    precision = str(model.trainer_kwargs.get("precision"))
    dtype = torch.float64 if precision.startswith("64") else torch.float32
    on_cpu = model.device.type == "cpu"
    half = torch.bfloat16 if precision.startswith("bf16") or on_cpu else torch.float16
    if dtype == torch.float64:
        model.double()
    batch["temporal"] = inputs.temporal.to(model.device, dtype)
    batch["static"] = None if inputs.static is None else inputs.static.to(model.device, dtype)
    with torch.inference_mode(), torch.autocast(model.device.type, half, enabled=precision in MIXED_PRECISIONS):
        out = model.predict_step(batch, 0).float().cpu()
    if model.MULTIVARIATE:
        out = out.movedim(2, 0)
    return out.reshape(series, rows // size, model.h, -1)


def as_dataset(inputs: Inputs) -> TimeSeriesDataset:
    """Whole series, as the library's models take them to train or predict."""
    series, _, rows = inputs.temporal.shape
    return TimeSeriesDataset(
        temporal=inputs.temporal.mT.flatten(0, 1),
        temporal_cols=inputs.temporal_cols,
        indptr=rows * np.arange(series + 1),
        y_idx=0,
        static=inputs.static,
        static_cols=inputs.static_cols,
    )


def cross_validate(nf: NeuralForecast, inputs: Inputs, n_windows: int, step_size: int) -> pd.DataFrame:
    """`cross_validation` of the fitted models on whole series, which are already scaled and encoded."""
    series, _, rows = inputs.temporal.shape
    twin = copy.copy(nf)
    twin.scalers_, twin.prediction_intervals = {}, None
    twin.uids, twin.ds = pd.Series(range(series)), np.tile(np.arange(rows), series)
    twin.last_dates = pd.Index(np.full(series, rows - 1))
    twin.dataset = as_dataset(inputs)
    return twin.cross_validation(n_windows=n_windows, step_size=step_size, use_fitted=True)
