"""Users' files, as the commands read them. Nothing here imports torch, so a bad file is reported at once."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from nf_exorobust.cli.reading_options import Given
from nf_exorobust.data import guard_file
from nf_exorobust.data.files import ONE_SERIES, Reading, Request, Spelling, Understood, read_files
from nf_exorobust.data.files.stamps import COUNTER
from nf_exorobust.data.grid import Grid

if TYPE_CHECKING:
    from nf_exorobust.serving import FeedGuard


class Wanted(NamedTuple):
    """What a saved guard reads from files, and how. `fit` saves its options, so others need them only to override."""

    reading: Reading
    spelling: Spelling
    feeds: list[str]
    static: list[str]
    numeric: list[str]
    grid: Grid
    h: int

    @classmethod
    def by(cls, folder: Path, given: Given) -> Wanted:
        """With the `given` options, and the saved ones for any that are not set."""
        with guard_file.opened(folder) as (_, document):
            if document["format_version"] == 1:  # only its models know their columns
                document = _as_saved_today(folder)
            columns, metadata, h = document["columns"], document["metadata"], document["timing"]["h"]
            grid = Grid(document["grid"]["freq"], document["grid"]["zone"])
        feeds, static = sorted({*columns["future"], *columns["past"]}), list(columns["static"])
        labels = columns["categories"]
        saved = Reading(**metadata.get("reading", {"target": [columns["target"]], "timezone": grid.zone}))
        saved = replace(
            saved,
            categories=[name for name in labels if all(isinstance(label, str) for label in labels[name])],
            events=saved.events or [],  # on the day, a column with few values may be a feed that broke
            time_format=COUNTER if grid.counts_rows else saved.time_format,
        )
        spelling = replace(Spelling(**metadata.get("spelling", {})), within_a_day=grid.within_a_day)
        numeric = [name for name in (*feeds, *static) if name not in labels]
        return cls(replace(saved, **given), spelling, feeds, static, numeric, grid, h)

    def read_history(self, files: Sequence[Path], columns: list[str]) -> pd.DataFrame:
        """The rows between each series' first and last target, with these covariates."""
        understood = read_files(files, self.reading, Request(columns, self.numeric), self.spelling)
        print_warnings(understood)
        return _with_targets(understood, self.reading).frame


def _as_saved_today(folder: Path) -> dict[str, Any]:
    guard = load_guard(folder)
    known = guard.calibration
    parts = {"columns": vars(known.columns), "grid": vars(known.grid), "timing": {"h": known.timing.h}}
    return {**parts, "metadata": guard.metadata}


def load_guard(folder: Path) -> FeedGuard:
    """This is where the slow imports happen."""
    from nf_exorobust.serving import FeedGuard

    return FeedGuard.load(folder)


def print_warnings(understood: Understood) -> None:
    """For the commands that print no summary."""
    for text in understood.warnings:
        print(f"Note: {text}", file=sys.stderr)


def _with_targets(understood: Understood, reading: Reading) -> Understood:
    df = understood.frame
    by_series = df["y"].groupby(df["unique_id"])
    df = df[by_series.ffill().notna() & by_series.bfill().notna()]
    if df.empty:
        raise ValueError(f"The target {reading.target} has no values.")
    return replace(understood, frame=df)


def read_for_training(files: Sequence[Path], reading: Reading, options: dict[str, Any]) -> Understood:
    """The rows between each series' first and last target, with the covariates that these options of `fit` name."""
    feeds = [*options["futr_exog_list"], *options["hist_exog_list"]]
    if unknown := [column for column in options["trusted"] if column not in feeds]:
        raise ValueError(f"--trusted names {unknown}, which are not in --future or --past. Add them there too.")
    columns = list(dict.fromkeys([*feeds, *options["stat_exog_list"]]))
    return _with_targets(read_files(files, reading, Request(columns)), reading)


def named_as_fitted(df: pd.DataFrame, guard: FeedGuard) -> pd.DataFrame:
    """A file with no series column is the guard's only series, and the columns take the names it was fitted with."""
    columns, series = guard.calibration.columns, guard.calibration.series
    if len(series) == 1 and (df["unique_id"] == ONE_SERIES).all():
        df = df.assign(unique_id=series[0])
    return df.rename(columns={"unique_id": columns.id, "ds": columns.time, "y": columns.target})
