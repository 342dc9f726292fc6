"""From the clock in a file to the times of the frame: UTC within a day, and the local date for whole days."""

import numpy as np
import pandas as pd

from nf_exorobust.data.files.messages import Note, Question, cell_at, lines_named
from nf_exorobust.data.files.stamps import Numbering, Times
from nf_exorobust.data.steps import DAY, HOUR, all_at_the_clock_of, usual_step

SUNDAY = 6
MONTHS_OF_CLOCK_CHANGES = (3, 4, 9, 10, 11)
SHUFFLED = (0.1, 0.9)  # the share of steps that go backwards
SET_TIMEZONE = "Set timezone (--timezone), such as Europe/Berlin"


def whole_days(times: Times, zone: str | None) -> pd.Series | None:
    """The times on a clock by which all rows have one time of day, as days and gas days do. None if there is none."""
    if not times.has_clock:
        return times.written
    if len(times.written) == 1:  # one time, at which any frequency could stand
        return None
    return next(filter(_share_one_clock, (on_the_wall(times, zone), times.written)), None)


def on_the_wall(times: Times, zone: str | None) -> pd.Series:
    """The times as the user's clock shows them."""
    if times.offset is None or zone is None:
        return times.written
    return (times.written - times.offset).dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)


def _share_one_clock(times: pd.Series) -> bool:
    return all_at_the_clock_of(times, times.to_numpy()[0])


def to_utc(times: Times, tracks: np.ndarray, zone: str | None) -> tuple[pd.Series, list[Note]]:
    """Times within a day as UTC, or as written if no zone is known. NaT for a time that the clock skips.

    `tracks` numbers the rows that belong together, and so should have each time once.
    """
    if times.offset is not None:
        return times.written - times.offset, []
    numbering = times.numbering
    if zone is None:
        if numbering is not None:
            _refuse_changing_days(numbering)
        return times.written, []
    if numbering is not None and (numbering.period_minutes or (numbering.end > DAY).any()):
        return _counted(times.written, numbering, zone, must_fit=True), []

    utc = _localized(times.written, tracks, zone)
    if not _oddities(utc, tracks):
        return utc, []
    # Rows that are stamped with their end meet the change of the clock one step later.
    step = usual_step(times.written)
    readings = [utc, _localized(times.written - step, tracks, zone) + step]
    if numbering is not None:
        readings.append(_counted(times.written, numbering, zone, must_fit=False))
    utc = min(readings, key=lambda reading: _oddities(reading, tracks))
    if not (skipped := utc.isna()).any():
        return utc, []
    text = (
        f"Dropped {lines_named(utc.index[skipped])}: {times.written[skipped].iloc[0]} does not exist in {zone}. "
        "If this file does not keep daylight saving, write '(standard time)' in the header of its times."
    )
    return utc, [Note(text, warns=True)]


def _oddities(utc: pd.Series, tracks: np.ndarray) -> int:
    """The rows that have no time, or that of another row."""
    repeated = pd.DataFrame({"series": tracks, "time": utc.array}).duplicated().to_numpy()
    return int((repeated | utc.isna().to_numpy()).sum())


def _refuse_changing_days(numbering: Numbering) -> None:
    """Numbered periods run on through a change of the clock, so such a day needs its zone."""
    day = numbering.day
    day_length = numbering.end.groupby(day.to_numpy()).transform("max")
    may_change = (day.dt.day_of_week == SUNDAY) & day.dt.month.isin(MONTHS_OF_CLOCK_CHANGES) & (day < day.max())
    if (changes := (day_length > DAY) | (may_change & (day_length == DAY - HOUR))).any():
        hours = day_length[changes].iloc[0] / HOUR
        raise Question(f"{cell_at(day.dt.date, changes)} is a day of {hours:g} hours. {SET_TIMEZONE}.")


def _counted(written: pd.Series, numbering: Numbering, zone: str, must_fit: bool) -> pd.Series:
    """Each numbered hour or period, counted from its local midnight."""

    def midnight(days: pd.Series) -> pd.Series:
        first_pass = np.ones(len(days), dtype=bool)
        return days.dt.tz_localize(zone, ambiguous=first_pass, nonexistent="shift_forward").dt.tz_convert(None)

    start = midnight(numbering.day)
    day_length = midnight(numbering.day + DAY) - start
    is_beyond = numbering.end > day_length
    if must_fit and is_beyond.any():
        where, hours = cell_at(numbering.day.dt.date, is_beyond), day_length[is_beyond].iloc[0] / HOUR
        raise ValueError(
            f"{where} has {hours:g} hours in {zone}, and this row lies beyond them. Check timezone (--timezone): "
            "Etc/GMT-1 is UTC+1 all year."
        )
    return (start + (written - numbering.day)).mask(is_beyond)


def _localized(written: pd.Series, tracks: np.ndarray, zone: str) -> pd.Series:
    """The order of the rows tells the two passes through a repeated hour apart."""

    def in_utc(times: pd.Series, first_pass: bool) -> pd.Series:
        passes = np.full(len(times), first_pass)
        return times.dt.tz_localize(zone, ambiguous=passes, nonexistent="NaT").dt.tz_convert(None)

    earlier, later = in_utc(written, True), in_utc(written, False)
    twice = (earlier < later).to_numpy()
    rows = pd.DataFrame({"series": tracks[twice], "time": written.array[twice]})
    if not rows.duplicated().any():
        return earlier
    steps = written.groupby(tracks).diff().dropna()
    backwards = (steps[steps != pd.Timedelta(0)] < pd.Timedelta(0)).mean()
    if SHUFFLED[0] < backwards < SHUFFLED[1]:
        where = cell_at(written, pd.Series(twice))
        raise ValueError(f"{where} comes twice, and the rows are too shuffled to tell which is first. Sort them.")
    is_second = np.zeros(len(written), dtype=bool)
    is_second[twice] = rows.duplicated(keep="last" if backwards > 0.5 else "first")
    return earlier.mask(is_second, later)
