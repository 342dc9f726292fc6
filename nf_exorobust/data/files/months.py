"""Monthly rows whose day wanders, as the last trading day does."""

import pandas as pd

from nf_exorobust.data.steps import SHORTEST_MONTH, monthly_freq

WANDERING = 6  # days
MONTH_END = 31
FEWEST_MONTHS = 4


def common_day(days: pd.Series, known: int | None) -> int | None:
    """The day of the month to move these dates to. None if they are not monthly, or are regular as they are."""
    distinct = days.drop_duplicates()
    day = distinct.dt.day
    if day.max() - day.min() > WANDERING or (known is not None and abs(day.median() - known) > WANDERING):
        return None
    if known is not None:
        return known
    step = distinct.sort_values().diff().median()
    is_whole_weeks = distinct.dt.day_of_week.nunique() == 1 and distinct.sort_values().diff().nunique() == 1
    if len(distinct) < FEWEST_MONTHS or step < SHORTEST_MONTH or is_whole_weeks or monthly_freq(distinct, step):
        return None
    return MONTH_END if day.max() > SHORTEST_MONTH.astype(int) else int(day.mode().iloc[0])


def on_day(days: pd.Series, day: int) -> pd.Series:
    """Each date moved within its month."""
    return days + pd.to_timedelta(days.dt.days_in_month.clip(upper=day) - days.dt.day, unit="D")
