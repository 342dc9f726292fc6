"""A mend without which many of neuralforecast's own models cannot train on the newest torch."""

import functools
from typing import Any

from nf_exorobust._upstream.support import private_names_of

with private_names_of("neuralforecast"):
    from neuralforecast.common._base_model import BaseModel


def keep_decay_steps_whole() -> None:
    """For "no decay" the library gives `StepLR` a float, 10e7, and torch 2.16 takes only whole numbers."""
    configure = BaseModel.configure_optimizers

    @functools.wraps(configure)
    def configure_optimizers(model: BaseModel) -> Any:
        model.lr_decay_steps = int(model.lr_decay_steps)
        return configure(model)

    BaseModel.configure_optimizers = configure_optimizers
