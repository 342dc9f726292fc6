"""What `exorobust predict` does with its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nf_exorobust.cli.files import Reading, Wanted, load_guard, named_as_fitted
from nf_exorobust.data.bounds import Bounds
from nf_exorobust.data.files import ONE_SERIES, read_files
from nf_exorobust.data.grid import check_zone

DAYS_AHEAD = {"today": 0, "tomorrow": 1}
EMPTY_FILE_BYTES = len("\ufeff\r\n".encode())


def forecast_files(
    folder: Path,
    history: Sequence[Path],
    future: Path | None,
    reading: Reading,
    level: list[float] | None,
    start: str | None,
    end: str | None,
    plot: Path | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The guarded forecast and its status, with a picture of them at `plot`."""
    reading, feeds, static = Wanted.by(folder, reading)
    zone, spelling = check_zone(reading.timezone), reading.spelling()
    options = ([*feeds, *static], reading.time_col, reading.id_col, spelling)
    past = read_files(history, reading.target or [], *options, strict=False)
    if future is not None and future.exists() and future.stat().st_size > EMPTY_FILE_BYTES:
        ahead = read_files(future, [], *options, strict=False)
        if (ahead["unique_id"] == ONE_SERIES).all():  # one set of feeds for every series
            ahead = past[["unique_id"]].drop_duplicates().merge(ahead.drop(columns="unique_id"), how="cross")
    else:
        ahead = _running_feeds(past)

    guard = load_guard(folder)
    known = guard.calibration
    if (start or end) and known.grid.within_a_day and spelling.found_offsets and not zone:
        raise ValueError("The times have UTC offsets, so say in which zone the period is meant, with --timezone.")
    first, last = (_bound(text, zone, known.grid.counts_rows) for text in (start, end))
    if zone and known.grid.within_a_day:
        past, ahead = (
            frame.assign(ds=frame["ds"].dt.tz_localize("UTC").dt.tz_convert(zone)) for frame in (past, ahead)
        )
        first, last = Bounds(first, last).in_zone(zone)
    frames = named_as_fitted(past, guard), named_as_fitted(ahead, guard)
    forecast, status = guard.predict(*frames, level, start=first, end=last)
    if plot:
        from nf_exorobust.report.one_forecast import Day, save_plot

        save_plot(Day(*frames, forecast, status, known.columns, known.main_model), plot)
    return forecast, status


def _running_feeds(past: pd.DataFrame) -> pd.DataFrame:
    """With no future file, the history is the table of feeds too, in the series where it runs on after the target."""
    ends_without_target = past["y"].isna().groupby(past["unique_id"]).transform("last")
    has_target = past["y"].notna().groupby(past["unique_id"]).transform("any")
    return past[ends_without_target & has_target].drop(columns="y")


def _bound(text: str | None, zone: str | None, counts_rows: bool) -> Any:
    if text is None:
        return None
    if text.lower() in DAYS_AHEAD:
        return pd.Timestamp.now(zone).date() + pd.Timedelta(days=DAYS_AHEAD[text.lower()]).to_pytimedelta()
    return int(text) if counts_rows and text.lstrip("-").isdigit() else text
