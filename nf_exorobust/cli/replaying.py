"""What `exorobust backtest` does with its files. The slow imports wait until those are read."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nf_exorobust.cli.files import print_warnings, read_for_training
from nf_exorobust.cli.future import read_future
from nf_exorobust.cli.options import EpisodeText
from nf_exorobust.data.bounds import Bounds
from nf_exorobust.data.files import Reading, Request, Understood
from nf_exorobust.data.storage import csv_text, write_atomically

if TYPE_CHECKING:
    from nf_exorobust.evaluation import Results

ISSUE_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T_ ](\d\d)[-:]?(\d\d)")  # in a file's name
TIME_COLUMNS = ("cutoff", "ds", "first", "last")


def replay_files(
    files: Sequence[Path],
    issued: Sequence[Path],
    reading: Reading,
    episodes: Sequence[EpisodeText],
    options: dict[str, Any],
) -> Results:
    """Call `backtest` with these `options`."""
    history = read_for_training(files, reading, options)
    print_warnings(history)
    df = history.frame
    issues = _read_issues(issued, reading, options["futr_exog_list"], history) if issued else None

    from nf_exorobust.evaluation import backtest
    from nf_exorobust.faults import Episode
    from nf_exorobust.faults.suites import aimed_at

    counts_rows = pd.api.types.is_numeric_dtype(df["ds"])
    lasting = [
        Episode(aimed_at(one.fault, one.feeds), one.horizons, int(one.start) if counts_rows else one.start)
        for one in episodes
    ]
    return backtest(df, issued=issues, episodes=lasting, timezone=reading.timezone, name=files[0].stem, **options)


def _read_issues(paths: Sequence[Path], reading: Reading, feeds: list[str], history: Understood) -> pd.DataFrame:
    """Each file is a future file of `predict`. A folder stands for the files in it."""
    files = [file for path in paths for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])]
    if not files:
        raise ValueError(f"--issued names {list(map(str, paths))}, which hold no files.")
    df = history.frame
    numeric = [name for name in feeds if df[name].dtype.kind == "f"]
    request = Request(feeds, numeric, refuses_junk=False, refuses_odd_tables=False, shares_options=True)
    reading = replace(reading, events=history.events, categories=[name for name in feeds if name not in numeric])
    issues = []
    for file in files:
        if (found := ISSUE_TIME.search(file.name)) is None:
            raise ValueError(f"The name of {file} must say when it was issued, as 2024-11-04T09-30.csv does.")
        cutoff = Bounds("{} {}:{}".format(*found.groups()), None).in_zone(reading.timezone).start
        rows, damage = read_future(file, df["unique_id"], reading, request, history.spelling)
        if rows is None:  # as on the day, an earlier issue has to do
            print(f"Note: {damage or f'{file} is empty.'}", file=sys.stderr)
            continue
        issues.append(rows.assign(cutoff=cutoff.tz_convert(None) if reading.timezone else cutoff))
    if not issues:
        raise ValueError(f"None of the files in --issued can be read. The first is {files[0]}.")
    return pd.concat(issues)


def save_tables(results: Results, forecasts: Path | None, status: Path | None) -> None:
    """With times in the user's zone, as `predict` writes them."""
    zone = results.meta["overview"]["timezone"]
    for path, table in ((forecasts, results.forecasts), (status, results.status)):
        if zone and len(table):
            times = table.filter(TIME_COLUMNS).apply(pd.to_datetime, utc=True)
            table = table.assign(**{name: times[name].dt.tz_convert(zone) for name in times})
        if path:
            write_atomically(path, csv_text(table).encode())


def summary_lines(results: Results) -> list[str]:
    """The report's opening, and the errors."""
    from nf_exorobust.report.opening import opening

    errors = results.table("mae").T.rename_axis(index=None, columns="MAE").to_string()
    return [*opening(results), *results.meta["notes"], "", errors]
