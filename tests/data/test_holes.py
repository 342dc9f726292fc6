import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import market

from nf_exorobust import fill_holes, fit
from nf_exorobust.data.frames import infer_freq


def test_fills_from_the_past_only_and_masks_a_filled_target():
    df = market(4, n_series=2).assign(load=np.arange(192.0))
    broken = df.drop(index=50).assign(load=df["load"].mask(df.index.isin([60, 61, 62, 63, 96]), np.inf))
    before, filled = broken.copy(), fill_holes(broken)
    assert filled["load"][[50, 60, 61, 62, 63, 96]].tolist() == [49, 59, 59, 38, 39, 97]
    assert list(filled.index[filled["available_mask"] == 0]) == [50]
    pd.testing.assert_frame_equal(filled[["unique_id", "ds"]], df[["unique_id", "ds"]])
    pd.testing.assert_frame_equal(broken, before)


def test_leaves_whole_data_alone():
    df = market(3)
    pd.testing.assert_frame_equal(fill_holes(df), df)
    assert fill_holes(pl.from_pandas(df), "1h").equals(pl.from_pandas(df))


@pytest.mark.parametrize("freq", ["15min", "h", "D", "B", "7D", "MS", "ME", "3MS", "BME", "BMS", "SMS", "28D"])
def test_infers_the_frequency_despite_a_gap(freq):
    df = pd.DataFrame({"unique_id": 1, "ds": pd.date_range("2020-01-01", periods=30, freq=freq), "y": 1.0}).drop(
        index=7
    )
    assert infer_freq(df) == freq and len(fill_holes(df)) == 30


DAYS, HOURS = pd.date_range("2024-01-01", periods=70), pd.date_range("2024-01-01", periods=24 * 35, freq="h")


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-15", periods=30, freq=pd.DateOffset(months=1)),
        pd.date_range("2024-03-20 06:00", periods=30, tz="Europe/Berlin"),
        DAYS[DAYS.day_of_week < 6],
        HOURS[(HOURS.hour >= 9) & (HOURS.hour < 17)],
    ],
    ids=["mid-month", "local days", "six-day weeks", "opening hours"],
)
def test_calendars_are_regular(times):
    df = pd.DataFrame({"unique_id": 1, "ds": times, "y": 1.0}).drop(index=7)
    assert list(fill_holes(df)["ds"]) == list(times)


def test_most_of_a_series_is_never_invented():
    df = pd.DataFrame({"unique_id": "a", "ds": DAYS[[0, 1, 2, 3, 9, 25, 40, 41, 69]], "y": 2.0})
    for call in (fill_holes, lambda df: fit(df, h=1)):
        with pytest.raises(ValueError, match="9 rows.*61 more would be invented.*absent_is_zero"):
            call(df)
    filled = fill_holes(df, absent_is_zero=True)
    assert list(filled["ds"]) == list(DAYS) and filled["y"].sum() == 18 and "available_mask" not in filled


def test_keeps_the_users_names_and_types():
    df = pd.DataFrame({"shop": "a", "day": DAYS, "sales": 1.0, "y": np.arange(70.0)})
    names = {"id_col": "shop", "time_col": "day", "target_col": "sales"}
    pd.testing.assert_frame_equal(fill_holes(df, **names), df)
    dated = pl.from_pandas(df).cast({"day": pl.Date})
    assert fill_holes(dated, **names).schema == dated.schema
    zoned = df.assign(day=DAYS.tz_localize("America/Chicago"))
    assert list(fill_holes(zoned.convert_dtypes(dtype_backend="pyarrow"), **names)["day"]) == list(zoned["day"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wind": np.nan}, "no value at all"),
        ({"ds": lambda df: df["ds"].mask(df.index == 3, pd.Timestamp("2204-01-01"))}, "mistyped date"),
        ({"ds": lambda df: df["ds"].mask(df.index == 3, pd.Timestamp("2024-01-01 03:30"))}, "not on the grid"),
    ],
)
def test_clear_errors(change, message):
    with pytest.raises(ValueError, match=message):
        fill_holes(market(3).assign(**change))
