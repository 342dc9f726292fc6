"""Muon (Jordan et al., 2024) for hidden layers, with AdamW for the other weights.

`torch.optim.Muon` takes only matrices and works in bfloat16, which is very slow on most CPUs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.98
EPSILON = 1e-8
# Four Newton-Schulz steps, with the first four rows of You Jiacheng's coefficients from modded-nanogpt.
NEWTON_SCHULZ = (
    (4.0848, -6.8946, 2.927),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
)


def orthogonalised(matrices: Tensor) -> Tensor:
    """The matrices [n, rows, columns] with their singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + EPSILON)
    for linear, cubic, quintic in NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    """Groups with `orthogonal=True` move equally far in every direction of their gradient. The others use AdamW."""

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "orthogonal": False})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None and weight.numel()]
            update = self._orthogonal_step if group["orthogonal"] else self._adamw_step
            update(weights, group["lr"], group["weight_decay"])
        return loss

    def _kept(self, name: str, weights: list[Tensor], start: Callable[[Tensor], Tensor]) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = start(weight)
        return [self.state[weight][name] for weight in weights]

    def _adamw_step(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        adamw(
            weights,
            [weight.grad for weight in weights],
            self._kept("momentum", weights, torch.zeros_like),
            self._kept("squares", weights, torch.zeros_like),
            [],
            self._kept("step", weights, lambda weight: torch.zeros((), dtype=torch.float32, device=weight.device)),
            fused=True,
            amsgrad=False,
            beta1=MOMENTUM,
            beta2=SQUARES_MOMENTUM,
            lr=lr,
            weight_decay=weight_decay,
            eps=EPSILON,
            maximize=False,
        )

    def _orthogonal_step(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for weight, momentum in zip(weights, self._kept("momentum", weights, torch.zeros_like), strict=True):
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, MOMENTUM)))  # Nesterov's look ahead
        for (rows, columns), pairs in by_shape.items():
            updates = orthogonalised(torch.stack([direction for _, direction in pairs]))
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - lr * weight_decay).sub_(update, alpha=lr * max(1, rows / columns) ** 0.5)
