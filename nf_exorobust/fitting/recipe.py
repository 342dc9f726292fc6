"""From the names and options that `fit` was given to models that are ready to train."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from neuralforecast.losses.pytorch import MAE, MSE

from nf_exorobust._upstream import QUIET_TRAINER, BaseModel
from nf_exorobust.data.calendar import SERIES
from nf_exorobust.data.columns import Columns
from nf_exorobust.data.frames import listed
from nf_exorobust.fitting.plan import Seasons
from nf_exorobust.models import MODELS, Chronos, SteadyEx
from nf_exorobust.models.deciles import Deciles
from nf_exorobust.models.steadyex.training import windows_per_member
from nf_exorobust.serving.limits import Limits
from nf_exorobust.training.dropout import STOCK_WITH_DROPOUT, with_exo_dropout

CLASSES = {**MODELS, "Chronos": Chronos, **STOCK_WITH_DROPOUT}
LOSSES = {"quantile": Deciles, "mean": MSE, "mse": MSE, "mae": MAE}
CHRONOS_CONTEXT = 2048
LOOKBACK_HORIZONS, LOOKBACK_SEASONS = 7, 2  # for the models whose lookback is not chosen
STOCK_SETTINGS = {
    "scaler_type": "robust",
    "exo_faults": True,
    "windows_batch_size": 128,
    "inference_windows_batch_size": 1024,
}


def model_classes(models: Any) -> dict[str, Any]:
    """By the name of their forecast column."""
    by_name = {name.lower(): (name, cls) for name, cls in CLASSES.items()}
    classes = {}
    for model in [models] if isinstance(models, type) else listed(models):
        if BaseModel in getattr(model, "__mro__", ()):
            classes[model.__name__] = model if issubclass(model, Chronos) else with_exo_dropout(model)
        elif str(model).lower() in by_name and isinstance(model, str):
            classes.update([by_name[model.lower()]])
        else:
            raise ValueError(f"Unknown model {model!r}. Choose from {', '.join(CLASSES)}, or give a model's class.")
    if not classes:
        raise ValueError('models is empty. Try ["SteadyEx"].')
    return classes


def checked_loss(loss: Any, classes: Sequence[type]) -> Any:
    """One of the library's losses, or None for each model's own."""
    if isinstance(loss, str):
        if loss.lower() not in LOSSES:
            raise ValueError(f"Unknown loss {loss!r}. Choose from {', '.join(LOSSES)}, or give a neuralforecast loss.")
        loss = LOSSES[loss.lower()]()
    if isinstance(loss, MSE) and any(issubclass(cls, Chronos) for cls in classes):
        raise ValueError("Chronos forecasts quantiles, and has no mean. Leave it out, or leave out loss.")
    return loss


@dataclass(frozen=True)
class Recipe:
    """All that the models are built from.

    Attributes:
        columns: The user's columns.
        calendar: The names of the calendar's columns.
        series: The names of the series.
        longest_lookback: What the series' length allows a model that cannot train on padded windows.
        shortest: The fewest rows that any series is trained on.
        lookback: SteadyEx's, and `context` its context.
        muted: The feeds that SteadyEx is not to read.
        fewest_steps: Before which the validation rows may not stop SteadyEx.
        input_size: The user's choice of lookback, if any. So are `max_steps` and `loss`.
    """

    h: int
    columns: Columns
    calendar: list[str]
    series: list[str]
    seasons: Seasons
    longest_lookback: int
    shortest: int
    lookback: int
    context: int
    muted: list[str]
    members: int
    fewest_steps: int
    limits: Limits | None
    input_size: int | None
    max_steps: int | None
    loss: Any
    seed: int

    def build(self, name: str, cls: Any, max_steps: int | None = None) -> BaseModel:
        """An untrained model. `max_steps` is used unless the user has set them."""
        settings = {**QUIET_TRAINER, "h": self.h, "alias": name, "random_seed": self.seed, **self._roles(name, cls)}
        if self.loss is not None or issubclass(cls, SteadyEx | Chronos):
            settings["loss"] = Deciles() if self.loss is None else copy.deepcopy(self.loss)
        if issubclass(cls, Chronos):
            return cls(input_size=self.input_size or CHRONOS_CONTEXT, **settings)
        if steps := self.max_steps or max_steps:
            settings |= {"max_steps": steps, "val_check_steps": steps}
        settings["limit_val_batches"] = 0  # the library is given no validation rows
        own = self._steady_settings(settings) if issubclass(cls, SteadyEx) else self._other_settings(cls)
        if not self.columns.breakable:
            own |= {"exo_dropout": 0.0, "exo_faults": False}
        return cls(**settings | own)

    def _roles(self, name: str, cls: Any) -> dict[str, Any]:
        columns, is_chronos = self.columns, issubclass(cls, Chronos)
        calendar = self.calendar if cls.EXOGENOUS_FUTR and not is_chronos else []
        roles: dict[str, Any] = {
            "futr_exog_list": [*columns.future, *calendar],
            "hist_exog_list": list(columns.past),
            "stat_exog_list": [] if is_chronos else list(columns.static),
            "trusted": [] if is_chronos else [*columns.trusted, *calendar],
        }
        read = {*columns.feeds, *roles["stat_exog_list"]}
        if text := {column: len(labels) for column, labels in columns.categories.items() if column in read}:
            if not cls.EXOGENOUS_CAT:
                raise ValueError(f"{list(text)} hold text, which {name} cannot read. Leave them out, or use SteadyEx.")
            roles |= {"cat_exog_list": list(text), "categorical_cardinalities": text}
        return {role: names for role, names in roles.items() if names}

    def _steady_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        seasons = self.seasons.within(self.lookback)
        own: dict[str, Any] = {
            "input_size": self.lookback,
            "context_size": self.context,
            "season_length": seasons.short,
            "long_season": seasons.long or seasons.short,
            "muted": self.muted,
            "n_members": self.members,
            "windows_batch_size": self.members * windows_per_member(self.h),
            "start_padding_enabled": True,
            "non_negative": None if self.limits is None else self.limits.low is not None and self.limits.low >= 0,
        }
        if len(self.series) > 1:
            own |= {"series": self.series, "stat_exog_list": [*settings.get("stat_exog_list", []), SERIES]}
        return own

    def _other_settings(self, cls: Any) -> dict[str, Any]:
        wanted = max(LOOKBACK_HORIZONS * self.h, LOOKBACK_SEASONS * (self.seasons.short or 1))
        own: dict[str, Any] = {"input_size": self.input_size or min(wanted, self.longest_lookback)}
        own["start_padding_enabled"] = self.shortest < own["input_size"] + self.h
        if cls not in MODELS.values():
            own |= STOCK_SETTINGS
        if cls.MULTIVARIATE:
            own["n_series"] = len(self.series)
        return own
