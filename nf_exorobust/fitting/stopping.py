"""Choose how long SteadyEx trains, by watching its error on the validation rows."""

import copy
from typing import Any

import numpy as np
from pytorch_lightning import Callback

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.forecasters import NeuralForecaster

CHECKS = (25, 50, 100, 175, 275, 400, 550, 750)  # steps
WINDOWS_SCORED = 400
CLEAR_GAIN = 0.005  # a share of the error
PATIENT_UNTIL = 100  # steps; early checks are cheap, and their errors are erratic
EARLY_HANDICAP = 1.03  # on the errors of those checks: a network that young has learned nothing rare
STEPS_FOR_RARE_EVENTS = 175


class StopAtBest(Callback):
    """Stops once a check brings no clear gain, and leaves the model with the weights of its best check.

    Attributes:
        twin: Around a second copy of the model, which is given the weights to check.
        steps: Those of the best check.
    """

    def __init__(self, validation: Holdout, twin: NeuralForecaster, fewest_steps: int) -> None:
        chosen = np.random.default_rng(0).permutation(validation.origins.size)[:WINDOWS_SCORED]
        self.validation, self.twin = validation, twin
        self.series, self.origins = chosen // validation.n_windows, validation.origins.ravel()[chosen]
        self.checks = [step for step in CHECKS if step >= fewest_steps]
        self.steps, self.error = 0, np.inf
        self.weights: dict[str, Any] = {}

    def on_train_batch_end(self, trainer: Any, model: Any, *_: Any) -> None:
        step = trainer.global_step
        if step not in self.checks and step != trainer.max_steps:
            return
        with model.averaged():
            weights = copy.deepcopy(model.state_dict())
        error = self._error(weights) * (EARLY_HANDICAP if step < PATIENT_UNTIL else 1)
        if step >= PATIENT_UNTIL and not error < (1 - CLEAR_GAIN) * self.error:
            trainer.should_stop = True
        if error < self.error or not self.weights:
            self.steps, self.error, self.weights = step, error, weights

    def on_fit_end(self, trainer: Any, model: Any) -> None:
        model.load_state_dict(self.weights)

    def _error(self, weights: dict[str, Any]) -> float:
        """The mean error in standard deviations: absolute for a median, and the root of its square for a mean."""
        (model,), panel, h = self.twin.models, self.validation.panel, self.validation.h
        model.load_state_dict(weights)
        windows = panel.windows(self.series, self.origins, model.input_size, h).as_they_are()
        (forecast,) = self.twin.predict(windows).values()
        sd = self.validation.moments.sd[self.series, TARGET, None]
        errors = np.abs(forecast.point - panel.truth(self.series, self.origins, h)) / np.where(sd > 0, sd, np.inf)
        errors = errors[np.isfinite(errors)]
        power = 1 if model.compressed_loss else 2
        return float(np.mean(errors**power) ** (1 / power)) if len(errors) else np.inf
