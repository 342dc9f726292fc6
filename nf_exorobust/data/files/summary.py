"""What was understood of some files, as plain values."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.files.one_file import OneFile
from nf_exorobust.data.files.options import Reading
from nf_exorobust.data.files.series import Understood
from nf_exorobust.data.frames import KEYS, Freq, infer_freq
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.holes import refuse_mostly_absent
from nf_exorobust.data.panel import place_whole_frame

SERIES_NAMED = 3
NUMBERS, LABELS, EVENTS = "numbers", "labels", "events"


@dataclass(frozen=True)
class FileSummary:
    """One file. `notes` name the lines that were dropped, among other things."""

    path: str
    time_columns: list[str]
    time_format: str
    zone: str
    id_columns: list[str]
    notes: list[str]


@dataclass(frozen=True)
class ColumnSummary:
    """One column of values. `holes` counts its empty cells."""

    name: str
    type: str
    holes: int
    values: str


@dataclass(frozen=True)
class Steps:
    """The grid of the rows, and how many of its times have none."""

    freq: Freq
    closed: str | None
    absent_rows: int


@dataclass(frozen=True)
class Summary:
    """The joined files. If their times have no grid, `steps` is None and `problem` says why."""

    files: list[FileSummary]
    rows: int
    first: str
    last: str
    series: int
    some_series: list[str]
    steps: Steps | None
    problem: str | None
    columns: list[ColumnSummary]
    notes: list[str]

    def as_document(self) -> dict[str, Any]:
        """For JSON."""
        return asdict(self)


def summarise(understood: Understood, reading: Reading, freq: Freq | None = None) -> Summary:
    """`freq` is the user's own, if any."""
    frame, within_a_day = understood.frame, bool(understood.spelling.within_a_day)
    try:
        steps, problem = _steps(frame, freq, reading.timezone), None
    except ValueError as error:
        steps, problem = None, str(error)
    is_utc = within_a_day and (reading.timezone or understood.spelling.has_offsets)
    suffix = " UTC" if is_utc else ""
    first, last = (_time_text(time) + suffix for time in (frame["ds"].min(), frame["ds"].max()))
    series = frame["unique_id"].unique()
    target_name = {"y": ", ".join(reading.targets)} if reading.targets else {}
    return Summary(
        files=[_about_file(file, reading.timezone, within_a_day) for file in understood.files],
        rows=len(frame),
        first=first,
        last=last,
        series=len(series),
        some_series=series[:SERIES_NAMED].tolist(),
        steps=steps,
        problem=problem,
        columns=[
            _about_column(frame[name], target_name.get(name, name), is_events=name in understood.events)
            for name in frame.columns[len(KEYS) :]
        ],
        notes=[note.text for note in understood.notes],
    )


def _time_text(time: Any) -> str:
    return str(time).removesuffix(":00").removesuffix(" 00:00") if isinstance(time, pd.Timestamp) else str(time)


def _steps(frame: pd.DataFrame, freq: Freq | None, zone: str | None) -> Steps:
    freq = freq or infer_freq(frame)
    grid = Grid.of(freq, zone).with_closures_of(pd.Index(frame["ds"]))
    roster, readings = place_whole_frame(frame, Columns(), grid)
    refuse_mostly_absent(roster, readings, each_series=False)
    extent = readings.extent(len(roster.ids))
    closed = None
    if grid.open_slots is not None:
        closed = f"{len(grid.open_slots)} of a week's {grid.slots_per_week} steps have rows"
    return Steps(freq, closed, absent_rows=int(extent.sizes.sum()) - len(readings))


def _about_file(file: OneFile, zone: str | None, within_a_day: bool) -> FileSummary:
    times = file.axis.times
    if times.counts_rows:
        clock = "none"
    elif not within_a_day:
        clock = "none needed: whole days stay local"
    elif times.offset is not None:
        clock = "stated in the file"
    else:
        clock = zone or "not stated, so times stay as written"
    unused = [f"Left out the dates in {name!r}." for name in file.axis.unused if name not in file.values]
    notes = [*(note.text for note in file.notes), *unused]
    return FileSummary(str(file.path), file.axis.columns, times.form, clock, file.id_columns, notes)


def _about_column(values: pd.Series, name: str, is_events: bool) -> ColumnSummary:
    holes = int(values.isna().sum())
    if holes == len(values):
        return ColumnSummary(name, NUMBERS, holes, "none")
    if values.dtype.kind == "f":
        return ColumnSummary(
            name, EVENTS if is_events else NUMBERS, holes, f"{values.min():,.7g} to {values.max():,.7g}"
        )
    return ColumnSummary(name, EVENTS if is_events else LABELS, holes, f"{values.nunique():,} different")
