"""The paper's three faults (section 4.1)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nf_exorobust.faults.base import Context, Fault, delayed


@dataclass(frozen=True)
class Gaussian(Fault):
    """Add Gaussian noise of `sigma` training standard deviations."""

    sigma: float = 1.0
    severity_field = "sigma"

    def check(self) -> None:
        self.require("sigma", 0 <= self.sigma < float("inf"), "0 or more (the paper uses 1.0)")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        # Drawn backwards from the end of the horizon, so a row gets the same noise whatever the lookback.
        uniform = torch.rand(x.shape[1], x.shape[0], x.shape[2], generator=rng).clamp(min=1e-7)
        noise = (2 * uniform - 1).erfinv().flip(0).transpose(0, 1).to(x)
        return x + self.sigma * 2**0.5 * context.sd * noise


@dataclass(frozen=True)
class Misalign(Fault):
    """Deliver the feeds late by `min_steps` to `max_steps` rows, one draw per window."""

    max_steps: int = 24
    min_steps: int = 3
    severity_field = "max_steps"

    def check(self) -> None:
        self.require("min_steps", isinstance(self.min_steps, int) and self.min_steps >= 0, "a whole number, 0 or more")
        valid = isinstance(self.max_steps, int) and self.max_steps >= self.min_steps
        self.require("max_steps", valid, f"a whole number, at least min_steps={self.min_steps}")

    def reach(self, h: int) -> int:
        return self.max_steps

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return delayed(x, torch.randint(self.min_steps, self.max_steps + 1, (len(x),), generator=rng))


@dataclass(frozen=True)
class Missing(Fault):
    """Replace each feed by its training mean with probability `rate`: zero, on the paper's standardised data."""

    rate: float = 1.0
    severity_field = "rate"

    def check(self) -> None:
        self.require("rate", 0 <= self.rate <= 1, "between 0 and 1 (the paper uses 1)")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        lost = torch.rand(len(x), 1, x.shape[2], generator=rng) < self.rate
        return torch.where(lost.to(x.device), context.mean, x)
