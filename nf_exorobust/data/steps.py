"""The steps between times."""

import numpy as np
import pandas as pd

DAY = np.timedelta64(1, "D")
HOUR = np.timedelta64(1, "h")
MOSTLY_EVEN = 0.5  # see `evenness`
SHORTEST_MONTH, DAYS_IN_A_MONTH = 28 * DAY, 30.44


def _steps(times: pd.Series) -> np.ndarray:
    return np.diff(np.unique(times.to_numpy()))


def _commonest(steps: np.ndarray) -> np.timedelta64:
    values, counts = np.unique(steps, return_counts=True)
    return values[counts.argmax()]


def usual_step(times: pd.Series) -> pd.Timedelta:
    """The commonest step between these times, in whatever order they come. Zero if there is only one."""
    steps = _steps(times)
    return pd.Timedelta(_commonest(steps) if len(steps) else 0)


def all_at_the_clock_of(times: pd.Series, moment: np.datetime64) -> bool:
    """Whether every time is a whole number of days from `moment`. The first two rows usually show that it is not."""
    moments = times.to_numpy()
    return not any(((rows - moment) % DAY).any() for rows in (moments[:2], moments))


def evenness(times: pd.Series) -> float:
    """The share of steps that are the usual one, if that is months, days or an even part of a day. Else 0."""
    steps = _steps(times)
    if not len(steps):
        return 0.0
    months = np.round(steps / DAY / DAYS_IN_A_MONTH)
    steps = np.where(steps >= SHORTEST_MONTH, months.astype(int) * SHORTEST_MONTH, steps)
    usual = _commonest(steps)
    return 0.0 if usual % DAY and DAY % usual else float((steps == usual).mean())


def monthly_freq(times: pd.Series, step: pd.Timedelta) -> str | None:
    """The frequency of rows that are `step` apart, if each has the same place in its month."""
    days = pd.DatetimeIndex(times.unique()).tz_localize(None).normalize()
    if step < SHORTEST_MONTH:
        is_twice_a_month = step > 12 * DAY and set(days.day) == {1, 15} and len(days) > 2
        return "SMS" if is_twice_a_month else None
    months = round(step.days / DAYS_IN_A_MONTH)
    if days.day.nunique() == 1 and not days.is_month_end.all():  # `Grid` keeps the day of the month
        return pd.offsets.MonthBegin(months).freqstr
    for kind in (pd.offsets.MonthEnd, pd.offsets.BusinessMonthEnd, pd.offsets.BusinessMonthBegin):
        if all(map(kind().is_on_offset, days)):
            return kind(months).freqstr
    return None
