"""Layouts of real downloads, with invented values."""

import warnings

import pandas as pd
import pytest

from nf_exorobust import fill_holes, read_series

# The rows of each file, as their first time, their frequency and their number.
ROWS = {
    "blank_events": ("2031-01-01", "D", 40),
    "business_month_end": ("2021-01-29", "BME", 36),
    "clock_range": ("2031-01-14", "h", 48),
    "currency": ("2023-01-01", "D", 20),
    "cut_off": ("2024-02-29", "h", 12),
    "date_and_hour": ("2031-01-14", "h", 48),
    "date_and_period": ("2031-01-14", "30min", 96),
    "date_range": ("2031-01-14", "h", 48),
    "footer": ("2031-01-14", "h", 48),
    "gas_day": ("2023-03-20 06:00", "D", 20),
    "hour_24": ("2031-01-14 01:00", "h", 48),
    "iso_week": ("2023-01-02", "7D", 59),
    "issued_and_valid": ("2023-01-01", "D", 20),
    "mid_month": ("2028-01-15", pd.DateOffset(months=1), 36),
    "month_yy": ("2021-01-01", "MS", 36),
    "months_across": ("2029-01-01", "MS", 36),
    "nd": ("2031-01-14", "h", 48),
    "sentinel": ("2031-01-14", "h", 48),
    "skipped_hour": ("2031-03-29 23:00", "h", 5),
    "sunrise": ("2023-01-01", "D", 20),
    "two_digit_year": ("2023-01-01", "D", 60),
    "units_row": ("2023-01-01", "D", 20),
    "unix_seconds": ("2023-01-01", "h", 48),
    "utc_and_local": ("2031-01-14 05:00", "h", 48),
    "utc_plus_one": ("2022-12-31 23:00", "h", 48),
    "weekday_first": ("2024-01-01", "D", 45),
    "wide_preamble": ("2031-01-14", "h", 48),
    "workbook": ("2031-01-14", "h", 48),
    "year_and_month": ("2021-07-01", "MS", 12),
    "year_month_day": ("2031-01-01", "D", 20),
    "yyyymm": ("2028-01-01", "MS", 36),
    "yyyymmddhh": ("2031-01-14", "h", 48),
}
OPTIONS = {
    "gas_day": {"timezone": "Europe/Berlin"},
    "issued_and_valid": {"time_col": "valid"},
    "skipped_hour": {"timezone": "Europe/Berlin"},
    "utc_and_local": {"timezone": "America/New_York"},
}
LAST_ROWS = {"blank_events": [59, "none", 0], "currency": [19, 19.5, 19], "sunrise": [19, 7 + 40 / 60]}
HOLES = {"nd": 3, "sentinel": 2}


@pytest.mark.parametrize("name", ROWS)
def test_each_gives_one_regular_series(data_dir, name):
    (path,) = (data_dir / "awkward").glob(f"{name}.*")
    with warnings.catch_warnings(record=True, action="always") as caught:
        df = read_series(path, None, **OPTIONS.get(name, {}))
    first, freq, count = ROWS[name]
    times = list(pd.date_range(first, freq=freq, periods=count))
    assert list(df["ds"]) == list(fill_holes(df.assign(y=1))["ds"]) == times
    assert df.isna().sum().sum() == HOLES.get(name, 0)
    assert bool(caught) == (name in ("blank_events", "cut_off", "sentinel", "skipped_hour"))
    if name in LAST_ROWS:
        assert df.iloc[-1, 2:].tolist() == LAST_ROWS[name]
