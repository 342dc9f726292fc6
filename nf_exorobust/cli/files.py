"""Users' files, as the commands read them. Nothing here imports torch, so a bad file is reported at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from nf_exorobust.data import guard_file
from nf_exorobust.data.files import ONE_SERIES, read_files
from nf_exorobust.data.spelling import Spelling

if TYPE_CHECKING:
    from nf_exorobust.serving import FeedGuard


@dataclass(frozen=True)
class Reading:
    """The options of `read_series`. `fit` saves them, so the other commands need them only to override."""

    target: list[str] | None = None
    time_col: str | None = None
    id_col: list[str] | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    encoding: str | None = None

    def spelling(self) -> Spelling:
        """A fresh `Spelling`."""
        return Spelling(self.dayfirst, self.decimal, self.timezone, self.encoding or Spelling.encoding)


class Wanted(NamedTuple):
    """What a saved guard reads from files."""

    reading: Reading
    feeds: list[str]
    static: list[str]

    @classmethod
    def by(cls, folder: Path, given: Reading) -> Wanted:
        """With the `given` options, and the saved ones for any that are not set."""
        with guard_file.opened(folder) as (_, document):
            if document["format_version"] == 1:  # only its models know their columns
                document = _as_saved_today(folder)
            columns = document["columns"]
            from_python = {"target": [columns["target"]], "timezone": document["grid"]["zone"]}
            saved = Reading(**document["metadata"].get("reading", from_python))
        reading = replace(saved, **{name: value for name, value in vars(given).items() if value is not None})
        return cls(reading, sorted({*columns["future"], *columns["past"]}), list(columns["static"]))


def _as_saved_today(folder: Path) -> dict[str, Any]:
    guard = load_guard(folder)
    return {"columns": vars(guard.calibration.columns), "grid": {"zone": guard.timezone}, "metadata": guard.metadata}


def load_guard(folder: Path) -> FeedGuard:
    """This is where the slow imports happen."""
    from nf_exorobust.serving import FeedGuard

    return FeedGuard.load(folder)


def read_history(files: Sequence[Path], columns: list[str], reading: Reading) -> pd.DataFrame:
    """The rows between each series' first and last target."""
    df = read_files(files, reading.target or [], columns, reading.time_col, reading.id_col, reading.spelling())
    by_series = df["y"].groupby(df["unique_id"])
    df = df[by_series.ffill().notna() & by_series.bfill().notna()]
    if df.empty:
        raise ValueError(f"The target {reading.target} has no values.")
    return df


def read_for_training(files: Sequence[Path], reading: Reading, options: dict[str, Any]) -> pd.DataFrame:
    """`read_history`, with the covariates that these options of `fit` name."""
    feeds = [*options["futr_exog_list"], *options["hist_exog_list"]]
    if unknown := [column for column in options["trusted"] if column not in feeds]:
        raise ValueError(f"--trusted names {unknown}, which are not in --future or --past. Add them there too.")
    return read_history(files, list(dict.fromkeys([*feeds, *options["stat_exog_list"]])), reading)


def named_as_fitted(df: pd.DataFrame, guard: FeedGuard) -> pd.DataFrame:
    """A file with no series column is the guard's only series, and the columns take the names it was fitted with."""
    columns, series = guard.calibration.columns, guard.calibration.series
    if len(series) == 1 and (df["unique_id"] == ONE_SERIES).all():
        df = df.assign(unique_id=series[0])
    return df.rename(columns={"unique_id": columns.id, "ds": columns.time, "y": columns.target})
