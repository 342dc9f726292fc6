"""What a code such as -999 means, and what a blank does."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from nf_exorobust.data.files.messages import Note, lines_named
from nf_exorobust.data.files.names import says
from nf_exorobust.data.frames import listed
from nf_exorobust.data.nines import lone_nines

NO_EVENT = "none"
EVENT_WORDS = frozenset({"event", "events", "promo", "promotion", "holiday", "holidays", "campaign", "discount"})
EVENT_WORDS |= {"markdown", "offer", "deal", "coupon", "strike", "feiertag", "aktion", "rabatt", "ferie", "festivo"}
SPARSE = 0.5  # of the rows are blank
FEWEST_EVENTS, MOST_KINDS_OF_EVENT = 3, 10


def without_codes(
    values: pd.Series, name: str, series: np.ndarray, no_value: Sequence[str | float] | None
) -> tuple[pd.Series, list[Note]]:
    """A column of floats with NaN for its codes.

    Those are lone rows of nines, unless `no_value` lists numbers or is empty.
    """
    numbers, codes = values.to_numpy(), _numbers_among(listed(no_value))
    is_told = no_value is not None and (bool(codes) or not listed(no_value))
    is_code = np.isin(numbers, codes) if is_told else lone_nines(numbers, series)
    if not is_code.any():
        return values, []
    found = " and ".join(f"{code:.10g}" for code in np.unique(numbers[is_code]))
    text = f"Took {found} in {name!r} for no value, on {lines_named(values.index[is_code])}."
    if not is_told:
        text += " If that is real, set no_value=[] (--no-value '')."
    return values.mask(is_code), [Note(text, warns=not is_told)]


def _numbers_among(no_value: Sequence[str | float]) -> list[float]:
    numbers = []
    for word in listed(no_value):
        with suppress(ValueError):
            numbers.append(float(word))
    return numbers


def lists_events(values: pd.Series) -> bool:
    """Whether a column is filled in only when something happens, so that a blank is no hole."""
    is_filled = ~values.array.isna()
    if is_filled.all() or not is_filled.any():
        return False
    is_named, is_sparse = says(str(values.name), EVENT_WORDS), is_filled.mean() <= 1 - SPARSE
    starts = np.flatnonzero(np.diff(is_filled.astype(int), prepend=0) > 0)
    if values.dtype.kind != "f":
        starts_late_or_ends_early = len(starts) == 1 and (is_filled[0] or is_filled[-1])
        return is_named or (is_sparse and not starts_late_or_ends_early)
    kinds = values[is_filled].unique()
    if (kinds == 0).any():  # it has its own way to say "none"
        return False
    has_few_kinds = len(kinds) <= min(MOST_KINDS_OF_EVENT, is_filled.sum() / 2)
    if (kinds == 1).all() or (is_named and (is_sparse or has_few_kinds)):
        return True
    is_slower_feed = len(set(np.diff(starts))) == 1 or is_filled[0]
    return is_sparse and has_few_kinds and len(starts) >= FEWEST_EVENTS and not is_slower_feed


def with_no_event(values: pd.Series) -> pd.Series:
    """0 or "none" where a column of events is blank."""
    return values.fillna(0.0 if values.dtype.kind == "f" else NO_EVENT)
