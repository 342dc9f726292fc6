"""A recipe for a model, which a trial completes with a data set and a seed."""

import copy
from collections.abc import Mapping
from typing import Any

from pytorch_lightning.callbacks import EarlyStopping

from nf_exorobust._upstream import QUIET_TRAINER, BaseModel
from nf_exorobust.data import Dataset
from nf_exorobust.data.frames import listed
from nf_exorobust.training.feeds import FeedTraining
from nf_exorobust.training.record import RECORD


class ModelSpec:
    """A model class and its arguments. What is not given comes from each data set: `h`, `input_size`, the feeds.

    Args:
        cls: A `BaseModel` subclass.
        name: Shown in results. By default `alias`, else the class name.
        covariates: False gives the model none of the data set's covariates.
        epochs: Set `max_steps` to this many passes over the training windows, and validate after each.
        budget: A label for the training budget, copied to the results.
        by_dataset: Further arguments for the data sets that it names.
        **kwargs: Arguments of `cls`.
    """

    def __init__(
        self,
        cls: type,
        name: str | None = None,
        *,
        covariates: bool = True,
        epochs: int | None = None,
        budget: str | None = None,
        by_dataset: Mapping[str, Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not (isinstance(cls, type) and issubclass(cls, BaseModel)):
            raise TypeError(f"Expected a neuralforecast model (not an Auto model) or a ModelSpec, got {cls!r}.")
        self.cls: Any = cls
        self.name = name or kwargs.get("alias") or cls.__name__
        self.covariates, self.epochs, self.budget = covariates, epochs, budget
        self.by_dataset, self.kwargs = dict(by_dataset or {}), kwargs

    @classmethod
    def of(cls, model: Any) -> ModelSpec:
        """The recipe behind a model instance or class. An instance's weights are not used."""
        if isinstance(model, ModelSpec):
            return copy.copy(model)
        if not isinstance(model, BaseModel):
            return cls(model)
        kwargs = {name: value for name, value in model.hparams.items() if name != RECORD}
        if kwargs.get("callbacks") and model.early_stop_patience_steps > 0:  # the library appended its own
            kwargs["callbacks"] = [callback for callback in kwargs["callbacks"] if type(callback) is not EarlyStopping]
        spec = cls(type(model), repr(model), covariates=False)
        spec.kwargs = kwargs
        return spec

    def arguments(self, data: Dataset, seed: int) -> dict[str, Any]:
        """Everything that `cls` is called with."""
        filled: dict[str, Any] = {"h": data.h, "input_size": data.input_size}
        if self.covariates:
            static = [] if data.static_df is None else list(data.static_df.columns.drop("unique_id"))
            roles = {"futr": data.futr_exog_list, "hist": data.hist_exog_list, "stat": static}
            filled |= {
                f"{k}_exog_list": v for k, v in roles.items() if v and getattr(self.cls, f"EXOGENOUS_{k.upper()}")
            }
        given = {**filled, **self.kwargs}
        read = [*listed(given.get("futr_exog_list")), *listed(given.get("hist_exog_list"))]
        trusted = [name for name in data.trusted if name in read]
        if self.cls.MULTIVARIATE:
            filled["n_series"] = data.df["unique_id"].nunique()
        filled |= {**self.kwargs, **self.by_dataset.get(data.name, {}), **QUIET_TRAINER, "random_seed": seed}
        if trusted and issubclass(self.cls, FeedTraining):
            filled["trusted"] = [*listed(filled.get("trusted")), *trusted]
        if self.epochs is not None:
            rows = data.df.groupby("unique_id", observed=True).size() - data.val_size - data.test_size
            windows = int((rows - filled["input_size"] - filled["h"] + 1).clip(lower=0).sum())
            steps = max(1, windows // filled.setdefault("windows_batch_size", 64))
            filled |= {"max_steps": self.epochs * steps, "val_check_steps": steps}
        return {**filled, "alias": None}

    def build(self, data: Dataset, seed: int) -> BaseModel:
        """A fresh model."""
        return self.cls(**copy.deepcopy(self.arguments(data, seed)))
