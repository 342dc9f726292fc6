"""`exorobust predict`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nf_exorobust.cli.options import (
    Folder,
    Json,
    keep_inputs,
    split_levels,
)
from nf_exorobust.cli.output import DEGRADED, records, working
from nf_exorobust.cli.reading_options import Given, reads_files

PLOT_ENDINGS = (".png", ".svg", ".html")


class FailOn(StrEnum):
    """The severities of the status, least first, and one beyond them all. Importing `Severity` would slow --help."""

    MINOR = "minor"
    MAJOR = "major"
    CRITICAL = "critical"
    NEVER = "never"


@reads_files
def predict(
    folder: Folder,
    history: Annotated[Path, Argument(help="The target and the feeds up to now.")],
    future: Annotated[Path | None, Argument(help="The feeds over the horizon. It may be empty or absent.")] = None,
    more: Annotated[list[Path] | None, Option("--with", help="Another file of history. May be repeated.")] = None,
    out: Annotated[Path | None, Option(help="Write the forecast here, and not to stdout.")] = None,
    status: Annotated[Path | None, Option(help="Write the status here. Default: beside --out.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the forecast and its repairs: .png, .svg or .html.")] = None,
    day: Annotated[str | None, Option(help="Forecast this local day: today, tomorrow or a date.")] = None,
    start: Annotated[str | None, Option(help="The first time to forecast, such as '2024-10-27 06:00'.")] = None,
    end: Annotated[str | None, Option(help="The last time to forecast. A date includes its whole day.")] = None,
    fail_on: Annotated[FailOn, Option(help="The least severity that exits with 3.")] = FailOn.MINOR,
    level: Annotated[str | None, Option(help="Interval levels. Default: those of fit.")] = None,
    as_json: Json = False,
    *,
    reading: Given,
) -> None:
    """Write a guarded forecast and its status. Exits with 3 if anything had to be repaired."""
    if day and (start or end):
        raise typer.BadParameter("Give --day, or --start and --end, but not both.")
    if plot and plot.suffix.lower() not in PLOT_ENDINGS:
        raise typer.BadParameter(f"--plot must end in one of {', '.join(PLOT_ENDINGS)}, got {plot}.")
    levels, histories = split_levels(level), [history, *(more or [])]
    status = status or (out and out.with_name(f"{out.stem}.status.csv"))
    keep_inputs([out, status, plot], [*histories, future])
    with working("", as_json):
        from nf_exorobust.cli.forecasting import forecast_files
        from nf_exorobust.data.storage import csv_text, write_atomically

        forecast, problems = forecast_files(folder, histories, future, reading, levels, day or start, day or end, plot)
        for path, table in ((status, problems), (out, forecast)):
            if path:
                write_atomically(path, csv_text(table).encode())
    state = "degraded" if len(problems) else "healthy"
    worst = max(problems["severity"], key=list(FailOn).index, default=None)
    if as_json:
        print(
            json.dumps({"state": state, "severity": worst, "forecast": records(forecast), "status": records(problems)})
        )
    else:
        print("" if out else csv_text(forecast), end="")
        print(state + (f"\n{problems.to_string(index=False, max_rows=40)}" if len(problems) else ""), file=sys.stderr)
    fails = worst is not None and list(FailOn).index(worst) >= list(FailOn).index(fail_on)
    raise typer.Exit(DEGRADED if fails else 0)
