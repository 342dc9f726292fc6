"""The rows of nines that sources write where they have no value, with either sign."""

import numpy as np
import pandas as pd

NINES = (999.0, 9_999.0, 99_999.0, 999_999.0, 9_999_999.0, 999.9, 9_999.9, 999.99, 9_999.99)
SMALL_NINES = (99.0, 99.9)  # codes only with a minus sign
# A row of nines is a code if it is this many times as large as any other value on its side of zero.
CLEAR_MARGIN = {-code: 1.25 for code in NINES} | {-code: 2.0 for code in (*SMALL_NINES, 99.99)}
CLEAR_MARGIN |= {code: 5.0 for code in NINES if not str(code).endswith(".99")}  # those are prices
# Those that leave no doubt. The others can be real, such as a price at its cap, so only the reader drops them.
PLAIN_MARGIN = {-code: 5.0 for code in (*NINES, *SMALL_NINES)} | dict.fromkeys((99_999.0, 999_999.0, 9_999_999.0), 5.0)
DOUBTFUL_MARGIN = dict.fromkeys(CLEAR_MARGIN, 1.25)  # worth a word to the user


def lone_nines(numbers: np.ndarray, series: np.ndarray, margins: dict[float, float] = CLEAR_MARGIN) -> np.ndarray:
    """Which `numbers` are among the codes of `margins`, and lie that far out. Each series is judged alone."""
    codes = np.array(list(margins), dtype=numbers.dtype)
    is_nines = (numbers <= codes[codes < 0].max()) | (numbers >= codes[codes > 0].min())
    if is_nines.any():
        is_nines[is_nines] = np.isin(numbers[is_nines], codes)
    if not is_nines.any():
        return is_nines
    others = np.where(is_nines | np.isinf(numbers), np.nan, numbers)
    lowest, highest = np.full((2, series.max() + 1), np.nan)
    np.fmin.at(lowest, series, others)
    np.fmax.at(highest, series, others)
    found, lowest, highest = numbers[is_nines], lowest[series[is_nines]], highest[series[is_nines]]
    which_code = (found[:, None] == codes).argmax(axis=1)
    reach = found / np.array(list(margins.values()))[which_code]
    is_nines[is_nines] = np.where(found < 0, ~(lowest <= reach), (highest < reach) & (highest > 0))
    return is_nines


def plain_codes(numbers: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Those `lone_nines` that leave no doubt, such as -999 and 99999."""
    return lone_nines(numbers, series, PLAIN_MARGIN)


def without_plain_codes(column: pd.Series, ids: pd.Series) -> pd.Series:
    """With NaN for its `plain_codes`. A column that has none keeps its type."""
    if not pd.api.types.is_numeric_dtype(column):
        return column
    is_code = plain_codes(column.to_numpy(float, na_value=np.nan), pd.factorize(ids)[0])
    return column.mask(is_code) if is_code.any() else column
