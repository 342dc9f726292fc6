"""The `exorobust` command: parse, call, print. Slow imports wait until a command runs."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

FAILED, DEGRADED = 1, 3
app = typer.Typer(
    help="Forecast with covariate feeds that break.\n\nExit codes: 0 healthy, 3 degraded, 1 failed, 2 wrong usage.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, Option(help="Write the report to this page.")]
Csv = Annotated[Path | None, Option(help="Write the score rows to this file.")]
Backend = Annotated[str, Option(help="ray, or local to run in this process.")]
Files = Annotated[
    list[Path], Argument(help="CSV or Parquet. Several are joined on series and time.", metavar="FILE...")
]
Folder = Annotated[Path, Argument(help="The folder that fit wrote.", metavar="DIR")]
Time = Annotated[str | None, Option("--time", help="The column of times, if it is not found.")]
Id = Annotated[str | None, Option("--id", help="The columns that name the series, if they are not found.")]
DayFirst = Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")]
Decimal = Annotated[str | None, Option(help="The decimal mark: . or ,")]
Timezone = Annotated[str | None, Option(help="The zone of local times, such as Europe/Berlin.")]
Encoding = Annotated[str | None, Option(help="The text encoding, if not UTF-8.")]


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def _levels(text: str | None) -> list[float] | None:
    try:
        levels = [float(name) for name in _names(text)]
    except ValueError:
        levels = [0.0]
    if not all(0 < level < 100 for level in levels):
        raise typer.BadParameter(f"--level takes percentages such as 80,95, got {text!r}.")
    return levels or None


def _reading(target: str | None, time: str | None, ids: str | None, *spelling: Any) -> Any:
    from nf_exorobust.commands import Reading

    return Reading(_names(target) or None, time, _names(ids) or None, *spelling)


def _records(table: Any) -> Any:
    return json.loads(table.to_json(orient="records", date_format="iso", date_unit="s"))


def _keep_inputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise typer.BadParameter(f"Writing {path} would overwrite an input or another output. Choose another name.")
        taken.append(path.resolve())


@contextmanager
def _work(label: str, as_json: bool) -> Iterator[Callable[[int, int], None]]:
    """Show progress on stderr, keep stdout for the result, and turn any error into one message."""
    from tqdm import tqdm

    bars: list[Any] = []

    def progress(done: int, total: int) -> None:
        if not bars:
            pause = 0.1 if sys.stderr.isatty() else 5
            bars.append(stack.enter_context(tqdm(desc=label, total=total, disable=as_json, mininterval=pause)))
        bars[0].update(done - bars[0].n)

    try:
        with ExitStack() as stack, redirect_stdout(sys.stderr):
            yield progress
    except Exception as error:  # the libraries underneath raise plain Exception for bad input
        message = str(error) or type(error).__name__
        if as_json:
            print(json.dumps({"state": "failed", "error": message}))
        print(f"Error: {message}", file=sys.stderr)
        raise typer.Exit(FAILED) from error


def _save(results: Any, html: Path | None, csv: Path | None) -> None:
    if html:
        results.to_html(html)
    if csv:
        results.to_csv(csv)


def _show(results: Any, as_json: bool, *text: object) -> None:
    failed = bool(results.scores["mse"].isna().any())
    if as_json:
        print(
            json.dumps(
                {"state": "failed" if failed else "healthy", "meta": results.meta, "scores": _records(results.scores)}
            )
        )
    else:
        print(*text, sep="\n")
    raise typer.Exit(FAILED * failed)


@app.command()
def demo(html: Html = None, backend: Backend = "ray", as_json: Json = False) -> None:
    """Train and audit a few models on a synthetic market, offline."""
    with _work("fits", as_json) as progress:
        from nf_exorobust.evaluation.presets import run_preset

        results = run_preset("demo", backend=backend, progress=progress)
        _save(results, html, None)
    title = "Synthetic electricity market (made-up data). MSE in training standard deviations, and against the floor:"
    _show(results, as_json, title, "", results)


@app.command()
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
    with _work("fits", as_json) as progress:
        from nf_exorobust.evaluation.presets import run_preset
        from nf_exorobust.report.study import rate_sweep, study_tables

        where = {
            "backend": backend,
            "address": address,
            "cpus_per_trial": cpus_per_trial,
            "gpus_per_trial": gpus_per_trial,
        }
        results = run_preset(
            preset, _names(datasets), model or (), seeds, (), max_steps, out_dir=out, progress=progress, **where
        )
        results.save(out / f"{preset}.json")
        _save(results, html, csv)
        text: list[object] = [results]
        if preset in ("paper", "quick"):
            rate_sweep(results.scores).savefig(out / f"{preset}_rate_sweep.png")
            text += [
                f"\n{title}\n{table.round(3).to_string()}" for title, table in study_tables(results.scores).items()
            ]
    _show(results, as_json, *text)


@app.command()
def fit(
    files: Files,
    target: Annotated[str, Option(help="The column to forecast. Several make one series each.")],
    h: Annotated[int, Option(min=1, help="Rows to forecast.")],
    out: Annotated[Path, Option(help="The folder to save the guard in.")],
    future: Annotated[str | None, Option(help="Covariates known over the horizon, such as load,wind.")] = None,
    past: Annotated[str | None, Option(help="Covariates known only up to now.")] = None,
    static: Annotated[str | None, Option(help="Covariates that are fixed for each series.")] = None,
    model: Annotated[
        str, Option(help="One of ours, or a neuralforecast model, which gets fault training.")
    ] = "SteadyEx",
    input_size: Annotated[int | None, Option(min=2, help="Rows of history to read. Default: seven horizons.")] = None,
    val_size: Annotated[int | None, Option(min=1, help="Last rows kept for calibration. Default: 15%.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Training steps.")] = None,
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
    levels = _levels(level) or []
    with _work("training", as_json) as progress:
        from nf_exorobust import commands
        from nf_exorobust.report.verdict import advice

        reading = _reading(target, time, ids, dayfirst, decimal, timezone, encoding)
        roles = {"futr": _names(future), "hist": _names(past), "stat": _names(static)}
        options: dict[str, Any] = {"random_seed": seed} | ({"max_steps": max_steps} if max_steps else {})
        done = commands.fit(
            files, out, reading, roles, h, model, levels, progress, freq, input_size, val_size, **options
        )
    if as_json:
        return print(json.dumps({"state": "healthy", **done}))
    print(f"Saved {done['model']} in {out}: {done['series']} series, {done['rows']:,} rows at freq {done['freq']}.")
    holes = [f"Filled {count:,} holes in {name}." for name, count in done["holes_filled"].items()]
    print(*holes, *advice(done["fallbacks"]), sep="\n")


@app.command()
def predict(
    folder: Folder,
    history: Annotated[Path, Argument(help="The target and the feeds up to now.")],
    future: Annotated[Path | None, Argument(help="The feeds over the horizon. It may be empty or absent.")] = None,
    more: Annotated[list[Path] | None, Option("--with", help="Another file of history. May be repeated.")] = None,
    out: Annotated[Path | None, Option(help="Write the forecast here, and not to stdout.")] = None,
    status: Annotated[Path | None, Option(help="Write the status here. Default: beside --out.")] = None,
    level: Annotated[str | None, Option(help="Interval levels. Default: those of fit.")] = None,
    time: Time = None,
    ids: Id = None,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Write a guarded forecast and its status. Exits with 3 if anything had to be repaired."""
    levels, histories = _levels(level), [history, *(more or [])]
    status = status or (out and out.with_name(f"{out.stem}.status.csv"))
    _keep_inputs([out, status], [*histories, future])
    with _work("", as_json):
        from nf_exorobust import commands
        from nf_exorobust.data.storage import csv_text, write_atomically

        reading = _reading(None, time, ids, dayfirst, decimal, timezone, encoding)
        forecast, problems = commands.predict(folder, histories, future, reading, levels)
        for path, table in ((status, problems), (out, forecast)):
            if path:
                write_atomically(path, csv_text(table).encode())
    state = "degraded" if len(problems) else "healthy"
    if as_json:
        print(json.dumps({"state": state, "forecast": _records(forecast), "status": _records(problems)}))
    else:
        print("" if out else csv_text(forecast), end="")
        print(state + (f"\n{problems.to_string(index=False, max_rows=40)}" if len(problems) else ""), file=sys.stderr)
    raise typer.Exit(DEGRADED if len(problems) else 0)


@app.command()
def audit(
    folder: Folder,
    files: Files,
    html: Html = None,
    csv: Csv = None,
    faults: Annotated[str, Option(help="Suites or fault names.")] = "paper,real,feeds,sweeps",
    test_size: Annotated[int | None, Option(min=1, help="Last rows to score. Default: all not trained on.")] = None,
    step_size: Annotated[int | None, Option(min=1, help="Rows between origins. Default: about 2,000 windows.")] = None,
    time: Time = None,
    ids: Id = None,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Score a saved guard and its model under broken feeds."""
    _keep_inputs([html, csv], [*files])
    with _work("faults", as_json) as progress:
        from nf_exorobust import commands
        from nf_exorobust.report.verdict import verdict

        reading = _reading(None, time, ids, dayfirst, decimal, timezone, encoding)
        results = commands.audit_files(folder, files, reading, _names(faults), test_size, step_size, progress)
        _save(results, html, csv)
    _show(
        results,
        as_json,
        *verdict(results),
        "",
        results.table("mae").T.rename_axis(index=None, columns="MAE").to_string(),
    )


def main() -> None:
    """Run the command."""
    app()
