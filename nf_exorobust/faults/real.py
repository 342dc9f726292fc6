"""Faults seen in production feeds."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from nf_exorobust.faults.base import Context, Fault, Part, delayed


def _whole(value: object) -> bool:
    return isinstance(value, int) and value >= 1


@dataclass(frozen=True)
class Outage(Fault):
    """No value arrives."""

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return torch.full_like(x, math.nan)


@dataclass(frozen=True)
class LastHoursMissing(Fault):
    """The last `steps` rows do not arrive."""

    steps: int = 6
    hits_each_delivery = True
    severity_field = "steps"

    def check(self) -> None:
        self.require("steps", _whole(self.steps), "a whole number, 1 or more")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        lost = torch.arange(x.shape[1], device=x.device) >= self.span(x, context).stop - self.steps
        return x.masked_fill(lost[:, None], math.nan)


@dataclass(frozen=True, kw_only=True)
class _OnHorizon(Fault):
    """A fault that by default hits only the newest delivery."""

    part: Part = "horizon"


@dataclass(frozen=True)
class ZeroFill(_OnHorizon):
    """Zeros stand where the values should be."""

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return torch.zeros_like(x)


@dataclass(frozen=True, kw_only=True)
class Recovery(ZeroFill):
    """The feed is back after an outage that left zeros in its history."""

    part: Part = "history"


@dataclass(frozen=True)
class Stale(_OnHorizon):
    """The last `period` rows are delivered again and again. By default `period` is one horizon."""

    period: int | None = None

    def check(self) -> None:
        self.require("period", self.period is None or _whole(self.period), "a whole number, 1 or more")

    def reach(self, h: int) -> int:
        return self.period or h

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        period, start = self.reach(context.h), self.span(x, context).start
        rows = start - period + (torch.arange(x.shape[1], device=x.device) - start) % period
        return x[:, rows.clamp(min=0)]


@dataclass(frozen=True)
class Frozen(_OnHorizon):
    """The feed sticks at its last value."""

    def reach(self, h: int) -> int:
        return 1

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return x[:, max(self.span(x, context).start - 1, 0), None].expand_as(x).clone()


@dataclass(frozen=True)
class TimeShift(Fault):
    """Every value is stamped `steps` rows late, as when local time is read as UTC."""

    steps: int = 2
    severity_field = "steps"

    def check(self) -> None:
        self.require("steps", _whole(self.steps), "a whole number, 1 or more (an earlier stamp would leak the future)")

    def reach(self, h: int) -> int:
        return self.steps

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return delayed(x, self.steps)


@dataclass(frozen=True)
class UnitChange(_OnHorizon):
    """Values arrive multiplied by `factor`: kW for MW."""

    factor: float = 1000.0
    severity_field = "factor"

    def check(self) -> None:
        self.require("factor", math.isfinite(self.factor), "finite")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return x * self.factor


@dataclass(frozen=True)
class PartialTotal(_OnHorizon):
    """A sum lacks some of its parts: a share between `low` and `high` arrives, one draw per window and feed."""

    low: float = 0.5
    high: float = 0.8

    def check(self) -> None:
        self.require("low", 0 <= self.low <= self.high, f"between 0 and high={self.high}")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return x * torch.empty(len(x), 1, x.shape[2]).uniform_(self.low, self.high, generator=rng).to(x)


@dataclass(frozen=True)
class Spike(_OnHorizon):
    """A sentinel `value` stands at `count` random rows, drawn with replacement."""

    count: int = 1
    value: float = 999999.0
    severity_field = "count"
    hits_each_delivery = True

    def check(self) -> None:
        self.require("count", _whole(self.count), "a whole number, 1 or more")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        span = self.span(x, context)
        back = torch.randint(span.stop - span.start, (len(x), self.count, x.shape[2]), generator=rng)
        return x.scatter(1, (span.stop - 1 - back).to(x.device), self.value)


@dataclass(frozen=True)
class Drift(Fault):
    """An error that grows steadily to `size` training standard deviations."""

    size: float = 2.0
    severity_field = "size"

    def check(self) -> None:
        self.require("size", math.isfinite(self.size), "finite")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        span = self.span(x, context)
        ramp = (torch.arange(x.shape[1], device=x.device) + 1 - span.start) / (span.stop - span.start)
        return x + self.size * context.sd * ramp[:, None]


@dataclass(frozen=True)
class SignFlip(_OnHorizon):
    """Values arrive with the wrong sign: exports for imports."""

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return -x


@dataclass(frozen=True)
class Mirror(_OnHorizon):
    """Values are mirrored about their training mean, so that they stay plausible."""

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        return 2 * context.mean - x


@dataclass(frozen=True)
class Swap(_OnHorizon):
    """Columns change places: each chosen feed gets the values of the one before it."""

    def check(self) -> None:
        self.require("feeds", self.feeds is None or len(self.feeds) > 1, "two or more feeds")

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        chosen = torch.tensor([context.names.index(name) for name in self.feeds or context.names], device=x.device)
        return x.index_copy(2, chosen, x[:, :, chosen.roll(1)])
