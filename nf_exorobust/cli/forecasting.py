"""What `exorobust predict` does with its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nf_exorobust.cli.files import Wanted, load_guard, named_as_fitted, print_warnings
from nf_exorobust.cli.future import read_future
from nf_exorobust.cli.reading_options import Given
from nf_exorobust.data.bounds import Bounds
from nf_exorobust.data.files import Request, read_files

DAYS_AHEAD = {"today": 0, "tomorrow": 1}


def forecast_files(
    folder: Path,
    history: Sequence[Path],
    future: Path | None,
    given: Given,
    level: list[float] | None,
    start: str | None,
    end: str | None,
    plot: Path | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The guarded forecast and its status, with a picture of them at `plot`."""
    wanted = Wanted.by(folder, given)
    reading, zone = wanted.reading, wanted.reading.timezone
    request = Request(
        [*wanted.feeds, *wanted.static],
        wanted.numeric,
        refuses_junk=False,
        refuses_odd_tables=False,
        shares_options=True,
    )
    understood = read_files(history, reading, request, wanted.spelling)
    print_warnings(understood)
    past, spelling = understood.frame, understood.spelling
    fewest_rows = 0 if start or end else wanted.h - wanted.grid.rows_per_hour
    ahead, damage = read_future(future, past["unique_id"], reading, request, spelling, fewest_rows)
    if ahead is None:
        ahead = _running_feeds(past)

    guard = load_guard(folder)
    known = guard.calibration
    if (start or end) and known.grid.within_a_day and spelling.has_offsets and not zone:
        raise ValueError("The times have UTC offsets, so say in which zone the period is meant, with --timezone.")
    first, last = (_bound(text, zone, known.grid.counts_rows) for text in (start, end))
    if zone and known.grid.within_a_day:
        past, ahead = (
            frame.assign(ds=frame["ds"].dt.tz_localize("UTC").dt.tz_convert(zone)) for frame in (past, ahead)
        )
        first, last = Bounds(first, last).in_zone(zone)
    frames = named_as_fitted(past, guard), named_as_fitted(ahead, guard)
    forecast, status = guard.predict(*frames, level, start=first, end=last)
    cut_off = [f"{file.path}: Line {file.table.cut_at} is cut off." for file in understood.files if file.table.cut_at]
    status = _with_broken_files(status, cut_off, damage)
    if plot:
        from nf_exorobust.report.one_forecast import Day, save_plot

        save_plot(Day(*frames, forecast, status, known.columns, known.main_model), plot)
    return forecast, status


def _with_broken_files(status: pd.DataFrame, of_history: list[str], of_future: str | None) -> pd.DataFrame:
    """The status, with a first row for each broken file. Those rows name no series."""
    from nf_exorobust.serving.status import Row, Severity, as_table

    broken = [(f"left out that line. {cause}", Severity.MINOR) for cause in of_history]
    if of_future:
        broken.append((f"forecast without it. {of_future}", Severity.MAJOR))
    if not broken:
        return status
    rows = [Row("", "", "broken_file", action, severity=severity.value) for action, severity in broken]
    return as_table([*rows, *map(Row._make, status.itertuples(index=False))], status.columns[0])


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
