"""`exorobust backtest`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from nf_exorobust.cli import options as shared
from nf_exorobust.cli.options import fit_options, keep_inputs, split_episode, split_levels, split_names
from nf_exorobust.cli.output import records, working
from nf_exorobust.cli.reading_options import Given, reads_files


@reads_files
def backtest(
    files: shared.Files,
    target: shared.Target,
    h: shared.Horizon,
    future: shared.Future = None,
    past: shared.Past = None,
    static: shared.Static = None,
    trusted: shared.Trusted = None,
    windows: Annotated[int, Option(min=1, help="Forecasts to make: horizons, or days with --issue-time.")] = 28,
    refit_every: Annotated[int, Option(min=0, help="Forecasts between two refits. 0 is never.")] = 7,
    refit: Annotated[str, Option(help="update, or fit for a new fit each time.")] = "update",
    issue_time: Annotated[str | None, Option(help="When the job runs each day, such as 10:00 or 24:00.")] = None,
    days_ahead: Annotated[int, Option(min=1, help="With --issue-time, the day to forecast. 1 is tomorrow.")] = 1,
    gap: Annotated[int, Option(min=0, help="Without it, rows between the last known one and the forecast.")] = 0,
    issued: Annotated[
        list[Path] | None, Option(help="A file of feeds as issued, named after its time: 2024-11-04T09-30.csv.")
    ] = None,
    episode: Annotated[
        list[str] | None, Option(help="A fault to live through: FAULT,START,HORIZONS[,FEED...]. May be repeated.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write every forecast here, and their status beside it.")] = None,
    html: shared.Html = None,
    resume: Annotated[Path | None, Option(help="Keep finished work in this folder, and go on from it.")] = None,
    backend: Annotated[str, Option(help="local, or ray to spread --refit fit over the cores.")] = "local",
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
    """Replay the job over the last rows of a file, beside a seasonal naive forecast and one without feeds."""
    status = out and out.with_name(f"{out.stem}.status.csv")
    keep_inputs([out, status, html], [*files, *(issued or [])])
    episodes = list(map(split_episode, episode or []))
    options = fit_options(future, past, static, trusted, model, limits, freq)
    options |= {"holidays": holidays, "loss": loss, "level": split_levels(level), "fast": fast, "seed": seed}
    options |= {"input_size": input_size, "val_size": val_size, "max_steps": max_steps}
    options |= {"issue_time": issue_time, "days_ahead": days_ahead, "gap": gap, "n_windows": windows}
    options |= {"refit": refit, "refit_every": refit_every or None, "resume": resume, "backend": backend}
    with working("forecasts", as_json) as progress:
        from nf_exorobust.cli.replaying import replay_files, save_tables, summary_lines
        from nf_exorobust.data.files import Reading

        as_read = Reading(split_names(target), **reading)
        results = replay_files(files, issued or [], as_read, episodes, {"h": h, "progress": progress, **options})
        save_tables(results, out, status)
        if html:
            results.to_html(html)
    if as_json:
        return print(json.dumps({"state": "healthy", "meta": results.meta, "scores": records(results.scores)}))
    print(*summary_lines(results), sep="\n")
