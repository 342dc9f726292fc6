"""Exogenous dropout for any neuralforecast model."""

from functools import cache
from typing import Any

from neuralforecast import models as stock

from nf_exorobust._upstream import BaseModel
from nf_exorobust.training.feeds import FeedTraining


def _takes_feeds(cls: Any) -> bool:
    is_model = isinstance(cls, type) and issubclass(cls, BaseModel)
    return is_model and (cls.EXOGENOUS_FUTR or cls.EXOGENOUS_HIST)


class ExoDropoutMixin(FeedTraining):
    """Exogenous dropout (section 3.5), fault training and raw-unit safety for a neuralforecast model.

    List it first: `class RobustNHITS(ExoDropoutMixin, NHITS): ...`. The model keeps all its own arguments.

    Args:
        exo_dropout: Chance that a training window loses a feed, or a dict of chances by feed. By default the
            paper's 0.3, or 0 with `exo_faults`.
        exo_faults: Also train on noise, delays, stale and frozen stretches and partial outages. True damages
            40% of the windows; a number sets the share.
        trusted: Your own plans and calendars. They are never dropped or damaged, here or in an audit, and a guard
            never judges them.
        exo_exempt: Another name for `trusted`.
        exo_split_masks: Draw separately for a feed's history and its horizon.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if issubclass(cls, BaseModel):
            ahead = cls.__mro__[1 : cls.__mro__.index(ExoDropoutMixin)]
            if late := [b.__name__ for b in ahead if issubclass(b, BaseModel) and not issubclass(b, FeedTraining)]:
                raise TypeError(f"ExoDropoutMixin must come first: class {cls.__name__}(ExoDropoutMixin, {late[0]}).")
            if not _takes_feeds(cls):
                raise TypeError(
                    f"{cls.__name__} is built on a model that takes no future or historical covariates, "
                    "so there is nothing to drop. Use one that does, such as NHITS."
                )
        elif hasattr(cls, "fit"):
            raise TypeError(f"{cls.__name__} wraps another model. Apply ExoDropoutMixin to the model inside it.")
        super().__init_subclass__(**kwargs)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.feeds and (self.exo_dropout or self.exo_faults):
            raise ValueError(
                f"{type(self).__name__} has no covariates to drop. Set futr_exog_list or hist_exog_list, "
                "or pass exo_dropout=0."
            )


@cache
def with_exo_dropout(cls: type) -> type:
    """Return `cls` with `ExoDropoutMixin`, named `ExoDropout<cls>`. The result can be saved, loaded and pickled.

    To load one made from your own class, call this function on that class before `NeuralForecast.load`.
    """
    if not _takes_feeds(cls):
        raise TypeError(
            f"Expected a model class that takes future or historical covariates, such as NHITS, got {cls!r}."
        )
    if issubclass(cls, FeedTraining):
        return cls
    name = f"ExoDropout{cls.__name__}"
    # Only stock classes can be found here by name in another process. Ray sends the others by value.
    if getattr(stock, cls.__name__, None) is not cls:
        if hasattr(stock, cls.__name__):
            raise TypeError(f"{cls.__name__!r} is the name of a stock model, so it would load as one. Rename it.")
        return type(name, (ExoDropoutMixin, cls), {"__module__": cls.__module__, "__reduce_ex__": _reduce})
    globals()[name] = type(name, (ExoDropoutMixin, cls), {"__module__": __name__, "__doc__": cls.__doc__})
    return globals()[name]


def _reduce(model: Any, protocol: int) -> Any:
    base = type(model).__bases__[-1]
    if type(model).__bases__ != (ExoDropoutMixin, base):  # a named subclass pickles the usual way
        return object.__reduce_ex__(model, protocol)
    return _blank, (base,), model.__getstate__()


def _blank(base: type) -> Any:
    return object.__new__(with_exo_dropout(base))


STOCK_WITH_DROPOUT = {name: with_exo_dropout(cls) for name, cls in vars(stock).items() if _takes_feeds(cls)}
