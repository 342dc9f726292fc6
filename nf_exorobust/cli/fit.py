"""`exorobust fit`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from nf_exorobust.cli.options import (
    DayFirst,
    Decimal,
    Encoding,
    Files,
    Id,
    Json,
    Time,
    Timezone,
    split_levels,
    split_limits,
    split_names,
)
from nf_exorobust.cli.output import working


def fit(
    files: Files,
    target: Annotated[str, Option(help="The column to forecast. Several make one series each.")],
    h: Annotated[int, Option(min=1, help="Rows to forecast.")],
    out: Annotated[Path, Option(help="The folder to save the guard in.")],
    future: Annotated[str | None, Option(help="Covariates known over the horizon, such as load,wind.")] = None,
    past: Annotated[str | None, Option(help="Covariates known only up to now.")] = None,
    static: Annotated[str | None, Option(help="Covariates that are fixed for each series.")] = None,
    trusted: Annotated[
        str | None, Option(help="Covariates that are your own plans or calendars, and so are used as given.")
    ] = None,
    model: Annotated[
        str, Option(help="Ours, Chronos, or a neuralforecast model, which gets fault training. Several add a Blend.")
    ] = "SteadyEx",
    holidays: Annotated[str | None, Option(help="A country or a region, such as DE or DE-BY.")] = None,
    loss: Annotated[str | None, Option(help="quantile, mae, or mean for a forecast whose totals are right.")] = None,
    limits: Annotated[str, Option(help="What the target can be: auto, none, or ends such as 0,100 or -500,")] = "auto",
    fast: Annotated[bool, Option("--fast", help="Train briefly, for some loss of accuracy.")] = False,
    input_size: Annotated[int | None, Option(min=2, help="Rows of history to read. Default: chosen.")] = None,
    val_size: Annotated[int | None, Option(min=1, help="Last rows to choose and calibrate on. Default: 15%.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Training steps. Default: chosen.")] = None,
    level: Annotated[str, Option(help="Interval levels.")] = "80",
    seed: Annotated[int, Option(min=0, help="Same seed, same model.")] = 1,
    freq: Annotated[str | None, Option(help="A pandas frequency, if it is not found.")] = None,
    time: Time = None,
    ids: Id = None,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Train a model on a file, calibrate a guard and save both."""
    levels, ends = split_levels(level) or [], split_limits(limits)
    with working("training", as_json) as progress:
        from nf_exorobust.cli.files import Reading
        from nf_exorobust.cli.training import train
        from nf_exorobust.report.verdict import advice

        reading = Reading(split_names(target), time, split_names(ids) or None, dayfirst, decimal, timezone, encoding)
        options = {
            "h": h,
            "futr_exog_list": split_names(future),
            "hist_exog_list": split_names(past),
            "stat_exog_list": split_names(static),
            "trusted": split_names(trusted),
            "freq": int(freq) if freq and freq.isdigit() else freq,
            "holidays": holidays,
            "models": split_names(model),
            "loss": loss,
            "limits": ends,
            "level": levels,
            "fast": fast,
            "input_size": input_size,
            "val_size": val_size,
            "max_steps": max_steps,
            "seed": seed,
            "progress": progress,
        }
        done = train(files, out, reading, options)
    if as_json:
        return print(json.dumps({"state": "healthy", **done}))
    print(f"Saved {done['model']} in {out}: {done['series']} series, {done['rows']:,} rows at freq {done['freq']}.")
    print(f"It reads {done['input_size']:,} rows of history, and was calibrated on the last {done['val_size']:,}.")
    holes = [f"Trained around {count:,} holes in {name}." for name, count in done["holes_filled"].items()]
    muted = [f"SteadyEx does not read {name}, which shows no link to the target." for name in done["muted"]]
    print(*holes, *muted, *advice(done["fallbacks"]), sep="\n")
