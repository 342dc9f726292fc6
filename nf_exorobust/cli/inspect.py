"""`exorobust inspect`."""

import json
from typing import Annotated

import typer
from typer import Option

from nf_exorobust.cli.options import Files, Json, split_names
from nf_exorobust.cli.output import FAILED, working
from nf_exorobust.cli.reading_options import Given, reads_files


@reads_files
def inspect(
    files: Files,
    target: Annotated[str | None, Option(help="The column to forecast, if you know it.")] = None,
    as_json: Json = False,
    *,
    reading: Given,
) -> None:
    """Say how files are read, and give a fit command to start from. Exits with 1 if fit would refuse their times."""
    with working("", as_json):
        from nf_exorobust.cli.suggestion import fit_command
        from nf_exorobust.cli.summary import summary_lines
        from nf_exorobust.data.files import Reading, Request, read_files
        from nf_exorobust.data.files.summary import summarise

        options = Reading(split_names(target), **reading)
        understood = read_files(files, options, Request(refuses_junk=False))
        summary = summarise(understood, options)
        command = None if summary.problem else fit_command(understood, summary, options.targets, reading)
    if as_json:
        state = "failed" if summary.problem else "healthy"
        print(json.dumps({"state": state, **summary.as_document(), "command": command}))
    else:
        print(*summary_lines(summary), *(["", "To start from:", f"  {command}"] if command else []), sep="\n")
    raise typer.Exit(FAILED if summary.problem else 0)
