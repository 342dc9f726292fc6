"""Keep, on each model, the rows that all its fits were trained on. neuralforecast remembers only the last fit."""

from typing import Any

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast

from nf_exorobust._upstream import BaseModel
from nf_exorobust._upstream.fitted import around_every_fit, inner_model, stored_rows
from nf_exorobust.data.clock import instants
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.data.windows import as_text

RECORD = "trained_rows"  # the attribute, and for our own models the saved argument, that holds `TrainedRows.spans`


def trained_rows(nf: NeuralForecast, held_out: int | None = None) -> TrainedRows | None:
    """The rows that moved the weights of any of the models. None if that is not known for all of them.

    Args:
        nf: Fitted models.
        held_out: Validation and test rows of the fit, for a loaded stock model, which has no record.
    """
    total = TrainedRows()
    for model in map(inner_model, nf.models):
        if not getattr(model, "LEARNS", True):
            continue
        rows = _recorded(model) or _last_fit(nf, _held_out(model) if held_out is None else held_out)
        if rows is None:
            return None
        total = total.together_with(rows)
    return total


def _recorded(model: Any) -> TrainedRows | None:
    spans = getattr(model, RECORD, None)
    return None if spans is None else TrainedRows(spans)


def _held_out(model: Any) -> int:
    return int(model.held_out.sum()) if hasattr(model, "held_out") else model.val_size + model.test_size


def _last_fit(nf: NeuralForecast, held_out: int) -> TrainedRows | None:
    """The stored rows of `nf`, less the last `held_out` of each series."""
    stored = stored_rows(nf)
    if stored is None:
        return None
    trained = np.minimum(stored.sizes - held_out, stored.dated)
    starts = (np.cumsum(stored.dated) - stored.dated)[trained > 0]
    first = instants(pd.Index(stored.times[starts]))
    last = instants(pd.Index(stored.times[starts + trained[trained > 0] - 1]))
    names = as_text(stored.ids)[trained > 0]
    return TrainedRows(dict(zip(names, np.column_stack([first, last]).tolist(), strict=True)))


def _add_last_fit(nf: NeuralForecast, model: Any) -> None:
    last_fit = _last_fit(nf, _held_out(model))
    if last_fit is None:
        return
    record(model, last_fit)


def record(model: Any, rows: TrainedRows) -> None:
    """Note on `model` that it was trained on these rows too."""
    spans = rows.together_with(_recorded(model) or TrainedRows()).spans
    setattr(model, RECORD, spans)
    if RECORD in model.hparams:
        model.hparams[RECORD] = spans


def _trainable(nf: NeuralForecast) -> list[BaseModel]:
    """The models that have weights. An Auto model has none before its search."""
    return [model for model in map(inner_model, nf.models) if isinstance(model, BaseModel)]


def _before_fit(nf: NeuralForecast) -> None:
    """A model that was loaded, or fitted before this package was imported, has a last fit but no record."""
    for model in _trainable(nf):
        if _recorded(model) is None:
            _add_last_fit(nf, model)


def _after_fit(nf: NeuralForecast) -> None:
    for model in _trainable(nf):
        _add_last_fit(nf, model)


around_every_fit(_before_fit, _after_fit)
