"""Training-row statistics, kept in the model so that they are saved with it."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_STANDARD_TOLERANCE = 0.01


def training_rows(dataset: Any, columns: Sequence[str], held_out: int) -> list[Tensor]:
    """Each series' rows before its last `held_out`, [T, C], with NaN where they are masked."""
    picked = dataset.temporal_cols.get_indexer([*columns, "available_mask"])
    if hasattr(dataset, "indptr"):
        series = dataset.temporal[:, picked].split(list(dataset.indptr[1:] - dataset.indptr[:-1]))
    else:  # series kept in files
        series = [dataset[i]["temporal"].T[:, picked] for i in range(len(dataset))]
    series = [rows[:-held_out] if held_out else rows for rows in series]
    series = [rows[:, :-1].masked_fill(rows[:, -1:] == 0, math.nan) for rows in series if len(rows)]
    if not series:
        raise ValueError(f"No training rows are left after holding out {held_out}. Lower val_size or test_size.")
    infinite = torch.stack([rows.isinf().any(0) for rows in series]).any(0)
    if bad := [name for name, flag in zip(columns, infinite, strict=True) if flag]:
        raise ValueError(f"{bad} hold infinite values in the training rows. Repair them with fill_holes(df).")
    return series


def moments(rows: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    """Mean and population standard deviation, ignoring NaN."""
    mean = rows.nanmean(dim, keepdim=True)
    return mean.squeeze(dim), (rows - mean).square().nanmean(dim).sqrt()


class ColumnStatistics(nn.Module):
    """Where each column usually sits and how much it moves.

    For one series these are its training mean and standard deviation. A model is not told which series of a
    panel a window comes from, so there they are estimated from the window's own level, within the range that
    the training series span.
    """

    table: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.tensor([0.0, 0, 0, 1, 1, 1])[:, None].repeat(1, columns))

    def fit(self, series: list[Tensor]) -> None:
        """Learn from `training_rows`."""
        pooled_mean, pooled_sd = moments(torch.cat(series).double())
        each = torch.stack([torch.stack([*moments(rows.double()), rows.double().abs().nanmean(0)]) for rows in series])
        mean, sd, level = each.unbind(1)  # [N, C]
        sd = sd.masked_fill(~(sd > 1e-7 * level), math.nan)
        table = torch.stack(
            [
                pooled_mean,
                mean.nanquantile(0.0, 0),
                mean.nanquantile(1.0, 0),
                sd.nanquantile(0.05, 0, interpolation="lower"),  # one dead series must not set the smallest scale
                sd.nanquantile(1.0, 0),
                (sd / level).nanmedian(0).values,
            ]
        )
        # A column that never moves within a series can only tell series apart.
        spread = torch.where(pooled_sd > 1e-7 * pooled_mean.abs(), pooled_sd, pooled_mean.abs().clamp(min=1))
        table = torch.where(table[4].isnan(), torch.stack([pooled_mean] * 3 + [spread] * 3), table)
        standard = (pooled_mean.abs() < _STANDARD_TOLERANCE) & ((pooled_sd - 1).abs() < _STANDARD_TOLERANCE)
        table[:3, standard], table[3:, standard] = 0.0, 1.0
        self.table.copy_(table)

    @property
    def uniform(self) -> bool:
        """Whether all training series share one location and scale, as a single series does."""
        return torch.equal(self.table[1], self.table[2]) and torch.equal(self.table[3], self.table[4])

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor]:
        """Location and scale [W, 1, C, N] for the lookbacks [W, L, C, N], in which NaN is no value."""
        mean, mean_low, mean_high, sd_low, sd_high, relative = self.table[:, :, None]
        if self.uniform:
            return mean.expand_as(history[:, :1]), sd_low.expand_as(history[:, :1])
        loc, level = history.nanmean(1, keepdim=True), history.abs().nanmean(1, keepdim=True)
        loc, level = torch.where(loc.isnan(), mean, loc), torch.where(level.isnan(), mean.abs(), level)
        return loc.clamp(mean_low, mean_high), (relative * level).clamp(sd_low, sd_high)
