"""Faults that last."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from nf_exorobust.faults import paper, real
from nf_exorobust.faults.base import Context, Fault
from nf_exorobust.faults.inject import inject

USUAL_HORIZONS = 7
# Faults that leave a feed plausible.
QUIET: tuple[Fault, ...] = (
    real.PartialTotal(),
    real.Drift(),
    real.Swap(),
    real.Mirror(),
    real.SignFlip(),
    real.TimeShift(),
    paper.Gaussian(),
)


@dataclass(frozen=True)
class _InEveryHorizon(Fault):
    """A fault in the horizon, and in each one before it."""

    once: Fault

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        x = x.clone()
        for end in range(x.shape[1], self.span(x, context).start, -context.h):
            x[:, :end] = inject(self.once, x[:, :end], rng, context)
        return x


@dataclass(frozen=True)
class Episode:
    """A fault that starts, lasts and ends. What it damaged stays so in the history.

    Attributes:
        fault: What goes wrong, such as `Mirror(feeds="wind")`. Its `part` does not count.
        horizons: How long it lasts: days, for a day-ahead job.
        start: For a backtest, the first time that it hits. An audit tries many.
    """

    fault: Fault
    horizons: int = USUAL_HORIZONS
    start: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.fault, Fault):
            raise TypeError(f"An Episode needs a fault, such as Mirror(feeds='wind'), got {self.fault!r}.")
        if not isinstance(self.horizons, int) or self.horizons < 1:
            raise ValueError(f"horizons must be a whole number, 1 or more, got {self.horizons!r}.")

    @property
    def throughout(self) -> Fault:
        """The fault, on every row that it is given."""
        if self.fault.hits_each_delivery:
            return _InEveryHorizon(replace(self.fault, part="horizon"), feeds=self.fault.feeds)
        return replace(self.fault, part="both")

    @property
    def label(self) -> str:
        """Its name in results, such as `mirror(wind) for 7 horizons`."""
        unit = "horizon" if self.horizons == 1 else "horizons"
        return f"{replace(self.fault, part=type(self.fault).part).label} for {self.horizons} {unit}"
