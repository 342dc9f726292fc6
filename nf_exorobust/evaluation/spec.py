"""A recipe for a model, which a trial completes with a data set and a seed."""

import copy
import functools
import hashlib
import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning.callbacks import EarlyStopping

from nf_exorobust._upstream import QUIET_TRAINER, BaseModel, loss_arguments
from nf_exorobust.data import Dataset
from nf_exorobust.data.dataset import fingerprint
from nf_exorobust.data.frames import listed, to_pandas
from nf_exorobust.training.feeds import FeedTraining
from nf_exorobust.training.record import RECORD

DEEPEST = 2  # objects within objects, and functions that functions call
_VERSIONED = ("nf_exorobust", "neuralforecast", "torch", "pytorch_lightning")
_NO_SAY_ON_SCORES = ("cli/", "report/", "data/files/", "study/claims.py", "study/tables.py")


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


def describe(value: Any, depth: int = 0) -> Any:
    """Plain data that changes whenever `value` does, and is the same in every process."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords], depth)
    if isinstance(value, pd.DataFrame) or hasattr(value, "to_pandas"):
        return fingerprint(to_pandas(value).reset_index(allow_duplicates=True))
    if isinstance(value, type) or inspect.isroutine(value):
        sources = map(_own_source, getattr(value, "__mro__", [value]))
        return [value.__qualname__, *sources, describe(_names_read(value), depth + 1) if depth < DEEPEST else None]
    if isinstance(value, Mapping):
        return {str(key): describe(item, depth) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, depth) for item in value]
    if (arguments := loss_arguments(value)) is not None:
        return [describe(type(value)), describe(arguments, depth + 1)]
    if hasattr(value, "__dict__") and depth < DEEPEST and not hasattr(value, "columns"):
        return [describe(type(value)), describe(vars(value), depth + 1)]
    return re.sub(r" at 0x\w+", "", repr(value))


@functools.cache
def package_source(package: Path = Path(__file__).parents[1]) -> str:
    """A hash of this package's code, which can change while its version stays. Printing and reading files aside."""
    digest = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        if not file.relative_to(package).as_posix().startswith(_NO_SAY_ON_SCORES):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _is_users_own(code: Any) -> bool:
    """Other packages are covered by their versions, and ours by its hash."""
    return str(code.__module__).split(".")[0] not in _VERSIONED


def _names_read(function: Any) -> dict[str, Any]:
    """What a user's function takes from around it: its defaults, its closure and the globals that it names."""
    if not inspect.isfunction(function) or not _is_users_own(function):
        return {}
    around = inspect.getclosurevars(function)
    read = {**around.globals, **around.nonlocals, "defaults": [function.__defaults__, function.__kwdefaults__]}
    return {name: value for name, value in read.items() if not inspect.ismodule(value)}


def _own_source(code: Any) -> str | None:
    """The source of a user's class or function."""
    if not _is_users_own(code):
        return None
    try:
        return inspect.getsource(code)
    except OSError, TypeError:  # defined at a prompt
        members = vars(code).values() if isinstance(code, type) else [code]
        compiled = [member.__code__ for member in members if inspect.isfunction(member)]
        return re.sub(r" at 0x\w+", "", repr([(c.co_code, c.co_consts, c.co_names) for c in compiled]))
