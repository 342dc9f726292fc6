"""The table that says what was wrong, how much it matters, and what was done."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.windows import Windows

NO_FORECAST = "no forecast"


class NoForecastError(ValueError):
    """No series has a forecast. `status` says why."""

    status: pd.DataFrame


class Severity(StrEnum):
    """How much a problem matters, least first."""

    MINOR = "minor"  # the forecast is about as good as on a healthy day
    MAJOR = "major"  # it is worse, or may not be the one that was meant
    CRITICAL = "critical"  # there is none from the model


class Row(NamedTuple):
    """One row of the status."""

    series: Any
    feed: str
    problem: str
    action: str
    steps: int = 0
    first: Any = None
    last: Any = None
    severity: str = Severity.CRITICAL.value


def major_if(condition: Any) -> np.ndarray:
    """The severity for each window: major where `condition` holds, and else minor."""
    return np.where(condition, Severity.MAJOR.value, Severity.MINOR.value)


def rows_where(
    windows: Windows, where: np.ndarray, feed: str, problem: str, action: Any, severity: Any
) -> Iterator[Row]:
    """A row for each window with any of `where` [N, its last rows]. `action` and `severity` may differ by window."""
    hit = np.flatnonzero(where.any(axis=1))
    if not len(hit):
        return
    where, end = where[hit], windows.origin[hit] + windows.ahead
    ids, steps = windows.roster.ids[hit].tolist(), where.sum(axis=1)
    actions, severities = (np.broadcast_to(words, len(windows))[hit].tolist() for words in (action, severity))
    first = windows.roster.times(hit, end - where.shape[1] + where.argmax(axis=1)).tolist()
    last = windows.roster.times(hit, end - 1 - where[:, ::-1].argmax(axis=1)).tolist()
    for n, series in enumerate(ids):
        yield Row(
            series, feed, problem, actions[n], steps=steps[n], first=first[n], last=last[n], severity=severities[n]
        )


def as_table(rows: Iterable[Row], id_col: str) -> pd.DataFrame:
    """The rows, by series."""
    ordered = sorted(rows, key=lambda row: str(row.series))
    return pd.DataFrame(ordered, columns=_empty_table(id_col).columns) if ordered else _empty_table(id_col).copy()


@lru_cache(maxsize=8)
def _empty_table(id_col: str) -> pd.DataFrame:
    return pd.DataFrame(columns=[id_col, *Row._fields[1:]])
