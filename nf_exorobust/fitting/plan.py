"""What `fit` decides before it trains: the rows to hold back, the seasons, the calendar and the networks."""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.data.calendar import DAYS_IN_A_YEAR, HOLIDAY_LEADS, CalendarColumn, Part, days_per_row
from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.seasons import find_season
from nf_exorobust.serving.calibrating import rows_needed

VALIDATION_SHARE, MOST_VALIDATION_HORIZONS = 0.15, 100
WEEKS_IN_A_YEAR = 52
LONGEST_SEASON_SOUGHT = 400  # rows
YEARS_FOR_TIME_OF_YEAR, YEARS_FOR_TIME_OF_MONTH = 2.0, 1.5
FEWEST_ROWS_OF_HISTORY = 2
MOST_DAYS_FOR_HOLIDAYS = 7  # in one row
MEMBERS, MEMBERS_FOR_FEW_ROWS, FEW_ROWS = 2, 3, 10_000


@dataclass(frozen=True)
class Seasons:
    """Rows in the main season, and in a longer one. Either is None if there is none."""

    short: int | None = None
    long: int | None = None

    @classmethod
    def of(cls, panel: Panel) -> Seasons:
        """Those of the calendar, or else the one that the target shows."""
        grid = panel.roster.grid
        if not grid.seasons:
            longest = min(LONGEST_SEASON_SOUGHT, panel.typical_length // 3)
            return cls(find_season([values[TARGET] for values in panel.real_rows()], max(longest, 2)))
        if grid.slots_per_week is not None and not grid.within_a_day:
            return cls(grid.seasons[0], WEEKS_IN_A_YEAR * grid.seasons[0])
        return cls(*grid.seasons)

    def within(self, rows: int) -> Seasons:
        """Those that a lookback of `rows` holds."""
        return Seasons(*(season if season and season <= rows else None for season in (self.short, self.long)))


def validation_size(panel: Panel, h: int, chosen: int | None) -> int:
    """The last rows of each series, on which choices are made and the guard is calibrated."""
    length = panel.typical_length
    needed = rows_needed(h, panel.sizes[panel.sizes >= length])
    rows = chosen or max(needed, min(int(VALIDATION_SHARE * length), MOST_VALIDATION_HORIZONS * h))
    if rows < needed or length - rows < FEWEST_ROWS_OF_HISTORY + h:
        raise ValueError(
            f"The series have about {length} rows. With h={h}, training needs {FEWEST_ROWS_OF_HISTORY + h} and "
            f"calibration (val_size) at least {needed} more; val_size is {rows}. Add rows, or lower h."
        )
    return rows


def members_for(training: Panel) -> int:
    """The networks that SteadyEx averages. Each costs time, and they differ most where the rows are few."""
    return MEMBERS_FOR_FEW_ROWS if training.sizes.sum() < FEW_ROWS else MEMBERS


def calendar_for(training: Panel, region: str | None) -> list[CalendarColumn]:
    """The cycles that the training rows have gone through often enough to learn them, and the holidays."""
    roster, grid = training.roster, training.roster.grid
    if grid.counts_rows:
        if region:
            raise ValueError(f"holidays={region!r} needs dates, and {roster.columns.time!r} counts rows. Leave it out.")
        return []
    if region and days_per_row(grid) > MOST_DAYS_FOR_HOLIDAYS:
        raise ValueError(f"holidays={region!r} is for rows of a week or less, and freq is {grid.freq!r}. Leave it out.")
    longest = training.sizes.argmax()
    first, last = roster.times(longest, np.array([training.first[longest], training.ends[longest]]))
    parts = _cycles(grid, years=(last - first).days / DAYS_IN_A_YEAR)
    zone = grid.zone or getattr(roster.zone, "key", None) or getattr(roster.zone, "zone", None) or ""
    holidays = [CalendarColumn(part, zone, region) for part in HOLIDAY_LEADS] if region else []
    return [*(CalendarColumn(part, zone) for part in parts), *holidays]


def has_unjudged_events(calendar: list[CalendarColumn], grid: Grid, val_size: int) -> bool:
    """Whether the calendar has events of the year, and the validation rows are too few to hold them all."""
    if not any(column.part is Part.TIME_OF_YEAR or column.part in HOLIDAY_LEADS for column in calendar):
        return False
    rows_per_day = grid.seasons[0] if grid.within_a_day and grid.seasons else 1
    return val_size / rows_per_day * days_per_row(grid) < DAYS_IN_A_YEAR


def _cycles(grid: Grid, years: float) -> list[Part]:
    days = days_per_row(grid)
    is_there = {
        Part.TIME_OF_DAY: grid.within_a_day,
        Part.WEEKDAY: days == 1,
        Part.TIME_OF_MONTH: days == 1 and not grid.within_a_day and years >= YEARS_FOR_TIME_OF_MONTH,
        Part.TIME_OF_YEAR: days < DAYS_IN_A_YEAR - 1 and years >= YEARS_FOR_TIME_OF_YEAR,
    }
    return [part for part, wanted in is_there.items() if wanted]
