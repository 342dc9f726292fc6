"""The time of day in a cell, and what may follow it: an offset from UTC, or the end of a range."""

import re

import pandas as pd

from nf_exorobust.data.files.cells import Distinct, extract
from nf_exorobust.data.files.messages import cell_at
from nf_exorobust.data.steps import DAY

_HALF_OF_DAY = "[ \u202f]?[AaPp][.]?[Mm][.]?"
CLOCK = rf"\d{{1,2}}(?:[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_HALF_OF_DAY})?|{_HALF_OF_DAY})"
SIGNED_HOURS = "[+\u2212-] ?[0-9]{1,2}(?:[.]5|:?[0-9]{2})?"
LARGEST_OFFSET = pd.Timedelta(hours=14)
SECONDS_IN_A_DAY = 24 * 3600
# Hours ahead of UTC. Names that several places share, such as CST and IST, are left to `timezone`.
ZONE_NAMES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2}
ZONE_NAMES |= {"EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
ZONE_NAMES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}

_CLOCK_PARTS = re.compile(r"(\d+)(?:[:h](\d\d))?(?::(\d\d(?:[.,]\d+)?))?\s?([ap])?")
_OFFSET = re.compile(rf"(?:UTC|GMT)? ?({SIGNED_HOURS})", re.IGNORECASE)
_ZONE = rf"(?:(?:UTC|GMT) ?{SIGNED_HOURS})|[+-]\d\d?(?::?\d\d)?|[A-Z]{{1,4}}|Uhr|h"
_END_OF_RANGE = r" ?(?:-|\x{2013}|/|to|bis) ?(?:\pL+,? )?\d.*"
_AFTER_THE_CLOCK = rf"^(?P<matched> ?[(\[]?(?P<zone>{_ZONE})?[)\]]?\*?(?: [A-Z]{{3,4}})?(?:{_END_OF_RANGE})?)$"


def read_clocks(cells: pd.Series) -> pd.Series:
    """The time since midnight. An empty cell is midnight, and 24:00 the next one."""
    distinct = Distinct.of(cells)
    seconds = pd.Series(list(map(_seconds, distinct.cells.tolist())), distinct.cells.index, dtype=float)
    if seconds.isna().any():
        raise ValueError(f"{cell_at(distinct.cells, seconds.isna())} is no time of day. Fix or remove that line.")
    return distinct.to_rows((seconds * 1e6).round().astype("int64").astype("timedelta64[us]"))


def _seconds(cell: str) -> float | None:
    if (found := _CLOCK_PARTS.match(cell.lower() or "0")) is None:
        return None
    hour, minute, second = int(found[1]), int(found[2] or 0), float((found[3] or "0").replace(",", "."))
    if half := found[4]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (half == "p")
    seconds = 3600 * hour + 60 * minute + second
    return seconds if minute < 60 and second < 60 and seconds <= SECONDS_IN_A_DAY else None


def offset_of(zone: str) -> pd.Timedelta | None:
    """How far "+01:00", "UTC+1" or "CET" is ahead of UTC."""
    if (found := _OFFSET.fullmatch(zone)) is None:
        hours = ZONE_NAMES.get(zone.strip().upper())
        return None if hours is None else pd.Timedelta(hours=hours)
    sign, digits = found[1][0], re.sub(r"\D", "", found[1].replace(".5", "30"))
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    size = pd.Timedelta(hours=hours, minutes=minutes)
    if size > LARGEST_OFFSET:
        return None
    return size if sign == "+" else -size


def read_offsets(tails: pd.Series, clocks: pd.Series, written: pd.Series) -> pd.Series | None:
    """Each row's offset from UTC, if all have one. `tails` follow the `clocks` in the cells `written`."""
    if not (tails != "").any():
        return None
    parts = extract(tails, _AFTER_THE_CLOCK)
    if (unread := parts["matched"] != tails).any():
        raise ValueError(f"{cell_at(written, unread)} has text after its time. Set time_format (--time-format).")
    zones = parts["zone"]
    if _end_ranges(zones, clocks):
        return None
    distinct = Distinct.of(zones)
    offsets = distinct.to_rows(pd.Series(list(map(offset_of, distinct.cells.tolist())), dtype="timedelta64[us]"))
    if offsets.notna().all():
        return offsets
    if distinct.cells.str.contains(r"\d|^Z$|UTC").any():
        raise ValueError(f"{cell_at(written, offsets.isna())} has no UTC offset, though others have. Give all or none.")
    return None  # names on a few rows only mark the hour that comes twice


def _end_ranges(zones: pd.Series, clocks: pd.Series) -> bool:
    """Whether the "-01:00" of "00:00-01:00" is an end, which moves on with the clock, and not an offset."""
    if zones.nunique() < 2 or not zones.str.fullmatch(r"-\d\d?(:\d\d)?").all():
        return False
    lengths = (read_clocks(zones.str.removeprefix("-")) - clocks) % DAY
    return bool((lengths == lengths.mode().iloc[0]).mean() > 0.5 and zones.nunique() >= clocks.nunique() - 1)
