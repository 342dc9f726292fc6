"""Where our code joins the training of a neuralforecast model."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nf_exorobust._upstream import BaseModel, Batch
from nf_exorobust._upstream.support import check_signatures, private_names_of

with private_names_of("neuralforecast"):
    from neuralforecast.common._scalers import robust_statistics

SEAMS = {
    "_create_windows": "self batch step",
    "_sample_windows": "self windows_temporal static static_cols temporal_cols w_idxs final_condition sample_weight",
    "_normalization": "self windows y_idx",
    "_parse_windows": "self batch windows",
    "_lookup_embedding": "self emb idx",
}
check_signatures("neuralforecast", BaseModel, SEAMS)


def _sort_for_median(rows: np.ndarray) -> np.ndarray:
    """Sort the last axis in place, and give the library's median: the lower one, and 0 if all are NaN."""
    rows.sort()  # NaN goes last
    middle = (rows.shape[-1] - 1 - np.isnan(rows).sum(-1, keepdims=True)) // 2
    return np.nan_to_num(np.take_along_axis(rows, middle, axis=-1))


def _lean_robust_statistics(x: Tensor, mask: Tensor, dim: int, eps: float) -> tuple[Tensor, Tensor]:
    """The library's numbers. On a CPU numpy sorts faster than torch selects, and few windows need the fallback."""
    if x.device.type != "cpu" or x.dtype != torch.float32 or x.requires_grad:
        return robust_statistics(x, mask, dim, eps)
    rows = x.masked_fill(mask < 1, math.nan).movedim(dim, -1).contiguous().numpy()
    with np.errstate(all="ignore"):  # as quiet about overflow as torch
        middle = _sort_for_median(rows)
        deviation = _sort_for_median(np.abs(rows - middle))
    median, spread = (torch.from_numpy(values).movedim(-1, dim) for values in (middle, deviation))
    flat = (spread == 0).flatten(1).any(1)
    spread += eps
    if flat.any():
        spread[flat] = robust_statistics(x[flat], mask[flat], dim, eps)[1]
    return median, spread


def speed_up_scaler(model: BaseModel) -> None:
    """Make the robust scaler cheaper, without changing what it gives."""
    if model.scaler.compute_statistics is robust_statistics:
        model.scaler.compute_statistics = _lean_robust_statistics


class Seams:
    """Routes `BaseModel`'s private window pipeline through hooks with public names."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        later = (base for base in cls.__mro__[cls.__mro__.index(Seams) + 1 :] if "_create_windows" in vars(base))
        cls._stock_windows = next(later, BaseModel) is BaseModel  # type: ignore[attr-defined]

    def _create_windows(self: Any, batch: Batch, step: str) -> tuple[Any, ...]:
        stock = super()._create_windows  # type: ignore[misc]
        if not self._stock_windows:  # the user's class builds its own
            return stock(batch, step)
        if step == "train":
            return self.training_windows(batch)
        if self.MULTIVARIATE:
            return stock(batch, step)
        self.MULTIVARIATE = True  # this layout is a view of the batch; the univariate one copies every window
        try:
            view = stock(batch, step)[0]  # [W, L + H, C, N]
        finally:
            del self.MULTIVARIATE
        return self.inference_windows(batch, view)

    def _sample_windows(
        self: Any,
        windows_temporal: Any,
        static: Any,
        static_cols: Any,
        temporal_cols: Any,
        w_idxs: Tensor,
        final_condition: Tensor,
        sample_weight: Any = None,
    ) -> Batch:
        if isinstance(windows_temporal, Tensor):  # the library's own, whose layout differs between its versions
            given = windows_temporal, static, static_cols, temporal_cols, w_idxs, final_condition, sample_weight
            windows = super()._sample_windows(*given)  # type: ignore[misc]
        else:
            chosen = final_condition[w_idxs]
            windows = {
                "temporal": windows_temporal[chosen],
                "temporal_cols": temporal_cols,
                "static": static if static is None or self.MULTIVARIATE else static[chosen],
                "static_cols": static_cols,
                "sample_weight": None if sample_weight is None else sample_weight[chosen],
            }
        return {**windows, "source": windows_temporal}

    def _normalization(self: Any, windows: Batch, y_idx: int) -> Batch:
        return self.scale_windows(windows, y_idx)

    def stock_scaling(self, windows: Batch, y_idx: int) -> Batch:
        """Apply the model's own `scaler_type`."""
        return super()._normalization(windows, y_idx)  # type: ignore[misc]

    def _parse_windows(self: Any, batch: Batch, windows: Batch) -> tuple[Any, ...]:
        *target, hist, futr, static = super()._parse_windows(batch, windows)  # type: ignore[misc]
        return (*target, *self.mask_feeds(hist, futr), static)

    def _lookup_embedding(self: Any, emb: nn.Embedding, idx: Tensor) -> Tensor:
        if self.unknown_is_dropped(emb):
            return emb(idx) * (idx != 0).unsqueeze(-1)
        return super()._lookup_embedding(emb, idx)  # type: ignore[misc]


def detach_leftovers(model: nn.Module) -> None:
    """Free the tensors that the last training step left attached to its graph. `deepcopy` and `save` refuse them."""
    for module in model.modules():
        vars(module).update({k: v.detach() for k, v in vars(module).items() if isinstance(v, Tensor) and not v.is_leaf})
