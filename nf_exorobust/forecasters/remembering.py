"""Ask a forecaster only once about each window.

A guard forecasts the last horizons again at every origin. Over many origins and faults, most of those are the same.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.data.windows import Windows
from nf_exorobust.forecasters.protocol import Forecast, Forecaster

MOST_VALUES = 25_000_000  # that are kept; then all are forgotten


class Remembering:
    """Around a forecaster, for windows of one roster, in one thread."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.forecaster, self.needs = forecaster, forecaster.needs
        parts = forecaster.members
        self.members: Sequence[Forecaster] = [self] if len(parts) == 1 else [Remembering(part) for part in parts]
        self._outputs: list[tuple[str, str]] = []  # each one's model and ending
        self._answers: dict[bytes, np.ndarray] = {}  # [output, H] for each window

    def trained(self, held_out: int | None = None) -> TrainedRows | None:
        return self.forecaster.trained(held_out)

    def fitted_times(self) -> pd.Index | None:
        return self.forecaster.fitted_times()

    def scaling(self, columns: Columns, series: Sequence[np.ndarray]) -> np.ndarray | None:
        return self.forecaster.scaling(columns, series)

    def predict(self, windows: Windows) -> dict[str, Forecast]:
        if self.needs.joint:  # a window's forecast then depends on the others
            return self.forecaster.predict(windows)
        if len(self._answers) * len(self._outputs) * self.needs.h > MOST_VALUES:
            self._answers.clear()
        keys = _keys(windows.last(self.needs.input_size))
        if new := {key: place for place, key in enumerate(keys) if key not in self._answers}:
            forecasts = self.forecaster.predict(windows.take(np.array(list(new.values()))))
            self._outputs = [(name, suffix) for name, forecast in forecasts.items() for suffix in forecast.outputs]
            stacked = np.stack([forecasts[name].outputs[suffix] for name, suffix in self._outputs], axis=1)
            self._answers.update(zip(new, stacked, strict=True))

        by_model: dict[str, dict[str, np.ndarray]] = {}
        by_output = np.stack([self._answers[key] for key in keys], axis=1)
        for (name, suffix), values in zip(self._outputs, by_output, strict=True):
            by_model.setdefault(name, {})[suffix] = values
        return {name: Forecast.of(outputs) for name, outputs in by_model.items()}


def _keys(windows: Windows) -> list[bytes]:
    parts = (windows.series, windows.origin, windows.values, windows.available, windows.present)
    return [hashlib.sha256(b"".join(part[place].tobytes() for part in parts)).digest() for place in range(len(windows))]
