"""Training-row statistics, kept in the model so that they are saved with it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

STANDARD_TOLERANCE = 0.01  # a column this close to mean 0 and deviation 1 is taken as already standardised
ROUNDING = 1e-7  # a deviation under this share of the level is no movement
SMALLEST_SD_QUANTILE = 0.05  # one dead series must not set the smallest scale


def training_rows(dataset: Any, columns: Sequence[str], held_out: int) -> list[Tensor]:
    """Each series' rows before its last `held_out`, [T, C], with NaN where they are masked."""
    picked = dataset.temporal_cols.get_indexer([*columns, "available_mask"])
    if hasattr(dataset, "indptr"):
        sizes = dataset.indptr[1:] - dataset.indptr[:-1]
        whole_series = dataset.temporal[:, picked].split(list(sizes))
    else:  # series kept in files
        whole_series = [dataset[i]["temporal"].T[:, picked] for i in range(len(dataset))]

    series = []
    for rows in whole_series:
        if len(rows) > held_out:
            values, mask = rows[: len(rows) - held_out].split([len(columns), 1], dim=1)
            series.append(values.masked_fill(mask == 0, math.nan))
    if not series:
        raise ValueError(f"No training rows are left after holding out {held_out}. Lower val_size or test_size.")

    has_infinity = torch.stack([rows.isinf().any(0) for rows in series]).any(0)
    if bad := [name for name, flag in zip(columns, has_infinity, strict=True) if flag]:
        raise ValueError(f"{bad} hold infinite values in the training rows. Repair them with fill_holes(df).")
    return series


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
    def fixed(cls, mean: Tensor, sd: Tensor) -> "Summary":
        """The same location and scale for every series."""
        return cls(mean, mean, mean, sd, sd, sd)

    def unless(self, condition: Tensor, other: "Summary") -> "Summary":
        """This summary, with `other` for the columns in which `condition` holds."""
        return Summary(*(torch.where(condition, theirs, ours) for ours, theirs in zip(self, other, strict=True)))


def summarise(series: list[Tensor]) -> Summary:
    """The summary of `training_rows`."""
    series = [rows.double() for rows in series]
    pooled_mean, pooled_sd = moments(torch.cat(series))
    means, sds = (torch.stack(values) for values in zip(*map(moments, series), strict=True))  # [N, C]
    levels = torch.stack([rows.abs().nanmean(0) for rows in series])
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
    spread = torch.where(differs_by_series, pooled_sd, pooled_mean.abs().clamp(min=1))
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
        """Learn from `training_rows`."""
        self.table.copy_(torch.stack(summarise(series)))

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
