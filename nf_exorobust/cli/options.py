"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer import Argument, Option

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, Option(help="Write the report to this page.")]
Csv = Annotated[Path | None, Option(help="Write the score rows to this file.")]
Backend = Annotated[str, Option(help="ray, or local to run in this process.")]
Files = Annotated[
    list[Path], Argument(help="CSV, a workbook or Parquet. Several are joined on series and time.", metavar="FILE...")
]
Folder = Annotated[Path, Argument(help="The folder that fit wrote.", metavar="DIR")]

# Those of `fit`.
Target = Annotated[str, Option(help="The column to forecast. Several make one series each.")]
Horizon = Annotated[int, Option(min=1, help="Rows to forecast.")]
Future = Annotated[str | None, Option(help="Covariates known over the horizon, such as load,wind.")]
Past = Annotated[str | None, Option(help="Covariates known only up to now.")]
Static = Annotated[str | None, Option(help="Covariates that are fixed for each series.")]
Trusted = Annotated[
    str | None, Option(help="Covariates that are your own plans or calendars, and so are used as given.")
]
Model = Annotated[
    str, Option(help="Ours, Chronos, or a neuralforecast model, which gets fault training. Several add a Blend.")
]
Holidays = Annotated[str | None, Option(help="A country or a region, such as DE or DE-BY.")]
Loss = Annotated[str | None, Option(help="quantile, mae, or mean for a forecast whose totals are right.")]
Limits = Annotated[str, Option(help="What the target can be: auto, none, or ends such as 0,100 or -500,")]
Fast = Annotated[bool, Option("--fast", help="Train briefly, for some loss of accuracy.")]
InputSize = Annotated[int | None, Option(min=2, help="Rows of history to read. Default: chosen.")]
ValSize = Annotated[int | None, Option(min=1, help="Last rows to choose and calibrate on. Default: 15%.")]
MaxSteps = Annotated[int | None, Option(min=1, help="Training steps. Default: chosen.")]
Level = Annotated[str, Option(help="Interval levels.")]
Seed = Annotated[int, Option(min=0, help="Same seed, same model.")]
Freq = Annotated[str | None, Option(help="A pandas frequency, if it is not found.")]


class EpisodeText(NamedTuple):
    """An `Episode` as the user typed it."""

    fault: str
    start: str
    horizons: int
    feeds: list[str]


def split_episode(text: str) -> EpisodeText:
    try:
        fault, start, horizons, *feeds = split_names(text)
        return EpisodeText(fault, start, int(horizons), feeds)
    except ValueError as error:
        message = f"--episode takes a fault, a start, horizons and any feeds: outage,2024-11-05,3,wind. Got {text!r}."
        raise typer.BadParameter(message) from error


def fit_options(
    future: str | None,
    past: str | None,
    static: str | None,
    trusted: str | None,
    model: str,
    limits: str,
    freq: str | None,
) -> dict[str, Any]:
    """Those arguments of `fit` that are not passed on as typed."""
    return {
        "futr_exog_list": split_names(future),
        "hist_exog_list": split_names(past),
        "stat_exog_list": split_names(static),
        "trusted": split_names(trusted),
        "models": split_names(model),
        "limits": split_limits(limits),
        "freq": int(freq) if freq and freq.isdigit() else freq,
    }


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
