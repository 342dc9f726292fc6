"""`exorobust fit`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from nf_exorobust.cli import options as shared
from nf_exorobust.cli.options import fit_options, split_levels, split_names
from nf_exorobust.cli.output import working
from nf_exorobust.cli.reading_options import Given, reads_files


@reads_files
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
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Train a model on a file, calibrate a guard and save both."""
    options = fit_options(future, past, static, trusted, model, limits, freq)
    options |= {"holidays": holidays, "loss": loss, "level": split_levels(level), "fast": fast, "seed": seed}
    options |= {"input_size": input_size, "val_size": val_size, "max_steps": max_steps}
    with working("", as_json):
        from nf_exorobust.cli.files import read_for_training
        from nf_exorobust.cli.summary import summary_lines
        from nf_exorobust.data.files import Reading
        from nf_exorobust.data.files.summary import summarise
        from nf_exorobust.data.guard_file import check_destination

        check_destination(out)
        as_read = Reading(split_names(target), **reading)
        understood = read_for_training(files, as_read, options)
        summary = summarise(understood, as_read, options["freq"])
        if summary.problem:
            raise ValueError(summary.problem)
    if not as_json:
        print(*summary_lines(summary), "", sep="\n", flush=True)
    with working("training", as_json) as progress:
        from nf_exorobust.cli.training import train

        done = train(understood, out, as_read, {"h": h, "progress": progress, **options})

        from nf_exorobust.report.verdict import advice
    if as_json:
        return print(json.dumps({"state": "healthy", **done, "understood": summary.as_document()}))
    print(f"Saved {done['model']} in {out}: {done['series']} series, {done['rows']:,} rows at freq {done['freq']}.")
    print(f"It reads {done['input_size']:,} rows of history, and was calibrated on the last {done['val_size']:,}.")
    holes = [f"Trained around {count:,} holes in {name}." for name, count in done["holes_filled"].items()]
    muted = [f"SteadyEx does not read {name}, which shows no link to the target." for name in done["muted"]]
    print(*holes, *muted, *advice(done["fallbacks"]), sep="\n")
