"""The `fit` command that `inspect` suggests."""

import shlex

import pandas as pd

from nf_exorobust.cli.reading_options import Given, as_arguments
from nf_exorobust.data.files import Understood
from nf_exorobust.data.files.names import matching, says, without_unit
from nf_exorobust.data.files.summary import Summary
from nf_exorobust.data.frames import KEYS
from nf_exorobust.data.grid import Grid

TARGET_WORDS = ("y", "target", "sales", "demand", "volume", "units", "quantity", "rentals", "price", "load", "value")
CODE_WORDS = frozenset({"id", "code", "year", "month", "day", "hour", "lat", "lon", "latitude", "longitude", "qn"})
CODE_WORDS |= {"time", "date", "interval", "period"}
MOST_COVARIATES, MOST_LABELS = 8, 50
USUAL_HORIZON, LONGEST_HORIZON, HORIZONS_IN_A_SERIES = 12, 96, 10


def fit_command(understood: Understood, summary: Summary, targets: list[str], given: Given) -> str | None:
    """None if no column could be a target. A covariate counts as known ahead only if the files show that it is."""
    frame = understood.frame
    with_junk = {name for file in understood.files for name in file.with_junk}
    headers = list(frame.columns[len(KEYS) :])
    usable = [name for name in headers if name not in with_junk and frame[name].nunique() > 1]
    target = "y" if targets else _likely_target(frame[[name for name in usable if name not in understood.events]])
    if target is None or summary.steps is None:
        return None

    roles: dict[str, list[str]] = {"--future": [], "--past": [], "--static": [], "--trusted": []}
    is_ahead = frame["ds"] > frame["ds"][frame[target].notna()].max()
    covariates = [name for name in usable if name != target and _could_help(frame[name])]
    for name in covariates[:MOST_COVARIATES]:
        if frame[name].notna().all() and (frame.groupby("unique_id")[name].nunique() == 1).all():
            role = "--static"
        elif name in understood.events or frame[name][is_ahead].notna().any():
            role = "--future"
        else:
            role = "--past"
        roles[role].append(_short_name(name, headers))
        if role == "--future" and name in understood.events:  # a week without any is no broken feed
            roles["--trusted"].append(_short_name(name, headers))

    words = ["exorobust", "fit", *(_as_path(file.path) for file in summary.files)]
    words += ["--target", ",".join(targets) or _short_name(target, headers), "--h", str(_horizon(summary))]
    for flag, names in roles.items():
        words += [flag, ",".join(names)] if names else []
    return shlex.join([*words, *as_arguments(given), "--out", "model"])


def _likely_target(columns: pd.DataFrame) -> str | None:
    numbers = [name for name in columns if columns[name].dtype.kind == "f"]
    measured = [name for name in numbers if not says(name, CODE_WORDS)] or numbers
    named = [name for word in TARGET_WORDS for name in measured if says(name, frozenset({word}))]
    return next(iter([*named, *measured]), None)


def _could_help(values: pd.Series) -> bool:
    return values.dtype.kind == "f" or values.nunique() <= MOST_LABELS


def _short_name(header: str, headers: list[str]) -> str:
    """Without its unit, if that is still clear, and without commas, which separate names."""
    short = without_unit(header)
    name = short if short and matching(short, headers) == [header] else header
    return " ".join(name.replace(",", " ").split())


def _as_path(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _horizon(summary: Summary) -> int:
    """A day, a week or a year of rows, unless the series are too short for that."""
    assert summary.steps is not None
    season = min(Grid.of(summary.steps.freq).seasons, default=USUAL_HORIZON)
    return max(1, min(season, LONGEST_HORIZON, summary.rows // summary.series // HORIZONS_IN_A_SERIES))
