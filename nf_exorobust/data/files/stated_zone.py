"""What a header, a title or a row of units says about the clock."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from nf_exorobust.data.files.clocks import SIGNED_HOURS, offset_of
from nf_exorobust.data.files.messages import Note
from nf_exorobust.data.files.names import UTC_WORDS, says
from nf_exorobust.data.files.stamps import NO_OFFSET, Times

_UTC = rf"(?:utc|gmt)(?: ?{SIGNED_HOURS})?"
_IN_A_HEADER = re.compile(_UTC)
_ONE_OF_TWO = re.compile(r"(?:utc|gmt) ?/|/ ?(?:utc|gmt)")  # "GMT/BST" is local time
_IN_A_REMARK = re.compile(rf"(?:|.* in |time ?zone:? ?)({_UTC})")
_STANDARD_TIME = re.compile(r"\blst\b|standard time|\(standard\)")
_WINTER_NAME = re.compile(r"(?<!/)\b(est|cst|mst|pst|cet|mez|eet|wet|aest|nzst)\b(?! ?/)")


class Stated(NamedTuple):
    """Times with the offset that the file states, any that was not applied, and a note on one that is in doubt."""

    times: Times
    unused_offset: pd.Timedelta | None = None
    note: Note | None = None


def with_stated_zone(times: Times, header: str, remarks: Sequence[str], zone: str | None) -> Stated:
    """`header` is that of the times, and `remarks` the cells of titles and units. `zone` is the user's."""
    if times.offset is not None or times.counts_rows:
        return Stated(times)
    if says(header, UTC_WORDS) and not _ONE_OF_TWO.search(header) and (found := _IN_A_HEADER.search(header)):
        return Stated(replace(times, offset=offset_of(found[0])))

    remarks = [remark.lower() for remark in remarks]
    offsets = [offset_of(found[1]) for remark in remarks if (found := _IN_A_REMARK.fullmatch(remark))]
    if offsets and zone is None and offsets[0] != NO_OFFSET:  # nothing needs converting, so local times stay local
        return Stated(times, unused_offset=offsets[0])
    if offsets:
        return Stated(replace(times, offset=offsets[0]))
    return Stated(times) if zone is None else _without_daylight_saving(times, " ".join([header, *remarks]), zone)


def _without_daylight_saving(times: Times, text: str, zone: str) -> Stated:
    """People write "EST" for standard time all year, and also for the clock on the wall."""
    if _STANDARD_TIME.search(text):
        last = times.written.max().tz_localize("UTC").tz_convert(zone)
        return Stated(replace(times, offset=pd.Timedelta(last.utcoffset() - last.dst())))
    if (name := _WINTER_NAME.search(text)) is None or not times.has_clock:
        return Stated(times)
    days = pd.DatetimeIndex(times.written.dt.normalize().unique()).tz_localize("UTC").tz_convert(zone)
    if not any(day.dst() for day in days):
        return Stated(times)
    text = (
        f"The file says {name[1].upper()}, and was read as the clock in {zone}, with daylight saving. If it keeps "
        "standard time all year, write '(standard time)' in the header of its times, or set timezone to a fixed one."
    )
    return Stated(times, note=Note(text, warns=True))
