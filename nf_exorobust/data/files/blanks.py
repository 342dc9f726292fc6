"""What a code such as -999 means, and what a blank does."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from nf_exorobust.data.files.messages import Note, lines_named
from nf_exorobust.data.files.names import says
from nf_exorobust.data.frames import listed
from nf_exorobust.data.nines import NINES

# A row of nines is a code if it is this many times as large as any other value on its side of zero.
CLEAR_MARGIN = {-code: 1.25 for code in NINES} | {-99.0: 2.0, -99.9: 2.0, -99.99: 2.0}
CLEAR_MARGIN |= {code: 5.0 for code in NINES if not str(code).endswith(".99")}  # those are prices
SMALLEST_CODE, SMALLEST_POSITIVE_CODE = 99, 999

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
    is_code = np.isin(numbers, codes) if is_told else _lone_nines(numbers, series)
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


def _lone_nines(numbers: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Each series is judged alone, since one product's price may be 999."""
    is_nines = (numbers <= -SMALLEST_CODE) | (numbers >= SMALLEST_POSITIVE_CODE)
    if is_nines.any():
        is_nines[is_nines] = np.isin(numbers[is_nines], list(CLEAR_MARGIN))
    if not is_nines.any():
        return is_nines
    others = np.where(is_nines | np.isinf(numbers), np.nan, numbers)
    lowest, highest = np.full((2, series.max() + 1), np.nan)
    np.fmin.at(lowest, series, others)
    np.fmax.at(highest, series, others)
    codes, lowest, highest = numbers[is_nines], lowest[series[is_nines]], highest[series[is_nines]]
    reach = codes / np.array([CLEAR_MARGIN[code] for code in codes.tolist()])
    is_nines[is_nines] = np.where(codes < 0, ~(lowest <= reach), (highest < reach) & (highest > 0))
    return is_nines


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
