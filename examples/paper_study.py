"""The paper's study with a model of your own in it, and the verdict on each of the paper's claims."""

from pathlib import Path

import pandas as pd
import typer
from torch import Tensor, nn

from nf_exorobust import ModelSpec
from nf_exorobust.models import ExoModel
from nf_exorobust.study.claims import claims
from nf_exorobust.study.models import BUDGETS
from nf_exorobust.study.presets import run_preset
from nf_exorobust.study.tables import study_tables


class Additive(ExoModel):
    """A linear forecast, plus a linear correction from each future covariate."""

    def __init__(self, h: int, input_size: int, **kwargs: object) -> None:
        super().__init__(h=h, input_size=input_size, **kwargs)
        self.from_target, self.from_feeds = (
            nn.Linear(input_size, h),
            nn.Linear((input_size + h) * self.futr_exog_size, h),
        )

    def forecast(self, y: Tensor, futr: Tensor, hist: Tensor, static: Tensor) -> Tensor:
        return (self.from_target(y) + self.from_feeds(futr.flatten(1)))[..., None]


def main(
    scores: Path | None = None,
    preset: str = "quick",
    datasets: str = "",
    max_steps: int | None = None,
    backend: str = "ray",
    out: Path = Path("exorobust-results"),
) -> None:
    """Run the study, or with --scores only read the tables from saved score rows."""
    if scores:
        rows = pd.read_csv(scores)
    else:
        mine = [ModelSpec(Additive, budget=preset, **BUDGETS[preset])]
        chosen = [name for name in datasets.split(",") if name]
        rows = run_preset(preset, chosen, extra=mine, max_steps=max_steps, backend=backend, out_dir=out).scores
    for title, table in {**study_tables(rows), "Claims": claims(rows)}.items():
        print(f"\n{title}\n{table.round(2).to_string()}")


if __name__ == "__main__":
    typer.run(main)
