"""From the clock in a file to the times of the frame: UTC within a day, and the local date for whole days."""

import numpy as np
import pandas as pd

from nf_exorobust.data.files.messages import Note, Question, cell_at, lines_named
from nf_exorobust.data.files.stamps import Numbered, Times
from nf_exorobust.data.steps import all_at_the_clock_of, usual_step

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
SUNDAY, MONTHS_OF_CLOCK_CHANGES = 6, (3, 4, 9, 10)
SHUFFLED = (0.1, 0.9)  # the share of steps that go backwards
SET_TIMEZONE = "Set timezone (--timezone), such as Europe/Berlin"


def whole_days(times: Times, zone: str | None) -> pd.Series | None:
    """The times on a clock by which all rows have one time of day, as days and gas days do. None if there is none."""
    if _share_one_clock(times.written):
        return times.written
    if times.offset is not None and zone and _share_one_clock(local := on_the_wall(times, zone)):
        return local
    return None


def on_the_wall(times: Times, zone: str | None) -> pd.Series:
    """The times as the user's clock shows them."""
    if times.offset is None or zone is None:
        return times.written
    return (times.written - times.offset).dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)


def _share_one_clock(times: pd.Series) -> bool:
    return all_at_the_clock_of(times, times.to_numpy()[0])


def to_utc(times: Times, series: np.ndarray, zone: str | None) -> tuple[pd.Series, list[Note]]:
    """Times within a day as UTC, or as written if no zone is known. NaT for a time that the clock skips.

    `series` numbers the series of each row.
    """
    if times.offset is not None:
        return times.written - times.offset, []
    if zone is None:
        _refuse_changing_days(times)
        return times.written, []
    if times.numbered is Numbered.PERIODS or _overflows(times).any():
        return _counted(times, zone, must_fit=True), []

    utc = _localized(times.written, series, zone)
    if not _oddities(utc, series):
        return utc, []
    # Rows that are stamped with their end meet the change of the clock one step later.
    step = usual_step(times.written)
    readings = [utc, _localized(times.written - step, series, zone) + step]
    if times.numbered is Numbered.HOURS:
        readings.append(_counted(times, zone, must_fit=False))
    utc = min(readings, key=lambda reading: _oddities(reading, series))
    if not (skipped := utc.isna()).any():
        return utc, []
    text = (
        f"Dropped {lines_named(utc.index[skipped])}: {times.written[skipped].iloc[0]} does not exist in {zone}. "
        "If this file does not keep daylight saving, put its zone in the header, as in 'time (UTC+1)'."
    )
    return utc, [Note(text, warns=True)]


def _oddities(utc: pd.Series, series: np.ndarray) -> int:
    """The rows that have no time, or that of another row."""
    repeated = pd.DataFrame({"series": series, "time": utc.array}).duplicated().to_numpy()
    return int((repeated | utc.isna().to_numpy()).sum())


def _end_of_row(times: Times) -> pd.Series:
    """How long after its midnight each numbered hour or period ends."""
    length = pd.Timedelta(minutes=times.period_minutes or 0) if times.numbered is Numbered.PERIODS else pd.Timedelta(0)
    return times.written - times.day + length


def _overflows(times: Times) -> pd.Series:
    return pd.Series(False) if times.numbered is None else _end_of_row(times) > DAY


def _refuse_changing_days(times: Times) -> None:
    """Numbered periods run on through a change of the clock, so such a day needs its zone."""
    if times.day is None:
        return
    day = times.day
    day_length = _end_of_row(times).groupby(day.to_numpy()).transform("max")
    may_change = (day.dt.day_of_week == SUNDAY) & day.dt.month.isin(MONTHS_OF_CLOCK_CHANGES) & (day < day.max())
    if (changes := (day_length > DAY) | (may_change & (day_length == DAY - HOUR))).any():
        hours = day_length[changes].iloc[0] / HOUR
        raise Question(f"{cell_at(day.dt.date, changes)} is a day of {hours:g} hours. {SET_TIMEZONE}.")


def _counted(times: Times, zone: str, must_fit: bool) -> pd.Series:
    """Each numbered hour or period, counted from its local midnight."""

    def midnight(days: pd.Series) -> pd.Series:
        first_pass = np.ones(len(days), dtype=bool)
        return days.dt.tz_localize(zone, ambiguous=first_pass, nonexistent="shift_forward").dt.tz_convert(None)

    assert times.day is not None
    start = midnight(times.day)
    day_length = midnight(times.day + DAY) - start
    is_beyond = _end_of_row(times) > day_length
    if must_fit and is_beyond.any():
        raise ValueError(
            f"{cell_at(times.day.dt.date, is_beyond)} has {day_length[is_beyond].iloc[0] / HOUR:g} hours in {zone}, "
            "and this row lies beyond them. Check timezone (--timezone): Etc/GMT-1 is UTC+1 all year."
        )
    return (start + (times.written - times.day)).mask(is_beyond)


def _localized(written: pd.Series, series: np.ndarray, zone: str) -> pd.Series:
    """The order of the rows tells the two passes through a repeated hour apart."""

    def in_utc(times: pd.Series, first_pass: bool) -> pd.Series:
        passes = np.full(len(times), first_pass)
        return times.dt.tz_localize(zone, ambiguous=passes, nonexistent="NaT").dt.tz_convert(None)

    earlier, later = in_utc(written, True), in_utc(written, False)
    twice = (earlier < later).to_numpy()
    rows = pd.DataFrame({"series": series[twice], "time": written.array[twice]})
    if not rows.duplicated().any():
        return earlier
    steps = written.groupby(series).diff().dropna()
    backwards = (steps[steps != pd.Timedelta(0)] < pd.Timedelta(0)).mean()
    if SHUFFLED[0] < backwards < SHUFFLED[1]:
        where = cell_at(written, pd.Series(twice))
        raise ValueError(f"{where} comes twice, and the rows are too shuffled to tell which is first. Sort them.")
    is_second = np.zeros(len(written), dtype=bool)
    is_second[twice] = rows.duplicated(keep="last" if backwards > 0.5 else "first")
    return earlier.mask(is_second, later)
