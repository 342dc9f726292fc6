"""Training-row statistics, kept in the model so that they are saved with it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nf_exorobust.data.columns import TARGET

STANDARD_TOLERANCE = 0.01  # a column this close to mean 0 and deviation 1 is taken as already standardised
ROUNDING = 1e-7  # a deviation under this share of the level is no movement
SMALLEST_SD_QUANTILE = 0.05  # one dead series must not set the smallest scale
ROWS_AT_ONCE = 50_000  # so that the work stays in the processor's cache
FOREIGN = 20  # standard deviations from all that was trained on, at which a series is taken for other data


class TrainingRows(NamedTuple):
    """The rows that a fit trains on.

    Attributes:
        series: The target and the feeds of each series that has such rows, [T, C]. NaN is masked or lost.
        static_values: Those series' static covariates, [N, S].
        static_names: Their names.
    """

    series: list[Tensor]
    static_values: Tensor
    static_names: list[str]

    def static(self, names: Sequence[str]) -> Tensor:
        """Some of the static covariates, [N, name]."""
        return self.static_values[:, [self.static_names.index(name) for name in names]]


def training_rows(dataset: Any, columns: Sequence[str], held_out: int) -> TrainingRows:
    """Each series' rows before its last `held_out`. The first column is the target, and an infinite feed is a hole."""
    picked = dataset.temporal_cols.get_indexer([*columns, "available_mask"])
    if hasattr(dataset, "indptr"):
        sizes, rows = np.diff(dataset.indptr), dataset.temporal[:, picked]
    else:  # series kept in files
        whole_series = [dataset[i]["temporal"].T[:, picked] for i in range(len(dataset))]
        sizes, rows = np.array([len(rows) for rows in whole_series]), torch.cat(whole_series)

    kept = np.flatnonzero(sizes > held_out)
    if not len(kept):
        raise ValueError(f"No training rows are left after holding out {held_out}. Lower val_size or test_size.")
    if held_out:
        rows_to_the_end = np.repeat(sizes.cumsum(), sizes) - np.arange(len(rows))
        rows = rows[rows_to_the_end > held_out]
    values, mask = rows.split([len(columns), 1], dim=1)
    values = values.masked_fill(mask == 0, math.nan)
    if values[:, TARGET].isinf().any():
        raise ValueError(f"{columns[TARGET]!r} has infinite training values. Repair them with fill_holes(df).")
    values.nan_to_num_(math.nan, posinf=math.nan, neginf=math.nan)
    series = list(values.split((sizes[kept] - held_out).tolist()))
    if dataset.static is None:
        return TrainingRows(series, torch.empty(len(kept), 0), [])
    return TrainingRows(series, dataset.static[kept], list(dataset.static_cols))


