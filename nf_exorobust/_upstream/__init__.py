"""The one door to private names of neuralforecast and Ray. `support.py` says so if one has moved."""

from typing import Any

from neuralforecast.models import patchtst, timexer

from nf_exorobust._upstream.mends import keep_decay_steps_whole, keep_embeddings_picklable
from nf_exorobust._upstream.registry import register_model, saved_tensor_names
from nf_exorobust._upstream.support import private_names_of

with private_names_of("neuralforecast"):
    from neuralforecast.common._base_auto import BaseAuto
    from neuralforecast.common._base_model import BaseModel
    from neuralforecast.common._modules import AttentionLayer, FullAttention, PositionalEmbedding
    from neuralforecast.common._scalers import inv_std_scaler

__all__ = [
    "AttentionLayer",
    "BaseAuto",
    "BaseModel",
    "FullAttention",
    "PositionalEmbedding",
    "inv_std_scaler",
    "patchtst",
    "register_model",
    "saved_tensor_names",
    "timexer",
]

Batch = dict[str, Any]
QUIET_TRAINER = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
with private_names_of("neuralforecast"):
    optuna_config = BaseAuto._ray_config_to_optuna

keep_decay_steps_whole()
keep_embeddings_picklable()


def loss_arguments(loss: Any) -> dict[str, Any] | None:
    """What one of the library's losses was built with."""
    return getattr(loss, "_nf_init_kwargs", None)
