"""Mends without which many of neuralforecast's own models cannot train on the newest torch, or be pickled."""

import functools
from typing import Any

from nf_exorobust._upstream.support import private_names_of

with private_names_of("neuralforecast"):
    from neuralforecast.common import _modules
    from neuralforecast.common._base_model import BaseModel
    from neuralforecast.models import softssharp


def keep_decay_steps_whole() -> None:
    """For "no decay" the library gives `StepLR` a float, 10e7, and torch 2.16 takes only whole numbers."""
    configure = BaseModel.configure_optimizers

    @functools.wraps(configure)
    def configure_optimizers(model: BaseModel) -> Any:
        model.lr_decay_steps = int(model.lr_decay_steps)
        return configure(model)

    BaseModel.configure_optimizers = configure_optimizers


def _drop_buffer(name: str, state: dict[str, Any], prefix: str, *_: Any) -> None:
    state.pop(prefix + name, None)


def keep_embeddings_picklable() -> None:
    """From 3.4, positional embeddings hold a local function, which drops their table from older saved weights."""
    for module in (_modules, softssharp):
        if hasattr(module, "_drop_legacy_buffer"):
            module._drop_legacy_buffer = lambda name: functools.partial(_drop_buffer, name)
