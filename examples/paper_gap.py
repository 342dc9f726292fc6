"""Why two of our scores differ from the published ones: DAG with dropout under delay, and TimeXer on clean feeds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import typer
from neuralforecast.losses.pytorch import MSE
from torch import Tensor, nn

from nf_exorobust import ModelSpec, evaluate_robustness, load_dataset
from nf_exorobust.data import EPF_MARKETS
from nf_exorobust.faults import Context, Fault, Gaussian, Misalign, Missing
from nf_exorobust.models import DAG, FutureTimeXer
from nf_exorobust.study.models import RATE, study_models

FEWEST_STEPS, MOST_STEPS = 3, 24  # of the paper's shift
LATE, EARLY = 1, -1
PUBLISHED_PATCH = 16


@dataclass(frozen=True)
class Rolled(Fault):
    """The paper's shift as `torch.roll` makes it: what leaves one end of the window comes back at the other."""

    direction: int = LATE
    horizon_apart: bool = False  # roll the history and the horizon each within itself

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        steps = self.direction * torch.randint(FEWEST_STEPS, MOST_STEPS + 1, (len(x), 1), generator=rng)
        window = context.input_size + context.h
        lengths = [context.input_size, context.h] if self.horizon_apart else [window]
        earlier, *parts = x.split([x.shape[1] - window, *lengths], dim=1)
        return torch.cat([earlier, *(roll(part, steps) for part in parts)], dim=1)


def roll(x: Tensor, steps: Tensor) -> Tensor:  # [B, T, K], [B, 1]
    rows = (torch.arange(x.shape[1]) - steps) % x.shape[1]
    return x.gather(1, rows.to(x.device)[..., None].expand_as(x))


@dataclass(frozen=True)
class WindowNoise(Fault):
    """Noise with the standard deviation of each window, not of the training rows."""

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        deviation = x[:, self.span(x, context)].std(dim=1, keepdim=True)
        return x + deviation * torch.randn(x.shape, generator=rng).to(x)


READINGS = [
    Misalign(name="late"),
    Rolled(LATE, name="late, rolled"),
    Rolled(EARLY, name="early, rolled"),
    Rolled(LATE, horizon_apart=True, name="late, horizon rolled apart"),
    Misalign(part="history", name="late, history only"),
    Gaussian(name="noise"),
    WindowNoise(name="noise of the window"),
    Gaussian(part="history", name="noise, history only"),
    Missing(),
]


class TimeXerWithoutLatest(FutureTimeXer):
    """As published, the patches start at the oldest row, and the latest rows that fill no patch are left out."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        left_out = self.input_size % self.patch_len
        shift = nn.ConstantPad1d((left_out, -left_out), 0.0)
        self.embed_target = nn.Sequential(shift, self.embed_target)


def models() -> list[ModelSpec]:
    exact = next(spec for spec in study_models("paper") if spec.name == "DAG+dropout")
    return [
        exact,
        ModelSpec(DAG, "DAG+dropout, our recipe", exo_dropout=RATE, budget="own"),
        ModelSpec(DAG, "DAG+dropout, our recipe with MSE", exo_dropout=RATE, loss=MSE(), budget="own"),
        ModelSpec(FutureTimeXer, "TimeXer, patches of 24", budget="own"),
        ModelSpec(FutureTimeXer, "TimeXer, patches of 16", patch_len=PUBLISHED_PATCH, budget="own"),
        ModelSpec(TimeXerWithoutLatest, "TimeXer, latest left out", patch_len=PUBLISHED_PATCH, budget="own"),
    ]


def main(
    scores: Path | None = None,
    datasets: str = ",".join(EPF_MARKETS),
    max_steps: int | None = None,
    backend: str = "ray",
    gpus_per_trial: float = 0,
    out: Path = Path("exorobust-results"),
) -> None:
    """Fit each model once and score it under every reading, or with --scores only read saved score rows."""
    if scores:
        rows = pd.read_csv(scores)
    else:
        specs = models()
        for spec in specs if max_steps else ():
            spec.epochs = None
            spec.kwargs |= {"max_steps": max_steps, "val_check_steps": max_steps}
        data = [load_dataset(name) for name in datasets.split(",")]
        where = {"backend": backend, "gpus_per_trial": gpus_per_trial, "out_dir": out}
        rows = evaluate_robustness(specs, data, faults=READINGS, floor=None, **where).scores
    print(rows.pivot_table("mse_std", "fault", "model", sort=False).round(3).to_string())
    print(rows.groupby("model", sort=False)["steps"].mean().round().to_string())


if __name__ == "__main__":
    typer.run(main)
