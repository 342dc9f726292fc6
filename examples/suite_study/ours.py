"""`nf_exorobust.fit` on a task."""

from typing import Any

import numpy as np
from rivals import Frames, Predict
from tasks import LEVELS, Task

import nf_exorobust

CHOICES = ("input_size", "steps", "muted", "blend")


def fitted(task: Task, max_steps: int | None = None, **options: Any) -> nf_exorobust.FeedGuard:
    """One call of `fit`."""
    about = task.about
    return nf_exorobust.fit(
        task.train,
        task.h,
        futr_exog_list=task.known,
        hist_exog_list=about["past"],
        trusted=about["calendar"],
        freq=about["freq"],
        max_steps=max_steps,
        **options,
    )


def guarded(task: Task, max_steps: int | None = None, column: str = "SteadyEx", **options: Any) -> Predict:
    """One call of `fit`, and one call of `predict` for each origin."""
    guard = fitted(task, max_steps, **options)
    print(task.name, {choice: guard.metadata["fit"][choice] for choice in CHOICES}, flush=True)
    columns = [*(f"{column}-lo-{n}" for n in reversed(LEVELS)), column, *(f"{column}-hi-{n}" for n in LEVELS)]

    def predict(frames: Frames) -> np.ndarray:
        return np.array([guard.predict(past, future, level=LEVELS)[0][columns] for past, future in frames])

    return predict
