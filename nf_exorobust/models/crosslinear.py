"""CrossLinear (Zhou et al., arXiv 2505.23116), with the DAG study's head for future covariates."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from nf_exorobust.models.base import ExoModel
from nf_exorobust.models.layers import mlp, pad_to_patches, restore


class CrossLinear(ExoModel):
    """A patch MLP over the target mixed with its covariates' history. Future values enter through a small head.

    Args:
        h: Forecast horizon.
        input_size: Rows of history that a forecast reads.
        hidden_size: Width of a patch's embedding.
        linear_hidden_size: Width of the hidden layers.
        patch_len: Rows in a patch.
        alpha: Starting weight of the target against the cross-correlation embedding. It is learned.
        beta: Starting weight of the values against the position table. It is learned.
        fusion_size: Width of the head that reads future covariates.
        **kwargs: See `ExoModel`.
    """

    DEFAULTS = {"exo_dropout": 0.0, "windows_batch_size": 64, "max_steps": 2000, "val_check_steps": 500}

    def __init__(
        self,
        h: int,
        input_size: int,
        hidden_size: int = 64,
        linear_hidden_size: int = 256,
        patch_len: int = 8,
        alpha: float = 0.5,
        beta: float = 1.0,
        fusion_size: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(h=h, input_size=input_size, **kwargs)
        patches, width, hidden = math.ceil(self.input_size / patch_len), hidden_size, linear_hidden_size
        self.patch_len = patch_len
        self.alpha, self.beta = (nn.Parameter(torch.tensor([float(start)])) for start in (alpha, beta))
        self.cross = nn.Conv1d(self.futr_exog_size + self.hist_exog_size + 1, 1, kernel_size=3, padding=1)
        self.values = nn.Sequential(
            nn.LayerNorm([patches, patch_len]),
            nn.Linear(patch_len, hidden),
            nn.LayerNorm([patches, hidden]),
            nn.ReLU(),
            nn.Linear(hidden, width),
            nn.LayerNorm([patches, width]),
            nn.ReLU(),
        )
        self.position = nn.Parameter(torch.randn(patches, width))
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(patches * width, hidden),
            nn.LayerNorm(hidden),
            nn.ReLU(),
            nn.Linear(hidden, h * self.n_outputs),
        )
        inputs = self.n_outputs + self.futr_exog_size
        self.fusion = mlp(inputs, fusion_size, self.n_outputs, nn.ReLU) if self.futr_exog_size else None

    def forecast(self, y: Tensor, futr: Tensor, hist: Tensor, static: Tensor) -> Tensor:
        rows = torch.cat([futr[..., : self.input_size], hist, y[:, None]], 1)  # [B, K + 1, L]
        sd, mean = torch.std_mean(rows.detach(), dim=-1, keepdim=True)
        rows = (rows - mean) / (sd + 1e-5)
        mixed = self.alpha * rows[:, -1] + (1 - self.alpha) * self.cross(rows)[:, 0]
        patches = pad_to_patches(mixed, self.patch_len, front=False).unflatten(1, (-1, self.patch_len))
        embedded = self.beta * self.values(patches) + (1 - self.beta) * self.position
        from_history = restore(self.head(embedded), mean[:, -1], sd[:, -1], self.h)
        if self.fusion is None:
            return from_history
        return self.fusion(torch.cat([from_history, futr[..., self.input_size :].mT], -1))
