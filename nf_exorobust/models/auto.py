"""Hyperparameter search, in the manner of neuralforecast's Auto models."""

from dataclasses import replace
from typing import Any, ClassVar

from ray import tune

from nf_exorobust._upstream import BaseAuto, optuna_config, register_model
from nf_exorobust.models.base import ExoModel
from nf_exorobust.models.boundex import BoundEx
from nf_exorobust.models.steadyex import SteadyEx
from nf_exorobust.training import local_ray


class _AutoExo(BaseAuto):
    """Takes the arguments of the library's Auto models. With the Ray back end, it searches inside `local_ray`."""

    MODEL: ClassVar[type[ExoModel]]
    default_config: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        register_model(cls.__name__, cls.MODEL)

    def __init__(
        self, h: int, loss: Any = None, valid_loss: Any = None, config: Any = None, backend: str = "ray", **kwargs: Any
    ) -> None:
        loss = self.MODEL.DEFAULT_LOSS() if loss is None else loss
        config = self.get_default_config(h, backend) if config is None else config
        super().__init__(self.MODEL, h, loss, valid_loss, config, backend=backend, **kwargs)

    @classmethod
    def get_default_config(cls, h: int, backend: str = "ray", n_series: int | None = None) -> Any:
        """The default search space. Add `futr_exog_list` and the like to it."""
        config = {**cls.default_config, "input_size": tune.choice([h * times for times in (3, 7, 14)])}
        return optuna_config(config) if backend == "optuna" else config

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        if self.backend != "ray":
            return super().fit(*args, **kwargs)
        options = self.ray_options
        with local_ray() as scratch:
            run = tune.RunConfig(storage_path=str(scratch), callbacks=self.callbacks, verbose=int(self.verbose))
            self.ray_options: Any = replace(options, run_config=options.run_config or run)
            try:
                return super().fit(*args, **kwargs)
            finally:
                self.ray_options = options


class AutoBoundEx(_AutoExo):
    """Searches the settings of `BoundEx`."""

    MODEL = BoundEx
    default_config = {
        "hidden_size": tune.choice([32, 64, 128]),
        "patch_len": tune.choice([16, 24]),
        "stride": tune.choice([8, 24]),
        "exo_dropout": tune.choice([0.1, 0.2, 0.3]),
        "learning_rate": tune.loguniform(3e-4, 5e-3),
        "max_steps": tune.choice([1000, 2000]),
        "random_seed": tune.randint(1, 20),
    }


class AutoSteadyEx(_AutoExo):
    """Searches the settings of `SteadyEx`."""

    MODEL = SteadyEx
    default_config = {
        "hidden_size": tune.choice([32, 64, 128]),
        "weight_decay": tune.loguniform(0.01, 0.5),
        "variation": tune.uniform(0.0, 1.0),
        "learning_rate": tune.loguniform(1e-3, 8e-3),
        "max_steps": tune.choice([100, 250, 500, 1000]),
        "random_seed": tune.randint(1, 20),
    }
