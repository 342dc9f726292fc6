"""What FeedGuard buys on the EPF markets, and how often it cries wolf: the tables of docs/serving.md."""

import pandas as pd
import typer
from neuralforecast import NeuralForecast

from nf_exorobust import FeedGuard, ModelSpec, SteadyEx, audit, faults, load_dataset
from nf_exorobust.data import EPF_MARKETS
from nf_exorobust.study.models import nhits
from nf_exorobust.training.quiet import quiet

ONE_FEED = {
    "horizon missing": faults.Outage(part="horizon"),
    "all missing": faults.Outage(),
    "zero-filled": faults.ZeroFill(),
    "times 1,000": faults.UnitChange(),
    "spiked": faults.Spike(),
    "recovering": faults.Recovery(),
}


def scores(name: str, options: dict) -> pd.DataFrame:
    data = load_dataset(name)
    rows = []
    for spec in (
        nhits("floor", covariates=False, **options),
        nhits("NHITS", **options),
        ModelSpec(SteadyEx, **options),
    ):
        nf = NeuralForecast([spec.build(data, seed=0)], data.freq)
        nf.models[0].alias = spec.name
        nf.fit(data.train, val_size=data.val_size)
        daily = {"test_size": data.test_size, "step_size": 24 if data.freq == "h" else 1, "name": name}
        if spec.name == "floor":
            rows.append(audit(nf, data.df, faults="clean", **daily).scores.assign(case="clean"))
            continue
        cases = {f.label: case for case, fault in ONE_FEED.items() for f in faults.each_feed(fault, data.feeds)}
        aimed = [faults.each_feed(fault, data.feeds) for fault in ONE_FEED.values()]
        gone = [faults.Outage(part="horizon", name="every horizon missing"), faults.Outage(name="every feed missing")]
        found = audit(FeedGuard(nf).calibrate(data.train), data.df, faults=[aimed, gone], **daily).scores
        rows.append(found.assign(case=found["fault"].replace(cases)))
    return pd.concat(rows)


def main(markets: str = ",".join(EPF_MARKETS), alarms_on: str = "Rapel", max_steps: int | None = None) -> None:
    with quiet():
        names = filter(None, [*markets.split(","), *alarms_on.split(",")])
        rows = pd.concat([scores(name, {"max_steps": max_steps} if max_steps else {}) for name in names])
    print("False alarms, % of clean days")
    print(rows.query("model == 'NHITS+guard' and case == 'clean'").set_index("dataset")["alarms"].round(1).to_string())

    rows = rows[rows["dataset"].isin(markets.split(","))]
    floor = rows.query("model == 'floor'").set_index("dataset")["mae_std"]
    worst = rows.query("model != 'floor'").groupby(["case", "model", "dataset"], sort=False)["mae_std"].max()
    print("MAE over that of NHITS without covariates: the worse feed of each market, mean of the markets")
    print((worst.groupby(["case", "model"], sort=False).mean() / floor.mean()).unstack(sort=False).round(3).to_string())
    print("The same, in the worst market")
    print(
        worst.div(floor, level="dataset")
        .groupby(["case", "model"], sort=False)
        .max()
        .unstack(sort=False)
        .round(3)
        .to_string()
    )
    print("Coverage of the 80% interval")
    print(rows.query("guarded").pivot_table("coverage", "case", "model", sort=False).round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
