"""What a fault is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import ClassVar, Literal

import pandas as pd
import torch
from torch import Tensor

Part = Literal["both", "history", "horizon"]


@dataclass(frozen=True)
class Context:
    """What a fault may know about the windows it damages.

    A window is `[B, T, K]` in raw units: some earlier rows, then `input_size` rows of history, then `h` of horizon.

    Attributes:
        h: Rows in the horizon.
        input_size: Rows in the history.
        names: The K feeds.
        mean: Training mean of each feed, `[B, 1, K]`.
        sd: Training standard deviation of each feed, `[B, 1, K]`.
        origins: `unique_id` and `cutoff` of each window. None in training.
        times: `ds` of every horizon row, window after window. None in training.
    """

    h: int
    input_size: int
    names: Sequence[str]
    mean: Tensor
    sd: Tensor
    origins: pd.DataFrame | None = None
    times: pd.Index | None = None


@dataclass(frozen=True, kw_only=True)
class Fault(ABC):
    """A pure function that damages covariate windows. Subclass it as a frozen dataclass and write `__call__`.

    Attributes:
        feeds: The feeds to hit. All by default.
        part: "history", "horizon" or "both".
        name: Shown in results. By default the kind, with any options that differ from their defaults.
    """

    feeds: Sequence[str] | None = None
    part: Part = "both"
    name: str | None = field(default=None, repr=False)

    kind: ClassVar[str]
    severity_field: ClassVar[str | None] = None
    hits_each_delivery: ClassVar[bool] = False  # whether, when it lasts, it comes again in every horizon

    def __init_subclass__(cls) -> None:
        cls.kind = "".join(f"_{c.lower()}" if c.isupper() else c for c in cls.__name__).lstrip("_")

    def __post_init__(self) -> None:
        if self.part not in ("both", "history", "horizon"):
            raise ValueError(f"part must be 'both', 'history' or 'horizon', got {self.part!r}.")
        if self.feeds is not None:
            object.__setattr__(self, "feeds", (self.feeds,) if isinstance(self.feeds, str) else tuple(self.feeds))
            if not self.feeds:
                raise ValueError("feeds is empty. Name at least one feed, or leave it out to hit them all.")
        self.check()

    def check(self) -> None:  # noqa: B027
        """Raise if the fault's own options make no sense."""

    def require(self, option: str, valid: bool, expected: str) -> None:
        """Raise a ValueError about `option` unless `valid`."""
        if not valid:
            raise ValueError(f"{type(self).__name__}: {option} must be {expected}, got {getattr(self, option)!r}.")

    @abstractmethod
    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        """Return a damaged copy of `x`, with NaN for "no value". Only the chosen feeds and part are used."""

    def reach(self, h: int) -> int:
        """Rows before the history that the fault reads."""
        return 0

    def span(self, x: Tensor, context: Context) -> slice:
        """The rows of `x` in the chosen part."""
        origin = x.shape[1] - context.h
        start = origin if self.part == "horizon" else origin - context.input_size
        return slice(start, origin if self.part == "history" else x.shape[1])

    @property
    def severity(self) -> float | None:
        """The option that a sweep varies, if the fault has one."""
        return getattr(self, self.severity_field) if self.severity_field else None

    @property
    def label(self) -> str:
        """The fault's name in results, such as `gaussian` or `outage(load, horizon)`."""
        own = [f for f in fields(self) if f.repr and f.name not in ("feeds", "part")]
        options = [f"{f.name}={getattr(self, f.name)}" for f in own if getattr(self, f.name) != f.default]
        options += ["+".join(self.feeds)] if self.feeds else []
        options += [self.part] if self.part != type(self).part else []
        return self.name or (f"{self.kind}({', '.join(options)})" if options else self.kind)


def delayed(x: Tensor, steps: Tensor | int) -> Tensor:
    """Each window of `x` as it was `steps` rows earlier. Rows from before `x` repeat its first."""
    rows = (torch.arange(x.shape[1]) - torch.as_tensor(steps).reshape(-1, 1)).clamp(min=0)
    return x.gather(1, rows.to(x.device)[..., None].expand_as(x))
