"""Windows that are gathered only once they are sampled."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class LazyRows:
    """Stands in for a tensor with one row per window, which is only ever indexed.

    Attributes:
        gather: Maps window numbers to their rows.
        device: Where the rows live.
        last: The window numbers most recently asked for.
    """

    gather: Callable[..., Tensor]
    device: torch.device
    last: Tensor | None = None

    def __getitem__(self, index: Tensor) -> Tensor:
        self.last = index
        return self.gather(index)


def gather_windows(view: Tensor, index: Tensor, multivariate: bool) -> Tensor:
    """Pick windows out of `view` [W, T, C, N]. Univariate windows are numbered series by series."""
    if multivariate:
        return view[index]
    return view[index % len(view), :, :, index // len(view)].unsqueeze(-1)


def earlier_rows(temporal: Tensor, index: Tensor, per_series: int, step: int, rows: int, multivariate: bool) -> Tensor:
    """The `rows` just before some windows of `temporal` [N, C, T], as [W, rows, C, N]. Row 0 fills any lack."""
    times = ((index % per_series * step)[:, None] + torch.arange(-rows, 0, device=index.device)).clamp(min=0)
    if multivariate:
        return temporal.permute(2, 1, 0)[times]
    return temporal[(index // per_series)[:, None], :, times].unsqueeze(-1)


def usable_windows(mask: Tensor, input_size: int, h: int, step: int, minimum: tuple[int, int]) -> Tensor:
    """Numbers of the windows of `mask` [N, T] with at least `minimum` available rows in history and in horizon."""
    count = mask.shape[1] - input_size - h + 1
    total = torch.nn.functional.pad(mask, (1, 0)).cumsum(1)
    start, origin, end = (total[:, offset : offset + count : step] for offset in (0, input_size, input_size + h))
    return ((origin - start >= minimum[0]) & (end - origin >= minimum[1])).flatten().nonzero()[:, 0]
