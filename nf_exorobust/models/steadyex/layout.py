"""Which of SteadyEx's columns is what, and where each lies in the tensors that the library hands over."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nf_exorobust.data.calendar import SERIES, CalendarColumn, Part


class Streams(NamedTuple):
    """The covariates of B windows, in raw units and with channels first. NaN is no value."""

    feeds: Tensor  # the numeric ones, [K, B, L + H]
    calendar: Tensor  # [part, B, L + H]
    embedded: Tensor  # the categorical feeds, [channel, B, L + H]
    static: Tensor  # the numeric ones, [B, S]
    embedded_static: Tensor  # [B, channel]
    codes: Tensor  # of the series, [B]


@dataclass(frozen=True)
class Layout:
    """The library puts each stream's numeric columns first, and then a block for each categorical one.

    Attributes:
        future: The numeric columns of the future stream.
        past: Those of the historical stream.
        static: Those of the static stream.
        feeds: The numeric feeds that are neither the calendar nor muted, each once.
        calendar: The calendar's columns, and what each holds.
        embedded: The feed behind each embedded channel, the future stream's first.
    """

    future: list[str]
    past: list[str]
    static: list[str]
    feeds: list[str]
    calendar: dict[str, Part]
    embedded: list[str]

    @classmethod
    def of(cls, model: Any) -> Layout:
        """Of a neuralforecast model."""
        future, past, static = (
            [name for name in names if name not in model.cat_exog_list]
            for names in (model.futr_exog_list, model.hist_exog_list, model.stat_exog_list)
        )
        calendar = {name: column.part for name in future if (column := CalendarColumn.named(name))}
        categoricals = [*model.futr_cat_exog_list, *model.hist_cat_exog_list]
        tables = [*model.futr_cat_embeddings, *model.hist_cat_embeddings]
        embedded = [name for name, table in zip(categoricals, tables, strict=True) for _ in range(table.embedding_dim)]
        feeds = [name for name in dict.fromkeys([*future, *past]) if name not in [*calendar, *model.muted]]
        return cls(future, past, static, feeds, calendar, embedded)

    @property
    def plain_static(self) -> list[str]:
        """The numeric static covariates that are not the series' code."""
        return [name for name in self.static if name != SERIES]

    def codes(self, static: Tensor, names: list[str]) -> Tensor:
        """The series' codes among the static values [B, S] that have these `names`. 0 if there are none."""
        return static[:, names.index(SERIES)] if SERIES in self.static else static.new_zeros(len(static))

    def split(self, futr: Tensor, hist: Tensor, static: Tensor) -> Streams:
        """From [B, F, L + H], [B, X, L] and [B, S]."""
        h = futr.shape[2] - hist.shape[2]
        futr_numeric, futr_embedded = futr.transpose(0, 1).tensor_split([len(self.future)])
        hist_numeric, hist_embedded = hist.transpose(0, 1).tensor_split([len(self.past)])
        numeric = torch.cat([futr_numeric, F.pad(hist_numeric, (0, h), value=math.nan)]).detach()
        names = [*self.future, *self.past]
        return Streams(
            feeds=numeric[[names.index(name) for name in self.feeds]],
            calendar=numeric[[names.index(name) for name in self.calendar]],
            embedded=torch.cat([futr_embedded, F.pad(hist_embedded, (0, h))]),
            static=static[:, [self.static.index(name) for name in self.plain_static]],
            embedded_static=static[:, len(self.static) :],
            codes=self.codes(static, self.static),
        )
