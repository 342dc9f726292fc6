"""The tables of docs/results.md beyond the main one: stress, other domains, lookback, intervals and the ablation."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import typer
from neuralforecast.losses.pytorch import MQLoss

from nf_exorobust import (
    Dataset,
    ModelSpec,
    SteadyEx,
    evaluate_robustness,
    faults,
    fill_holes,
    load_dataset,
    read_series,
)
from nf_exorobust.data import EPF_MARKETS
from nf_exorobust.study.models import nhits

NO_COVARIATES = "NHITS, no covariates"


def two_feeds(market: str) -> Dataset:
    """A market with its feeds called `first` and `second`, so that one list of faults serves all five."""
    data = load_dataset(market)
    names = dict(zip(data.feeds, ["first", "second"], strict=True))
    return replace(data, df=data.df.rename(columns=names), futr_exog_list=list(names.values()))


def other_domains() -> list[Dataset]:
    """SMARD and stallion have no download, so they are read from the folder that NF_EXOROBUST_DATA names."""
    folder = Path(os.environ["NF_EXOROBUST_DATA"])
    feeds = ["Wind Offshore", "Wind Onshore", "Photovoltaik", "Sonstige"]
    smard = read_series(
        sorted(folder.glob("exports/smard_*.csv")), "Deutschland/Luxemburg", feeds, timezone="Europe/Berlin"
    )
    drivers = ["price_regular", "price_actual", "discount_in_percent", "avg_max_temp", "industry_volume", "soda_volume"]
    stallion = read_series(folder / "panels/stallion.parquet", "volume", drivers, id_col=["agency", "sku"])
    return [
        load_dataset("Rapel"),
        load_dataset("Weather"),
        Dataset.from_frame(fill_holes(smard), "SMARD", futr_exog_list=feeds),
        Dataset.from_frame(stallion, "stallion", futr_exog_list=drivers, h=6, input_size=24, val_size=0, test_size=12),
    ]


def main(
    part: str = typer.Argument(help="stress, domains, lookback or intervals."),
    markets: str = ",".join(EPF_MARKETS),
    domains: str = "Rapel,Weather,SMARD,stallion",
    seeds: int = 1,
    max_steps: int | None = None,
    step_size: int = 5,
    backend: str = "ray",
    out: Path = Path("exorobust-results"),
) -> None:
    short = {"max_steps": max_steps} if max_steps else {}
    steady, plain = ModelSpec(SteadyEx, **short), nhits(NO_COVARIATES, covariates=False, **short)
    epf = [two_feeds(market) for market in markets.split(",")]

    def run(models: list[ModelSpec], data: Any, conditions: Any = "paper", **options: Any) -> Any:
        options = {"floor": None, "step_size": step_size, "backend": backend, "out_dir": out, **options}
        return evaluate_robustness(models, data, range(seeds), conditions, **options)

    if part == "stress":
        aimed = [
            faults.each_feed(kind, ["first", "second"]) for kind in ("zero_fill", "unit_change", "spike", "recovery")
        ]
        whole = ["stale", "frozen", "time_shift", "partial_total", "drift", "swap"]
        table = run([plain, steady], epf, [aimed, whole]).summary()
        print((table.loc["SteadyEx"] / table.loc[NO_COVARIATES]).round(3).to_string())
    elif part == "domains":
        for data in (data for data in other_domains() if data.name in domains.split(",")):
            models = [plain, nhits("NHITS+dropout", exo_dropout=0.3, **short), steady]
            results = run(models, data, step_size=step_size if data.test_size > 1000 else 1)
            print(data.name, results.summary().round(3), results.summary("mse").round(2), sep="\n")
    elif part == "lookback":
        results = run([ModelSpec(SteadyEx, f"L={rows}", input_size=rows, **short) for rows in (168, 336, 672)], epf)
        print(results.summary().assign(mae=results.summary("mae_std")["clean"]).round(4))
    elif part == "intervals":
        results = run([ModelSpec(SteadyEx, loss=MQLoss([80]), **short)], epf)
        print(pd.concat({metric: results.summary(metric) for metric in ("coverage", "width")}).round(1))
    else:
        raise typer.BadParameter(f"Unknown part {part!r}.")


if __name__ == "__main__":
    typer.run(main)
