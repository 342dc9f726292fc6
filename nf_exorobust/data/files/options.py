"""What the user says about files, and what earlier files have shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nf_exorobust.data.frames import listed
from nf_exorobust.data.grid import check_zone

WAYS_TO_MERGE = ("first", "last", "mean", "sum")


@dataclass(frozen=True)
class Reading:
    """The options of `read_series`, which describes them. One that is None is worked out from the file."""

    target: Sequence[str] | None = None
    time_col: str | Sequence[str] | None = None
    id_col: str | Sequence[str] | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    header: int | None = None
    time_format: str | None = None
    no_value: Sequence[str | float] | None = None
    categories: Sequence[str] | None = None
    events: Sequence[str] | None = None
    repeats: str | None = None
    absent_is_zero: bool | None = None

    def __post_init__(self) -> None:
        check_zone(self.timezone)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}.")
        if self.separator is not None and not (len(self.separator) == 1 and self.separator.isascii()):
            raise ValueError(f"separator must be one character, such as ';', got {self.separator!r}.")
        if self.header is not None and not (isinstance(self.header, int) and self.header >= 1):
            raise ValueError(f"header must be a line number, counted from 1, got {self.header!r}.")
        if self.repeats not in (None, *WAYS_TO_MERGE):
            raise ValueError(f"repeats must be one of {', '.join(WAYS_TO_MERGE)}, got {self.repeats!r}.")

    @property
    def targets(self) -> list[str]:
        """The names of the target columns. A file of future feeds has none."""
        return listed(self.target)

    def without_target(self) -> Reading:
        """For a file of future feeds."""
        return replace(self, target=None)


@dataclass(frozen=True)
class Spelling:
    """What earlier files showed. It settles what a later, shorter one leaves open, and never overrules it.

    Attributes:
        date_format: Such as "%d/%m/%Y".
        decimal: The decimal mark.
        period_minutes: The length of a numbered period of the day.
        id_columns: Those that name the series.
        within_a_day: Whether rows are less than a day apart.
        has_offsets: Whether such rows say how far they are from UTC.
        month_day: The day to which the uneven dates of monthly rows were moved. 31 is the month's end.
    """

    date_format: str | None = None
    decimal: str | None = None
    period_minutes: int | None = None
    id_columns: Sequence[str] = ()
    within_a_day: bool | None = None
    has_offsets: bool | None = None
    month_day: int | None = None
