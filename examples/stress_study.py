"""SteadyEx with no guard, under faults that it was mostly not trained on: the table in docs/results.md."""

from dataclasses import replace
from pathlib import Path

import typer

from nf_exorobust import Dataset, ModelSpec, SteadyEx, evaluate_robustness, faults, load_dataset
from nf_exorobust.data import EPF_MARKETS
from nf_exorobust.study.models import nhits

NO_COVARIATES = "NHITS, no covariates"
FEEDS = ["first", "second"]
IN_ONE_FEED = ("zero_fill", "unit_change", "spike", "recovery")
IN_ALL_FEEDS = ["stale", "frozen", "time_shift", "partial_total", "drift", "swap"]


def two_feeds(market: str) -> Dataset:
    """A market with its feeds renamed, so that one list of faults serves all five."""
    data = load_dataset(market)
    return replace(data, df=data.df.rename(columns=dict(zip(data.feeds, FEEDS, strict=True))), futr_exog_list=FEEDS)


def main(
    markets: str = ",".join(EPF_MARKETS),
    max_steps: int | None = None,
    step_size: int = 23,
    backend: str = "ray",
    out: Path = Path("exorobust-results"),
) -> None:
    short = {"max_steps": max_steps} if max_steps else {}
    models = [nhits(NO_COVARIATES, covariates=False, **short), ModelSpec(SteadyEx, **short)]
    data = [two_feeds(market) for market in markets.split(",")]
    conditions = [[faults.each_feed(kind, FEEDS) for kind in IN_ONE_FEED], IN_ALL_FEEDS]
    options = {"floor": None, "step_size": step_size, "backend": backend, "out_dir": out}
    table = evaluate_robustness(models, data, [0], conditions, **options).summary()
    print((table.loc["SteadyEx"] / table.loc[NO_COVARIATES]).round(3).to_string())


if __name__ == "__main__":
    typer.run(main)
