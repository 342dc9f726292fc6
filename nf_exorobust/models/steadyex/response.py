"""How the target responds to the covariates: learned over all training rows, then refitted inside each window.

B counts windows, C the rows of context, and T those and the horizon. Channels come first.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust.models.steadyex.history import fading

WIDTH = 32
REGRESSORS = 8  # learned for the regression inside a window
MEMORIES = (0.25, 2.0)  # of that regression, in contexts: one adapts quickly, and one is steady
SLOPE_PENALTY, INTERCEPT_PENALTY = 2.0, 0.1
PENALTY_PACE = 3.0  # how much faster than other weights the penalties are learned


class Dense(nn.Module):
    """A linear layer over the first axis. With channels first, joining features is one contiguous copy."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain / math.sqrt(max(inputs, 1))
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.weight, x.flatten(1)).unflatten(1, x.shape[1:])


class Encoding(NamedTuple):
    """Of each row's covariates."""

    hidden: Tensor  # [WIDTH, B, T]
    response: Tensor  # the target that they suggest, in its series' standard deviations, [B, T]
    regressors: Tensor  # [REGRESSORS, B, T]


class Encoder(nn.Module):
    """Two layers that every row shares, past and future. They never see the target."""

    def __init__(self, row_features: int, window_features: int) -> None:
        super().__init__()
        self.read_rows = Dense(row_features, WIDTH)
        self.read_window = Dense(window_features, WIDTH)
        self.hidden = Dense(WIDTH, WIDTH)
        self.out = Dense(WIDTH, 1 + REGRESSORS)

    def forward(self, rows: Tensor, window: Tensor) -> Encoding:
        # These are the largest tensors, and making one costs more than the arithmetic. So most steps are in place.
        in_place = not torch.is_grad_enabled()
        start = (self.read_window(window) + self.read_rows.bias).repeat_interleave(rows.shape[-1], dim=1)
        first = F.silu(start.addmm_(self.read_rows.weight, rows.flatten(1)), inplace=in_place)
        second = torch.addmm(self.hidden.bias, self.hidden.weight, first)
        hidden = F.silu(second, inplace=in_place).add_(first).unflatten(1, rows.shape[1:])
        response, regressors = self.out(hidden).split([1, REGRESSORS])
        return Encoding(hidden, response.squeeze(0), regressors)


class WindowRidge(nn.Module):
    """A ridge regression on each window's own context, solved in closed form. Gradients pass through the solve.

    This is what follows a new regime without training again. A noisy or late feed fits the context badly, and so
    gets less weight.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_penalty = nn.Parameter(torch.zeros(len(MEMORIES), REGRESSORS + 2))

    def forward(self, regressors: Tensor, response: Tensor, y: Tensor, known: Tensor) -> Tensor:
        """The `response` [B, T], corrected to fit `y` [B, C] under each memory: [memory, B, T]."""
        context = y.shape[1]
        design = torch.cat([regressors, response[None], torch.ones_like(response)[None]]).transpose(0, 1)
        past = design[..., :context]  # [B, regressor, C]
        unexplained = (y - response[:, :context])[:, None]
        weights = known[:, None] * torch.stack([fading(context, memory * context, y) for memory in MEMORIES])
        weighted = (past[:, None] * weights[:, :, None]).flatten(1, 2)
        products = (weighted @ torch.cat([past, unexplained], dim=1).mT).unflatten(1, (len(MEMORIES), -1))
        gram, moment = products.split([past.shape[1], 1], dim=-1)

        usual_penalty = y.new_tensor([SLOPE_PENALTY] * (REGRESSORS + 1) + [INTERCEPT_PENALTY])
        penalty = torch.diag_embed(usual_penalty * torch.exp(PENALTY_PACE * self.log_penalty))
        coefficients = torch.linalg.solve_ex(gram + penalty, moment).result.squeeze(-1)
        return response + (coefficients.nan_to_num(0.0, 0.0, 0.0) @ design).transpose(0, 1)
