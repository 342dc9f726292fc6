"""Which rows a model was trained on. Scores and intervals from those rows would flatter it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nf_exorobust.data.clock import instants
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.readings import FIRST_POSSIBLE, LAST_POSSIBLE
from nf_exorobust.data.windows import Roster


@dataclass(frozen=True)
class TrainedRows:
    """The stretch of each series that moved a model's weights. Times are as `instants` gives them.

    Attributes:
        spans: The first and the last time, by the series' name as text.
        until: The last time of any series that `spans` does not name, if those were trained on too.
        until_is_naive: Whether that had no zone, and so is on the clock of the frame's own times.
    """

    spans: Mapping[str, Sequence[int]] = field(default_factory=dict)
    until: int | None = None
    until_is_naive: bool = False

    @classmethod
    def all_of(cls, panel: Panel) -> TrainedRows:
        """Every row of `panel`."""
        first = instants(panel.roster.times(np.arange(len(panel.sizes)), panel.first))
        spans = np.column_stack([first, panel.last_instants]).tolist()
        return cls(dict(zip(panel.roster.labels, spans, strict=True)))

    def together_with(self, other: TrainedRows) -> TrainedRows:
        """With the spans of another fit, or of another model."""
        spans = {name: list(span) for name, span in self.spans.items()}
        for name, (first, last) in other.spans.items():
            own_first, own_last = spans.get(name, (first, last))
            spans[name] = [min(first, own_first), max(last, own_last)]
        return replace(self, spans=spans)

    def flags(self, panel: Panel) -> np.ndarray:
        """Which rows of `panel` were trained on, [R]."""
        return self.covers(panel.roster, panel.series, panel.positions)

    def covers(self, roster: Roster, series: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Which of these rows were trained on."""
        times = roster.times(series, positions)
        if self.until_is_naive and getattr(times, "tz", None) is not None:
            times = times.tz_localize(None)
        unnamed = (LAST_POSSIBLE, FIRST_POSSIBLE) if self.until is None else (FIRST_POSSIBLE, self.until)
        by_number = {_unpadded(name): span for name, span in self.spans.items()}
        spans = [self.spans.get(name) or by_number.get(_unpadded(name), unnamed) for name in roster.labels]
        first, last = np.array(spans).T
        when = instants(times)
        return (when >= first[series]) & (when <= last[series])


def _unpadded(name: str) -> str:
    """A file's "007" is the 7 that pandas made of it."""
    return name.lstrip("0") if name.isdigit() else name