def moments(rows: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    """Mean and population standard deviation, ignoring NaN."""
    mean = rows.nanmean(dim, keepdim=True)
    variance = (rows - mean).square().nanmean(dim)
    return mean.squeeze(dim), variance.sqrt()


class Summary(NamedTuple):
    """One value for each column, [C]. The lowest and highest are taken over the training series."""

    mean: Tensor
    lowest_mean: Tensor
    highest_mean: Tensor
    lowest_sd: Tensor
    highest_sd: Tensor
    sd_per_level: Tensor  # the usual deviation of a series, over its mean size

    @classmethod
    def fixed(cls, mean: Tensor, sd: Tensor) -> Summary:
        """The same location and scale for every series."""
        return cls(mean, mean, mean, sd, sd, sd)

    def unless(self, condition: Tensor, other: Summary) -> Summary:
        """This summary, with `other` for the columns in which `condition` holds."""
        return Summary(*(torch.where(condition, theirs, ours) for ours, theirs in zip(self, other, strict=True)))


def _of_each_series(series: Sequence[Tensor]) -> Tensor:
    """The count, mean, mean size and variance of the values that are not NaN, [4, N, C]."""
    rows = torch.cat(tuple(series)).cpu().double()
    sizes = torch.tensor([len(values) for values in series])

    def sums(values: Tensor) -> Tensor:
        return torch.segment_reduce(values.nan_to_num(0.0), "sum", lengths=sizes)

    counts = sums((~rows.isnan()).double())
    means, levels = sums(rows) / counts, sums(rows.abs()) / counts
    deviations = rows.sub_(means.repeat_interleave(sizes, dim=0))
    return torch.stack([counts, means, levels, sums(deviations.square_()) / counts])


def summarise(series: list[Tensor]) -> Summary:
    """The summary of `TrainingRows.series`."""
    at_once = max(1, ROWS_AT_ONCE * len(series) // sum(map(len, series)))
    groups = itertools.batched(series, at_once, strict=False)
    counts, means, levels, variances = torch.cat(list(map(_of_each_series, groups)), dim=1)

    shares = counts / counts.sum(0)
    pooled_mean = (shares * means).nansum(0)
    pooled_sd = (shares * (variances + (means - pooled_mean).square())).nansum(0).sqrt()
    sds = variances.sqrt()
    sds = torch.where(sds > ROUNDING * levels, sds, math.nan)
    summary = Summary(
        mean=pooled_mean,
        lowest_mean=means.nanquantile(0.0, 0),
        highest_mean=means.nanquantile(1.0, 0),
        lowest_sd=sds.nanquantile(SMALLEST_SD_QUANTILE, 0, interpolation="lower"),
        highest_sd=sds.nanquantile(1.0, 0),
        sd_per_level=(sds / levels).nanmedian(0).values,
    )

    # A column that never moves within a series can only tell series apart.
    never_moves = summary.highest_sd.isnan()
    differs_by_series = pooled_sd > ROUNDING * pooled_mean.abs()
    nominal = pooled_mean.abs().clamp(min=1)
    nominal[TARGET] *= ROUNDING  # a forecast errs by some share of this, so for a flat target it must be tiny
    spread = torch.where(differs_by_series, pooled_sd, nominal)
    summary = summary.unless(never_moves, Summary.fixed(pooled_mean, spread))

    is_standard = (pooled_mean.abs() < STANDARD_TOLERANCE) & ((pooled_sd - 1).abs() < STANDARD_TOLERANCE)
    return summary.unless(is_standard, Summary.fixed(torch.zeros_like(spread), torch.ones_like(spread)))


class ColumnStatistics(nn.Module):
    """Where each column usually sits and how much it moves.

    For one series these are its training mean and standard deviation. A model is not told which series of a
    panel a window comes from, so there they are estimated from the window's own level, within the range that
    the training series span.
    """

    table: Tensor  # a `Summary`, stacked

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.stack(Summary.fixed(torch.zeros(columns), torch.ones(columns))))

    def fit(self, series: list[Tensor]) -> None:
        """Learn from `TrainingRows.series`."""
        self.table.copy_(torch.stack(summarise(series)))

    def describes(self, series: list[Tensor]) -> bool:
        """Whether these rows lie anywhere near those that it was learned from."""
        known = Summary(*self.table.to(series[0]))
        means = torch.stack([rows.nanmean(0) for rows in series])
        outside = torch.maximum(known.lowest_mean - means, means - known.highest_mean)
        return not bool((outside > FOREIGN * known.highest_sd).any())

    @property
    def uniform(self) -> bool:
        """Whether all training series share one location and scale, as a single series does."""
        known = Summary(*self.table)
        return torch.equal(known.lowest_mean, known.highest_mean) and torch.equal(known.lowest_sd, known.highest_sd)

    def forward(self, history: Tensor, columns: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Location and scale [W, 1, C, N] for the lookbacks [W, L, C, N] of `columns`. NaN is no value."""
        known = Summary(*self.table[:, columns, None])
        if self.uniform:
            one_row = history[:, :1]
            return known.mean.expand_as(one_row), known.lowest_sd.expand_as(one_row)
        mean = history.nanmean(1, keepdim=True)
        level = history.abs().nanmean(1, keepdim=True)
        mean = torch.where(mean.isnan(), known.mean, mean)
        level = torch.where(level.isnan(), known.mean.abs(), level)
        location = mean.clamp(known.lowest_mean, known.highest_mean)
        scale = (known.sd_per_level * level).clamp(known.lowest_sd, known.highest_sd)
        return location, scale
