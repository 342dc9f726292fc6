"""Users' files, as the commands read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from nf_exorobust.data.files import ONE_SERIES, read_files
from nf_exorobust.data.spelling import Spelling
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

    def over(self, guard: FeedGuard) -> Reading:
        """These options, with those saved in `guard` for any that are not set."""
        from_python = {"target": [guard.calibration.columns.target], "timezone": guard.timezone}
        saved = Reading(**guard.metadata.get("reading", from_python))
        return replace(saved, **{name: value for name, value in vars(self).items() if value is not None})

    def spelling(self) -> Spelling:
        """A fresh `Spelling`."""
        return Spelling(self.dayfirst, self.decimal, self.timezone, self.encoding or Spelling.encoding)


def read_history(files: Sequence[Path], columns: list[str], reading: Reading) -> pd.DataFrame:
    """The rows between each series' first and last target."""
    df = read_files(files, reading.target or [], columns, reading.time_col, reading.id_col, reading.spelling())
    by_series = df["y"].groupby(df["unique_id"])
    df = df[by_series.ffill().notna() & by_series.bfill().notna()]
    if df.empty:
        raise ValueError(f"The target {reading.target} has no values.")
    return df


def named_as_fitted(df: pd.DataFrame, guard: FeedGuard) -> pd.DataFrame:
    """A file with no series column is the guard's only series, and the columns take the names it was fitted with."""
    columns, series = guard.calibration.columns, guard.calibration.series
    if len(series) == 1 and (df["unique_id"] == ONE_SERIES).all():
        df = df.assign(unique_id=series[0])
    return df.rename(columns={"unique_id": columns.id, "ds": columns.time, "y": columns.target})
