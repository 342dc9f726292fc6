"""Which of several columns of dates is the time."""

import re
from collections.abc import Callable

import pandas as pd

from nf_exorobust.data.files.cells import sample_of
from nf_exorobust.data.files.clocks import LARGEST_OFFSET
from nf_exorobust.data.files.messages import Question
from nf_exorobust.data.files.names import UTC_WORDS, says, says_start, words_of
from nf_exorobust.data.files.options import Reading, Spelling
from nf_exorobust.data.files.stamps import Times, read_stamps
from nf_exorobust.data.steps import MOSTLY_EVEN, evenness

# These say when a row was made, and not what time it is about.
REMARK_WORDS = frozenset({"issued", "issue", "created", "updated", "modified", "published", "publish", "evaluated"})
REMARK_WORDS |= {"run", "reference"}
_END_WORD = re.compile(r"to|bis|fin|hasta|until|stop|.*end(e|ing|date|time)?")


def choose_dates(columns: pd.DataFrame, reading: Reading, known: Spelling) -> str:
    """By their headers, or else the one that says all that the others do."""
    names = list(columns)
    rules: list[Callable[[str], bool]] = [
        lambda name: len(set(sample_of(columns[name]))) > 1,  # not the day of the export
        lambda name: says(name, UTC_WORDS) and not says(name, REMARK_WORDS),
        lambda name: says_start(name) and all(_is_end_or_remark(other) for other in names if other != name),
    ]
    for rule in rules:
        if len(names) > 1:
            names = [name for name in names if rule(name)] or names
    chosen = names[0] if len(names) == 1 else _fullest(columns[names], reading, known)
    if chosen is None:
        shown = " and ".join(f"{name!r} ({str(columns[name].iloc[0]).strip()})" for name in names)
        raise Question(
            f"Line {columns.index[0]} has dates in {shown}. Name the one to forecast over with time_col (--time)."
        )
    return chosen


def _is_end_or_remark(name: str) -> bool:
    return says(name, REMARK_WORDS) or any(map(_END_WORD.fullmatch, words_of(name)))


def _fullest(columns: pd.DataFrame, reading: Reading, known: Spelling) -> str | None:
    """The column from which the others follow, leaving aside uneven ones such as the time of sunrise."""
    try:
        candidates = {name: read_stamps(cells, reading, known) for name, cells in columns.items()}
    except ValueError:
        return None
    even = {name: times for name, times in candidates.items() if evenness(times.written) > MOSTLY_EVEN}
    candidates = even or candidates
    for name in sorted(candidates, key=lambda name: candidates[name].offset is None):
        if all(_says_all_of(candidates[name], other) for other in candidates.values()):
            return name
    return None


def _says_all_of(times: Times, other: Times) -> bool:
    """Whether `other` holds the same times, or only their days or months."""
    mine, theirs = times.written, other.written
    if times.offset is not None and other.offset is not None and mine.nunique() >= theirs.nunique():
        return bool((mine - times.offset == theirs - other.offset).all())
    if times.offset is not None and other.has_clock:
        shifts = (mine - theirs).drop_duplicates()  # to local time: one for the winter and one for the summer
        return len(shifts) <= 2 and bool((shifts.abs() <= LARGEST_OFFSET).all())
    days = mine.dt.normalize()
    months = days - pd.to_timedelta(days.dt.day - 1, unit="D")
    is_finer = mine.nunique() > theirs.nunique()
    return any((theirs == same).all() for same in ([mine, days, months] if is_finer else [mine]))
