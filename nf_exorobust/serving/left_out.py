"""Stretches of a feed that an update found unhelpful. They pass every check, so later updates must be told."""

from typing import NamedTuple

import numpy as np

from nf_exorobust.data.clock import instants
from nf_exorobust.data.panel import Panel
from nf_exorobust.detection.rows import Runs


class Stretch(NamedTuple):
    """Its times are as `instants` gives them, and both are included."""

    series: str
    feed: str
    first: int
    last: int


def stretches_of(panel: Panel, flags: np.ndarray) -> list[Stretch]:
    """Where `flags` [1 + K, R] is true."""
    roster, stretches = panel.roster, []
    for series in np.unique(panel.series[flags.any(axis=0)]).tolist():
        runs = Runs.of(flags[:, panel.starts[series] :][:, : panel.sizes[series]])
        first, last = (instants(roster.times(series, panel.first[series] + row)) for row in (runs.start, runs.stop - 1))
        for column, *ends in zip(runs.row.tolist(), first.tolist(), last.tolist(), strict=True):
            stretches.append(Stretch(roster.labels[series], roster.columns.names[column], *ends))
    return stretches


def flags_of(panel: Panel, stretches: list[Stretch]) -> np.ndarray:
    """The inverse of `stretches_of`."""
    roster, flags = panel.roster, np.zeros(panel.values.shape, dtype=bool)
    times = instants(roster.times(panel.series, panel.positions))
    for stretch in stretches:
        if stretch.series in roster.labels:
            series = roster.labels.get_loc(stretch.series)
            rows = slice(panel.starts[series], panel.starts[series] + panel.sizes[series])
            is_within = (times[rows] >= stretch.first) & (times[rows] <= stretch.last)
            flags[roster.columns.names.index(stretch.feed), rows] |= is_within
    return flags
