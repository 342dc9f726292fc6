"""`exorobust fit`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from nf_exorobust.cli import options as shared
from nf_exorobust.cli.options import fit_options, split_levels, split_names
from nf_exorobust.cli.output import working


def fit(
    files: shared.Files,
    target: shared.Target,
    h: shared.Horizon,
    out: Annotated[Path, Option(help="The folder to save the guard in.")],
    future: shared.Future = None,
    past: shared.Past = None,
    static: shared.Static = None,
    trusted: shared.Trusted = None,
    model: shared.Model = "SteadyEx",
    holidays: shared.Holidays = None,
    loss: shared.Loss = None,
    limits: shared.Limits = "auto",
    fast: shared.Fast = False,
    input_size: shared.InputSize = None,
    val_size: shared.ValSize = None,
    max_steps: shared.MaxSteps = None,
    level: shared.Level = "80",
    seed: shared.Seed = 1,
    freq: shared.Freq = None,
    time: shared.Time = None,
    ids: shared.Id = None,
    dayfirst: shared.DayFirst = None,
    decimal: shared.Decimal = None,
    timezone: shared.Timezone = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Train a model on a file, calibrate a guard and save both."""
    options = fit_options(future, past, static, trusted, model, limits, freq)
    options |= {"holidays": holidays, "loss": loss, "level": split_levels(level), "fast": fast, "seed": seed}
    options |= {"input_size": input_size, "val_size": val_size, "max_steps": max_steps}
    with working("training", as_json) as progress:
        from nf_exorobust.cli.files import Reading
        from nf_exorobust.cli.training import train

        reading = Reading(split_names(target), time, split_names(ids) or None, dayfirst, decimal, timezone, encoding)
        done = train(files, out, reading, {"h": h, "progress": progress, **options})

        from nf_exorobust.report.verdict import advice
    if as_json:
        return print(json.dumps({"state": "healthy", **done}))
    print(f"Saved {done['model']} in {out}: {done['series']} series, {done['rows']:,} rows at freq {done['freq']}.")
    print(f"It reads {done['input_size']:,} rows of history, and was calibrated on the last {done['val_size']:,}.")
    holes = [f"Trained around {count:,} holes in {name}." for name, count in done["holes_filled"].items()]
    muted = [f"SteadyEx does not read {name}, which shows no link to the target." for name in done["muted"]]
    print(*holes, *muted, *advice(done["fallbacks"]), sep="\n")
