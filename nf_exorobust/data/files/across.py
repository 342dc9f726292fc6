"""Tables whose headers are months, hours, dates or steps."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nf_exorobust.data.files.cells import as_text, looks_like_date, month_number
from nf_exorobust.data.files.header import TIMES_IN_A_HEADER, years_among
from nf_exorobust.data.files.messages import Note
from nf_exorobust.data.files.names import matching
from nf_exorobust.data.files.time_parts import LONGEST_DAY, SHORTEST_DAY, Part, part_named
from nf_exorobust.data.frames import TEXT

VALUE = "value"
_HOUR = re.compile(r"(?:h|he|hr|hour)?[ _]?((\d\d?)(?::\d\d|[abx])?)")
_SPARE_HOUR = r"25|\d+[bx]"  # filled once a year
_STEP = re.compile(r"d_(\d+)")


def unfolded(cells: pd.DataFrame, wanted: Sequence[str]) -> tuple[pd.DataFrame, list[Note]]:
    """Such a table with a row for each cell. Others stay as they are."""
    part, across = _times_in_header(list(cells.columns))
    if not across or any(matching(name, across) for name in wanted):  # numbered series, not hours
        return cells, []
    kept = cells.drop(columns=[*across, part, VALUE], errors="ignore")
    rows = kept.iloc[np.repeat(np.arange(len(cells)), len(across))]
    values = cells[list(across)].apply(as_text).to_numpy().ravel()
    long = rows.assign(**{part: np.tile(list(across.values()), len(cells)), VALUE: values}).astype({VALUE: TEXT})
    if part == "hour":
        long = long[~(long[part].str.fullmatch(_SPARE_HOUR) & (long[VALUE] == "")).to_numpy()]
    return long, [Note(f"Each {part} has a column. Their cells are the column {VALUE!r}.")]


def _times_in_header(headers: list[str]) -> tuple[str, dict[str, str]]:
    """A name for the column that those headers become, and each one's cell in it."""
    if len(headers) < TIMES_IN_A_HEADER:
        return "", {}
    months = {name: str(number) for name in headers if (number := month_number(name))}
    if len(set(months.values())) == len(months) == 12 and Part.YEAR in map(part_named, headers):
        return "month", months
    hours = {name: found for name in headers if (found := _HOUR.fullmatch(name))}
    if len(hours) >= SHORTEST_DAY and max(int(found[2]) for found in hours.values()) <= LONGEST_DAY:
        return "hour", {name: found[1] for name, found in hours.items()}
    others = {
        "date": {name: name.upper() for name in headers if looks_like_date(name)},
        "year": {name: name for name in years_among(headers)},
        "step": {name: found[1] for name in headers if (found := _STEP.fullmatch(name))},
    }
    return next(((part, across) for part, across in others.items() if len(across) >= TIMES_IN_A_HEADER), ("", {}))
