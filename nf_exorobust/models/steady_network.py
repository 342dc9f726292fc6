"""SteadyEx's layers: a trunk over the whole window, and a small head that all horizon steps share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust.models.layers import mlp

_STEP_CODE = 8


class Inputs(NamedTuple):
    """What one source, the target or the feeds, adds to the first layer of the trunk and of the head."""

    trunk: Tensor  # [B, width]
    head: Tensor  # [B, H, head width]


class Reader(nn.Module):
    """The first layers for one source. With no bias, all-zero features add nothing."""

    def __init__(self, whole: int, per_step: int, width: int, head_width: int, bias: bool) -> None:
        super().__init__()
        self.whole, self.per_step = nn.Linear(whole, width, bias), nn.Linear(per_step, head_width, bias)

    def forward(self, whole: list[Tensor], per_step: list[Tensor]) -> Inputs:  # [B, ...] and [B, features, H]
        return Inputs(self.whole(torch.cat([x.flatten(1) for x in whole], 1)), self.per_step(torch.cat(per_step, 1).mT))


class Network(nn.Module):
    """`Inputs` -> [B, H, outputs]."""

    def __init__(self, h: int, width: int, head_width: int, outputs: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.LayerNorm(width), mlp(width, width, width)) for _ in range(2))
        self.codes, self.context = nn.Linear(width, h * _STEP_CODE), nn.Linear(width, head_width)
        self.read_codes = nn.Linear(_STEP_CODE, head_width, bias=False)
        self.hidden, self.out = nn.Linear(head_width, head_width), nn.Linear(head_width, outputs)

    def forward(self, trunk: Tensor, head: Tensor) -> Tensor:
        for block in self.blocks:
            trunk = trunk + block(trunk)
        codes = self.codes(trunk).view(len(trunk), -1, _STEP_CODE)
        head = F.silu(head + self.read_codes(codes) + self.context(trunk)[:, None])
        return self.out(head + F.silu(self.hidden(head)))
