"""`exorobust benchmark`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nf_exorobust.cli.options import Backend, Csv, Html, Json, split_names
from nf_exorobust.cli.output import save_results, show_results, working


def benchmark(
    preset: Annotated[str, Option(help="epf, paper, quick or published.")] = "epf",
    datasets: Annotated[str | None, Option(help="Only these, such as NP,Rapel.")] = None,
    model: Annotated[list[str] | None, Option(help="Only this model and the floor. May be repeated.")] = None,
    seeds: Annotated[int | None, Option(min=1, help="How many seeds.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Cut every fit short, for a dry run.")] = None,
    out: Annotated[Path, Option(help="Keeps finished trials, so that a run resumes.")] = Path("exorobust-results"),
    backend: Backend = "ray",
    address: Annotated[str | None, Option(help="A Ray cluster to join.")] = None,
    cpus_per_trial: Annotated[float, Option(min=0.01, help="CPUs for each fit.")] = 1,
    gpus_per_trial: Annotated[float, Option(min=0, help="GPUs for each fit.")] = 0,
    html: Html = None,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Run a preset on the paper's data sets."""
    with working("fits", as_json) as progress:
        from nf_exorobust.study.presets import run_preset
        from nf_exorobust.study.tables import rate_sweep, study_tables

        where = {
            "backend": backend,
            "address": address,
            "cpus_per_trial": cpus_per_trial,
            "gpus_per_trial": gpus_per_trial,
        }
        results = run_preset(
            preset, split_names(datasets), model or (), seeds, (), max_steps, out_dir=out, progress=progress, **where
        )
        results.save(out / f"{preset}.json")
        save_results(results, html, csv)
        text: list[object] = [results]
        if preset in ("paper", "quick"):
            rate_sweep(results.scores).savefig(out / f"{preset}_rate_sweep.png")
            text += [
                f"\n{title}\n{table.round(3).to_string()}" for title, table in study_tables(results.scores).items()
            ]
    show_results(results, as_json, *text)
