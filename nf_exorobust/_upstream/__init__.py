"""The one door to private names of neuralforecast and Ray. `tests/test_upstream.py` pins each of them."""

from typing import Any

from neuralforecast.common._base_auto import BaseAuto
from neuralforecast.common._base_model import BaseModel
from neuralforecast.common._modules import AttentionLayer, FullAttention, PositionalEmbedding
from neuralforecast.common._scalers import inv_std_scaler
from neuralforecast.core import MODEL_FILENAME_DICT
from neuralforecast.models import patchtst, timexer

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
