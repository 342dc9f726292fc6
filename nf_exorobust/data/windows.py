"""Windows: what the detector, the repairs and every forecaster work on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nf_exorobust.data.columns import FEEDS, TARGET, Columns
from nf_exorobust.data.filling import from_the_past
from nf_exorobust.data.grid import Grid


def as_text(ids: Any) -> pd.Index:
    """Series names as they are compared, so that 7, 7.0 and "7" are one series."""
    index = pd.Index(np.asarray(ids)) if not isinstance(ids, pd.Index) else ids
    if index.dtype.kind == "f" and (index == index.round()).all():
        index = index.astype(np.int64)
    return index.astype(str)


@dataclass(frozen=True, eq=False)
class Roster:
    """N series, and what stays the same over their rows.

    Attributes:
        ids: Their names.
        columns: The roles of their columns.
        grid: Their times.
        shifts: How far into each step of the grid a series has its row, [N].
        time_dtype: The unit and zone in which the user gave the times.
        static: Their static covariates, [N, S]. Categories are codes.
        scaling: What `Forecaster.scaling` gave for them, if anything.
    """

    ids: pd.Index
    columns: Columns
    grid: Grid
    shifts: np.ndarray
    time_dtype: Any
    static: np.ndarray
    scaling: np.ndarray | None = None

    @cached_property
    def labels(self) -> pd.Index:
        """`ids` as text."""
        return as_text(self.ids)

    @property
    def zone(self) -> Any:
        """The user's time zone: the grid's, or else that of the times. None if neither has one."""
        return self.grid.zone or getattr(self.time_dtype, "tz", None)

    def times(self, series: ArrayLike, position: ArrayLike) -> pd.Index:
        """The times of positions on the grid, flattened. `series` is broadcast against them."""
        shifts, position = np.broadcast_arrays(self.shifts[np.asarray(series)], position)
        return self.grid.times(position.ravel(), shifts.ravel(), self.time_dtype)


@dataclass(frozen=True, eq=False)
class Windows:
    """B stretches of T rows in raw units: history, then `ahead` rows to forecast.

    Attributes:
        roster: The series that they come from.
        series: Each window's place in the roster, [B].
        origin: The position of its first row to forecast, [B].
        values: The target, then the feeds, [B, 1 + K, T]. NaN is no value, and categories are codes.
        available: neuralforecast's `available_mask`, [B, T]. False where the target is only a filler.
        present: False for the rows from before the series began, [B, T].
        ahead: Rows to forecast.
        checked: Whether a guard has judged the values, so that a model need not.
    """

    roster: Roster
    series: np.ndarray
    origin: np.ndarray
    values: np.ndarray
    available: np.ndarray
    present: np.ndarray
    ahead: int
    checked: bool = False

    def __len__(self) -> int:
        return len(self.series)

    @property
    def columns(self) -> Columns:
        """The roles of the columns."""
        return self.roster.columns

    @property
    def behind(self) -> int:
        """Rows of history."""
        return self.values.shape[-1] - self.ahead

    @property
    def positions(self) -> np.ndarray:
        """Each row's position on the grid, [B, T]."""
        return self.origin[:, None] + np.arange(-self.behind, self.ahead)

    def with_values(self, values: np.ndarray) -> Windows:
        """The same windows with other values."""
        return replace(self, values=values)

    def as_they_are(self) -> Windows:
        """With no checks or repairs, for a model that takes lost values: a lost target is only masked."""
        has_target = ~np.isnan(self.values[:, TARGET])
        has_target[:, self.behind :] = True
        values = self.values.copy()
        values[:, self.columns.is_categorical] = np.nan_to_num(values[:, self.columns.is_categorical])
        return replace(self, values=values, available=self.available & has_target, checked=True)

    def for_training(self, takes_lost_feeds: bool) -> Windows:
        """With no NaN: a lost target is filled and masked, and a lost feed value infinite or else filled."""
        lost = np.isnan(self.values)
        values = np.nan_to_num(from_the_past(self.values, min(self.roster.grid.seasons, default=1)))
        if takes_lost_feeds:
            values[:, FEEDS][lost[:, FEEDS]] = np.inf
        values[lost & self.columns.is_categorical[:, None]] = 0
        return replace(self, values=values, available=self.available & ~lost[:, TARGET])

    def last(self, behind: int) -> Windows:
        """The same windows with at most `behind` rows of history."""
        rows = slice(max(self.behind - behind, 0), None)
        return replace(
            self, values=self.values[..., rows], available=self.available[:, rows], present=self.present[:, rows]
        )

    def only(self, roster: Roster) -> Windows:
        """The same windows in another roster of the same series, which may have fewer columns."""
        kept = [self.columns.names.index(name) for name in roster.columns.names]
        return replace(self, roster=roster, values=self.values[:, kept])

    def take(self, chosen: np.ndarray | slice) -> Windows:
        """Some of the windows."""
        per_window = ("series", "origin", "values", "available", "present")
        return replace(self, **{name: getattr(self, name)[chosen] for name in per_window})

    def around(self, row: np.ndarray, behind: int, ahead: int) -> Windows:
        """New windows whose forecasts start at each of these windows' `row` [B]."""
        rows = row[:, None] + np.arange(-behind, ahead)
        inside = rows >= 0
        rows = rows.clip(min=0)
        return replace(
            self,
            origin=self.origin + row - self.behind,
            values=np.take_along_axis(self.values, rows[:, None], axis=-1),
            available=np.take_along_axis(self.available, rows, axis=-1) & inside,
            present=np.take_along_axis(self.present, rows, axis=-1) & inside,
            ahead=ahead,
        )
