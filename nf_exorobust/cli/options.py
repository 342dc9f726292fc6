"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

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


def split_names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def split_levels(text: str | None) -> list[float] | None:
    try:
        levels = [float(name) for name in split_names(text)]
    except ValueError:
        levels = [0.0]
    if not all(0 < level < 100 for level in levels):
        raise typer.BadParameter(f"--level takes percentages such as 80,95, got {text!r}.")
    return levels or None


def split_limits(text: str) -> str | tuple[float | None, ...] | None:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError as error:
        raise typer.BadParameter(f"--limits takes auto, none, or two ends such as 0,100 or 0, got {text!r}.") from error
    return low, high


def keep_inputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise typer.BadParameter(f"Writing {path} would overwrite an input or another output. Choose another name.")
        taken.append(path.resolve())
