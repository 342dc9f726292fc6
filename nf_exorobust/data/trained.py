"""Which rows a model was trained on. Scores and intervals from those rows would flatter it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nf_exorobust.data.grid import instants
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.readings import FIRST_POSSIBLE, LAST_POSSIBLE


@dataclass(frozen=True)
class TrainedRows:
    """The stretch of each series that moved a model's weights. Times are as `instants` gives them.

    Attributes:
        spans: The first and the last time, by the series' name as text.
        until: The last time of any series that `spans` does not name, if those were trained on too.
    """

    spans: Mapping[str, Sequence[int]] = field(default_factory=dict)
    until: int | None = None

    def together_with(self, other: "TrainedRows") -> "TrainedRows":
        """The rows of two fits, or of two models."""
        spans = {name: list(span) for name, span in self.spans.items()}
        for name, (first, last) in other.spans.items():
            own_first, own_last = spans.get(name, (first, last))
            spans[name] = [min(first, own_first), max(last, own_last)]
        limits = [until for until in (self.until, other.until) if until is not None]
        return TrainedRows(spans, max(limits, default=None))

    def flags(self, panel: Panel) -> np.ndarray:
        """Which rows of `panel` were trained on, [R]."""
        unnamed = (LAST_POSSIBLE, FIRST_POSSIBLE) if self.until is None else (FIRST_POSSIBLE, self.until)
        first, last = np.array([self.spans.get(name, unnamed) for name in panel.roster.labels]).T
        series = panel.series
        times = instants(panel.roster.times(series, panel.positions))
        return (times >= first[series]) & (times <= last[series])
