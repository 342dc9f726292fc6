"""Go on training a fitted model for a short while."""

from typing import Any

from nf_exorobust._upstream.fitted import Inputs, as_dataset
from nf_exorobust.training.quiet import quiet, seeds_untouched

SHARE_OF_THE_STEPS, SHARE_OF_THE_RATE = 0.08, 0.25  # of the model's own training
MOST_STEPS = 200


def fine_tune(model: Any, series: Inputs) -> None:
    """Train `model` in place on whole series, which are already scaled and encoded. Its settings stay as they were."""
    steps = min(max(1, round(SHARE_OF_THE_STEPS * model.max_steps)), MOST_STEPS)
    brief = {
        "max_steps": steps,
        "learning_rate": SHARE_OF_THE_RATE * model.learning_rate,
        "early_stop_patience_steps": -1,
        "trainer_kwargs": model.trainer_kwargs | {"max_steps": steps, "limit_val_batches": 0},
    }
    own = {name: getattr(model, name) for name in brief}
    vars(model).update(brief)
    with quiet(), seeds_untouched():
        model.train().fit(as_dataset(series))
    vars(model).update(own)
