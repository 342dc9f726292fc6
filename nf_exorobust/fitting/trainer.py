"""The two trainings of `fit`: one without the validation rows, and one that brings the models up to the newest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from neuralforecast import NeuralForecast
from pytorch_lightning import Callback

from nf_exorobust._upstream import BaseModel
from nf_exorobust._upstream.fitted import as_fitted_together, with_coded_categories
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.panel import Panel
from nf_exorobust.fitting.frame import training_frames
from nf_exorobust.fitting.recipe import Recipe
from nf_exorobust.fitting.stopping import StopAtBest
from nf_exorobust.forecasters import NeuralForecaster
from nf_exorobust.models import Chronos, SteadyEx

FROM_SCRATCH_UP_TO = 275  # steps. A longer training is only continued, for this share of its steps:
CONTINUED_SHARE = 0.3


class _EachStep(Callback):
    def __init__(self, report: Callable[[], None]) -> None:
        self.report = report

    def on_train_batch_end(self, *_: Any) -> None:
        self.report()


@dataclass(frozen=True)
class Trained:
    """A model, alone in its `NeuralForecast`, and the steps that its weights have had."""

    nf: NeuralForecast
    steps: int

    @property
    def model(self) -> BaseModel:
        """The model itself."""
        return self.nf.models[0]


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains a recipe's models on a panel, and calls `step_done` after every step."""

    recipe: Recipe
    panel: Panel
    validation: Holdout
    step_done: Callable[[], None]

    def without_validation_rows(self, model: BaseModel) -> Trained:
        """A SteadyEx stops where those rows say, unless the user has set its steps."""
        nf, rows = self._alone(model), self.validation.before
        if not isinstance(model, SteadyEx) or self.recipe.max_steps:
            self._train(nf, rows)
            return Trained(nf, 0 if isinstance(model, Chronos) else model.max_steps)
        twin = self._alone(model)  # it forecasts, so that the model in training is left alone
        stopper = StopAtBest(
            self.validation, NeuralForecaster(twin, (twin.models[0].eval(),)), self.recipe.fewest_steps
        )
        self._train(nf, rows, [stopper])
        return Trained(nf, stopper.steps)

    def with_all_rows(self, earlier: Trained) -> Trained:
        """Train again from the start, or go on for a while where that is much quicker and loses nothing."""
        model = earlier.model
        if not self._can_continue(earlier):
            nf, steps = self._alone(self.recipe.build(repr(model), type(model), earlier.steps)), earlier.steps
        else:
            nf = self._alone(model)
            more = round(CONTINUED_SHARE * earlier.steps)
            nf.models[0].trainer_kwargs["max_steps"] = more
            steps = earlier.steps + more
        self._train(nf, self.panel)
        if steps:  # an update goes by this
            nf.models[0].max_steps = nf.models[0].hparams["max_steps"] = steps
        return Trained(nf, steps)

    def _can_continue(self, earlier: Trained) -> bool:
        """Only SteadyEx has no schedule to restart. It keeps its statistics, so it must have met every series."""
        is_ours_to_stop = isinstance(earlier.model, SteadyEx) and not self.recipe.max_steps
        has_met_all = self.validation.n_series == len(self.panel.sizes)
        return is_ours_to_stop and has_met_all and earlier.steps > FROM_SCRATCH_UP_TO

    def together(self, trained: Sequence[Trained]) -> NeuralForecast:
        """One fitted `NeuralForecast`, which reads the user's labels."""
        return as_fitted_together(trained[0].nf, [one.model for one in trained], self.recipe.columns.categories)

    def _alone(self, model: BaseModel) -> NeuralForecast:
        """Around a copy of the model."""
        return NeuralForecast([model], self.validation.panel.roster.grid.freq)

    def _train(self, nf: NeuralForecast, panel: Panel, callbacks: Sequence[Callback] = ()) -> None:
        columns, options = self.recipe.columns, nf.models[0].trainer_kwargs
        names = {"id_col": columns.id, "time_col": columns.time, "target_col": columns.target}
        options["callbacks"] = [_EachStep(self.step_done), *callbacks]
        with with_coded_categories(nf, {name: len(labels) for name, labels in columns.categories.items()}):
            nf.fit(*training_frames(panel, self.recipe.calendar, self.recipe.series), **names)
        options["callbacks"] = []
