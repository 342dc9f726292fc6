"""The part that each column of a long frame plays."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

TARGET = 0  # the target's place among the columns of a window
FEEDS = slice(1, None)
MOST_NUMERIC_LABELS = 20


@dataclass(frozen=True)
class Columns:
    """Column names by role.

    Attributes:
        future: Feeds that are known over the horizon.
        past: Feeds that are known only up to now.
        static: Covariates that are fixed for each series.
        trusted: Feeds that are the user's own plans and calendars. They are never judged or damaged.
        categories: The labels of each categorical column. Their codes count from 1, and 0 is an unknown label.
        kinds: The pandas type of each column that is whole numbers, booleans or a pandas category.
        order: The series' names as text, in the order that the models need them. Empty if any order will do.
        dtype: The precision in which values are held.
    """

    id: str = "unique_id"
    time: str = "ds"
    target: str = "y"
    future: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    categories: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    dtype: type = np.float32

    def __post_init__(self) -> None:
        if unknown := [name for name in self.trusted if name not in self.feeds]:
            raise ValueError(f"trusted names {unknown}, but the feeds are {self.feeds}. Check the spelling.")

    @cached_property
    def feeds(self) -> list[str]:
        """Every covariate that varies over time, sorted."""
        return sorted({*self.future, *self.past})

    @cached_property
    def names(self) -> list[str]:
        """The columns of a window: the target, then the feeds."""
        return [self.target, *self.feeds]

    @cached_property
    def breakable(self) -> list[str]:
        """The feeds that are not trusted."""
        return [name for name in self.feeds if name not in self.trusted]

    @cached_property
    def known_ahead(self) -> np.ndarray:
        """Which of `names` have values over the horizon."""
        return np.array([name in self.future for name in self.names])

    @cached_property
    def is_categorical(self) -> np.ndarray:
        """Which of `names` hold codes."""
        return np.array([name in self.categories for name in self.names])

    @cached_property
    def is_judged(self) -> np.ndarray:
        """Which of `names` the detector may find fault with, beyond a missing value."""
        return np.array([name not in self.trusted for name in self.names]) & ~self.is_categorical

    def trusting(self, names: Iterable[str]) -> Columns:
        """These columns, with more of them trusted."""
        return replace(self, trusted=tuple(dict.fromkeys([*self.trusted, *names])))

    def typed_as_in(self, *frames: pd.DataFrame | None) -> Columns:
        """These columns, with the categories and kinds that their covariates have in the first frame with each."""
        categories, kinds = {}, {}
        for name in [*self.feeds, *self.static]:
            cells = next((frame[name] for frame in frames if frame is not None and name in frame), None)
            if cells is None:
                continue
            if isinstance(cells.dtype, pd.CategoricalDtype):
                categories[name], kinds[name] = tuple(cells.cat.categories.tolist()), "category"
            elif _is_text(cells):
                categories[name] = tuple(sorted(cells.dropna().unique().tolist(), key=str))
            elif cells.dtype.kind in "iub":
                kinds[name] = "bool" if cells.dtype.kind == "b" else "int64"
        return replace(self, categories=categories, kinds=kinds)

    def with_labels_of(self, frames: Iterable[pd.DataFrame | None], names: Iterable[str]) -> Columns:
        """These columns, with any further labels that the frames have in the categoricals among `names`."""
        categories = dict(self.categories)
        for name, frame in itertools.product(set(names).intersection(categories), frames):
            if frame is not None and name in frame:
                labels = frame[name].dropna().drop_duplicates()
                categories[name] += tuple(labels[self._codes(labels, categories[name]) == 0].tolist())
        return self if categories == self.categories else replace(self, categories=categories)

    def cells(self, values: np.ndarray, name: str) -> Any:
        """The inverse of `numbers`: the column as the user would give it."""
        kind = self.kinds.get(name)
        if name in self.categories:
            codes = np.nan_to_num(values).astype(int) - 1
            labelled = pd.Categorical.from_codes(codes, list(self.categories[name]))
            return labelled if kind == "category" else np.asarray(labelled)
        if kind is not None and np.isfinite(values).all() and (values.astype(kind) == values).all():
            return values.astype(kind)
        return values

    def numbers(self, cells: pd.Series, name: str) -> np.ndarray:
        """The cells of one column as numbers or codes. NaN is no value or junk."""
        if name in self.categories:
            codes = self._codes(cells, self.categories[name])
            return np.where(cells.isna().to_numpy(), np.nan, codes).astype(self.dtype)
        is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiub"
        values = (
            cells.to_numpy() if is_plain else pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        )
        with np.errstate(over="ignore"):
            fits = np.isfinite(values.astype(np.float32))  # the models and the detector work in single precision
            return np.where(fits, values, np.nan).astype(self.dtype, copy=False)

    @staticmethod
    def _codes(cells: pd.Series, labels: tuple[Any, ...]) -> np.ndarray:
        rows, distinct = pd.factorize(cells)
        by_label = {label: code for code, label in enumerate(labels, start=1)}
        by_text = {str(label): code for label, code in by_label.items()}
        codes = [by_label.get(label) or by_text.get(str(label), 0) for label in distinct]
        return np.array([*codes, 0])[rows]


def _is_text(cells: pd.Series) -> bool:
    """Whether a column holds labels. Many different numbers, with some junk among them, are numbers."""
    if pd.api.types.is_numeric_dtype(cells):
        return False
    distinct = cells.dropna().drop_duplicates()
    numbers = pd.to_numeric(distinct, errors="coerce").notna().sum()
    is_spelt_as_text = pd.api.types.is_string_dtype(distinct)
    return numbers <= len(distinct) / 2 or (is_spelt_as_text and numbers <= MOST_NUMERIC_LABELS)
