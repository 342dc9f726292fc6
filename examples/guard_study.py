"""What FeedGuard buys four kinds of model on the EPF markets: tables of docs/guard-results.md.

Each model's scores on each market are kept in `--out`, so a run resumes. Delete the folder to start afresh.
"""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import typer
from lightgbm_guard import fit_lightgbm
from neuralforecast import NeuralForecast

from nf_exorobust import Chronos, Dataset, FeedGuard, ModelSpec, SteadyEx, audit, faults, load_dataset
from nf_exorobust.data import EPF_MARKETS
from nf_exorobust.study.models import nhits
from nf_exorobust.training.quiet import quiet

FLOOR = "floor"
DAILY, SAMPLED = 24, 24 * 18  # rows between origins. Chronos-2 is scored on the sample only
CHRONOS_LOOKBACK = 336
ONE_FEED = {
    "horizon missing": faults.Outage(part="horizon"),
    "all missing": faults.Outage(),
    "zero-filled": faults.ZeroFill(),
    "times 1,000": faults.UnitChange(),
    "spiked": faults.Spike(),
    "recovering": faults.Recovery(),
}
EVERY_FEED = [faults.Outage(part="horizon", name="every horizon missing"), faults.Outage(name="every feed missing")]
_REMEMBERED: dict[bytes, torch.Tensor] = {}


class RememberingChronos(Chronos):
    """Many faults are repaired into the same window, which is then forecast only once."""

    def forward(self, windows_batch: dict[str, Any]) -> torch.Tensor:
        streams = {name: windows_batch[name] for name in ("insample_y", "insample_mask", "futr_exog")}
        whole = torch.cat([stream.flatten(1) for stream in streams.values()], 1).nan_to_num(torch.inf).cpu()
        keys = [hashlib.sha256(window.numpy().tobytes()).digest() for window in whole]
        if new := [number for number, key in enumerate(keys) if key not in _REMEMBERED]:
            forecasts = super().forward({name: stream[new] for name, stream in streams.items()})
            _REMEMBERED.update(zip([keys[number] for number in new], forecasts, strict=True))
        return torch.stack([_REMEMBERED[key] for key in keys])


def fitted(model: str, data: Dataset, short: dict[str, int], chronos: str) -> Any:
    if model == "LightGBM":
        return fit_lightgbm(data.train[: -data.val_size], data.feeds, short.get("max_steps", 300))
    specs = {
        FLOOR: nhits(FLOOR, covariates=False, **short),
        "NHITS": nhits("NHITS", **short),
        "SteadyEx": ModelSpec(SteadyEx, **short),
        "Chronos-2": ModelSpec(RememberingChronos, input_size=CHRONOS_LOOKBACK, model_name=chronos),
    }
    nf = NeuralForecast([specs[model].build(data, seed=0)], data.freq)
    nf.models[0].alias = model
    nf.fit(data.train, val_size=data.val_size)
    return nf


def scores(model: str, data: Dataset, subject: Any) -> pd.DataFrame:
    aimed = {case: faults.each_feed(fault, data.feeds) for case, fault in ONE_FEED.items()}
    cases = {fault.label: case for case, by_feed in aimed.items() for fault in by_feed}
    conditions: Any = "clean"
    if model != FLOOR:
        subject = FeedGuard(subject, look_back=0).calibrate(data.train, test_size=data.val_size)
        conditions = [*aimed.values(), EVERY_FEED]
    parts = []
    for step in [SAMPLED] if model == "Chronos-2" else [DAILY, SAMPLED]:
        found = audit(subject, data.df, data.test_size, step, conditions, name=data.name).scores
        parts.append(found.assign(case=found["fault"].replace(cases), step=step))
    return pd.concat(parts)


def show(rows: pd.DataFrame) -> None:
    floor = rows[rows["model"] == FLOOR].set_index("dataset")["mae_std"]
    worse_feed = rows[rows["model"] != FLOOR].groupby(["case", "model", "dataset"], sort=False)["mae_std"].max()
    tables = {
        "MAE over that of NHITS without covariates: the worse feed of each market, mean of the markets": (
            worse_feed.groupby(["case", "model"], sort=False).mean() / floor.mean()
        ),
        "The same, in the worst market": (
            worse_feed.div(floor, level="dataset").groupby(["case", "model"], sort=False).max()
        ),
    }
    for title, table in tables.items():
        print(title, table.unstack(sort=False).round(3).to_string(), sep="\n")


def main(
    markets: str = ",".join(EPF_MARKETS),
    models: str = "NHITS,SteadyEx,LightGBM,Chronos-2",
    max_steps: int | None = None,
    chronos: str = "amazon/chronos-2",
    out: Path = Path("exorobust-results/guard"),
) -> None:
    short = {"max_steps": max_steps} if max_steps else {}
    out.mkdir(parents=True, exist_ok=True)
    parts = []
    for data in map(load_dataset, markets.split(",")):
        for model in [*models.split(","), FLOOR]:
            file = out / f"{data.name}_{model}_{max_steps or 'full'}.csv"
            if not file.exists():
                with quiet():
                    scores(model, data, fitted(model, data, short, chronos)).to_csv(file, index=False)
            parts.append(pd.read_csv(file))
    for step, rows in pd.concat(parts).groupby("step"):
        print(f"\nAn origin every {step} hours")
        show(rows)


if __name__ == "__main__":
    typer.run(main)
