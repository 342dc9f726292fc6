"""Dates that are all valid, and yet are not the ones that were meant."""

import numpy as np
import pandas as pd

from nf_exorobust.data.files.messages import cell_at

ROWS_LOOKED_AT = 100_000
MONTHS_IN_A_YEAR = 12
FEWEST_SEASONS = 3
SWAPS_BY_CHANCE = 2  # so few stray rows may fall into order when they are swapped
FEWEST_IN_JANUARY = 3  # days in each year; one is a yearly series


def refuse_damaged_dates(times: pd.Series, cells: pd.Series) -> None:
    """`times` were read from `cells`."""
    days = times.head(ROWS_LOOKED_AT).dt.normalize().drop_duplicates()
    if not _is_in_order(days):
        _refuse_swapped(days, cells)
    _refuse_months_as_days(days, cells)
    _refuse_seasons(days, cells)


def _is_in_order(days: pd.Series) -> bool:
    return days.is_monotonic_increasing or days.is_monotonic_decreasing


def _refuse_swapped(days: pd.Series, cells: pd.Series) -> None:
    """A spreadsheet in another country's format swaps the day and the month wherever the day is 12 or less."""
    can_swap = days.dt.day <= MONTHS_IN_A_YEAR
    month, day = days.dt.month.mask(can_swap, days.dt.day), days.dt.day.mask(can_swap, days.dt.month)
    swapped_back = pd.to_datetime({"year": days.dt.year, "month": month, "day": day})
    is_more_compact = np.ptp(swapped_back.to_numpy()) < np.ptp(days.to_numpy())
    is_no_chance = can_swap.sum() > SWAPS_BY_CHANCE or is_more_compact
    if is_no_chance and not can_swap.all() and _is_in_order(swapped_back):
        where = cell_at(cells.loc[days.index], swapped_back != days)
        raise ValueError(
            f"{where} seems to have its day and month swapped, as a spreadsheet does with foreign dates: the rows are "
            "in order only if every day up to 12 is swapped back. Use the file as it was downloaded. If the dates are "
            "right, sort the rows by them."
        )


def _refuse_months_as_days(days: pd.Series, cells: pd.Series) -> None:
    """The same swap turns the first of each month into the first twelve days of January."""
    if not np.all((days.dt.month == 1) & (days.dt.day <= MONTHS_IN_A_YEAR)):
        return
    years = days.dt.year.nunique()
    if years > 1 and len(days) >= FEWEST_IN_JANUARY * years:
        where = cell_at(cells.loc[days.index], days.dt.day > 1)
        raise ValueError(
            f"{where} seems to have its day and month swapped: every year has only the first days of January. Check "
            "dayfirst (--dayfirst, --monthfirst), or give the true order in time_format (--time-format '%Y-%d-%m')."
        )


def _refuse_seasons(days: pd.Series, cells: pd.Series) -> None:
    if len(days) < FEWEST_SEASONS or len(days) > MONTHS_IN_A_YEAR:
        return
    if np.all((days.dt.day == 1) & (days.dt.month == (days.dt.year + 1) % 100)):
        where = cell_at(cells, cells.notna())
        raise ValueError(f"{where} seems to be a season of two years, and no month. Keep only the first year.")
