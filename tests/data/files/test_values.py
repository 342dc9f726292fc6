import warnings

import numpy as np
import pandas as pd
import pytest
from support import read

from nf_exorobust import fill_holes, read_series

DAYS = pd.date_range("2024-01-01", periods=40)


def table(cells, name="x"):
    return [f"date;y;{name}", *(f"{day:%F};{n};{cell}" for n, (day, cell) in enumerate(zip(DAYS, cells, strict=False)))]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$9.50", "$1,200.00", "-$3.25", "($4.00)", "7"], [9.5, 1200, -3.25, -4, 7]),
        (["9,50 €", "1.200,00 €", "\u22123,25 €"], [9.5, 1200, -3.25]),
        (["5%", "12.5 %", "0%"], [5, 12.5, 0]),
        (["1 234,5", "1\u202f000", "3-"], [1234.5, 1000, -3]),
        (["7", "ND", "k.A.", "n/e", ".", "#NV"], [7] + [np.nan] * 5),
        (["$1.50", " $-   "], [1.5, 0]),
        (["TRUE", "false", "WAHR"], [1, 0, 1]),
    ],
)
def test_dressed_numbers(cells, expected):
    np.testing.assert_array_equal(read(table(cells))["x"], expected)


def test_two_currencies_in_a_column_are_refused():
    with pytest.raises(ValueError, match="Line 3, column 'x': '€2' is in another unit"):
        read(table(["$1", "€2"]))


@pytest.mark.parametrize("broken", [2, 30])
def test_a_column_of_numbers_never_turns_into_labels_unasked(broken):
    lines = table(["offline"] * broken + list(range(2, 42 - broken)))
    with pytest.raises(ValueError, match="Line 2, column 'x': 'offline' is not a number.*no_value.*categories"):
        read(lines)
    assert read(lines, no_value=["Offline"])["x"].isna().sum() == broken
    assert read(lines, categories=["x"])["x"].iloc[-1] == str(41 - broken)


def test_zero_among_letters_is_a_label_and_says_so():
    with pytest.warns(UserWarning, match="Read 'x' as labels"):
        assert read(table(["0"] * 8 + ["a", "b"]))["x"].tolist() == ["0"] * 8 + ["a", "b"]
    assert read(table(["None", "Rain", "Snow"]))["x"].tolist() == ["None", "Rain", "Snow"]


@pytest.mark.parametrize(("code", "usual"), [(-999, 5), (-9999.0, -300), (-99.9, 3), (9999, 20), (999.9, 12)])
def test_a_lone_row_of_nines_is_no_value(code, usual):
    lines = table([usual, code, usual + 1])
    with pytest.warns(UserWarning, match=f"Took {code:g} in 'x' for no value, on line 3"):
        assert read(lines, decimal=".")["x"].isna().tolist() == [False, True, False]
    assert read(lines, decimal=".", no_value=[])["x"][1] == code


@pytest.mark.parametrize("cells", [[899, 979, 999], [-950, -999, 20], [999, 999, 999], [-80, -99, 5]])
def test_nines_among_their_like_are_values(cells):
    with warnings.catch_warnings(action="error"):
        assert read(table(cells))["x"].tolist() == cells


def on_days(value, days):
    return [value if day in days else "" for day in range(len(DAYS))]


@pytest.mark.parametrize(
    ("name", "value", "days"),
    [
        ("x", "fair", [3, 20]),
        ("x", 1, [3, 20]),
        ("discount", 20, [3]),
        ("x", 15, [3, 4, 11, 30]),
        ("x", 1, range(3, 33)),
    ],
)
def test_a_blank_among_events_is_no_event(name, value, days):
    with pytest.warns(UserWarning, match="for no event"):
        filled = fill_holes(read(table(on_days(value, days), name)))
    assert list(np.flatnonzero(filled[name] == value)) == list(days)
    assert read(table(on_days(value, days), name), events=[])[name].isna().sum() == len(DAYS) - len(days)


@pytest.mark.parametrize(
    "cells",
    [on_days(15, range(2, 40, 7)), on_days(15, range(30, 40)), on_days("rain", range(30, 40)), [0, 1, "", "", ""]],
)
def test_a_slow_or_late_feed_keeps_its_holes(cells):
    assert read(table(cells))["x"].isna().sum() == cells.count("")


def test_a_list_of_holidays_joins_as_events():
    read(table(range(40)), name="sales.csv")
    read(["date,name", "2024-01-06,Epiphany", "2024-01-25,Burns Night"], None, name="holidays.csv")
    with pytest.warns(UserWarning, match="for no event"):
        assert read_series(["sales.csv", "holidays.csv"])["name"].value_counts()["none"] == 38


SALES = [
    "item,date,y,price",
    "a,2024-01-01,2,5",
    "a,2024-01-30,1,6",
    "a,2024-01-30,3,8",
    "b,2024-01-20,4,1",
    "b,2024-01-23,1,1",
]


def test_transactions_become_counts_on_request():
    with pytest.raises(ValueError, match="Lines 3 and 4 have different values.*repeats"):
        read(SALES, id_col="item")
    with pytest.raises(ValueError, match="would be invented.*absent_is_zero"):
        fill_holes(read(SALES, id_col="item", repeats="sum"), "D")
    df = read(SALES, id_col="item", repeats="sum", absent_is_zero=True)
    assert df.groupby("unique_id")["y"].agg(list).to_dict() == {"a": [2] + [0] * 28 + [4], "b": [4, 0, 0, 1] + [0] * 7}
    assert df["price"][29] == 7 and "available_mask" not in fill_holes(df)


def test_absent_rows_after_the_last_target_are_no_zeros():
    df = read(["date,y,x", "2024-01-01,1,5", "2024-01-03,2,6", "2024-01-06,,7"], absent_is_zero=True)
    np.testing.assert_array_equal(df["y"], [1, 0, 2, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(df["x"], [5, 5, 6, np.nan, np.nan, 7])


def test_days_with_no_sales_get_the_other_files_feeds():
    read(["date,y", "2024-01-01,1", "2024-01-02,1", "2024-01-04,2"], name="sales.csv")
    read(["date,rain", *(f"{day:%F},{day.day}" for day in DAYS[:4])], None, name="rain.csv")
    df = read_series(["sales.csv", "rain.csv"], absent_is_zero=True)
    assert df[["y", "rain"]].to_numpy().tolist() == [[1, 1], [1, 2], [0, 3], [2, 4]]
    months = read(["month,y", "2024-01,1", "2024-03,1", "2024-05,1", "2024-08,1"], absent_is_zero=True)
    assert months["y"].tolist() == [1, 0, 1, 0, 1, 0, 0, 1]


@pytest.mark.parametrize(("way", "expected"), [("first", 1), ("last", 4), ("mean", 2), ("sum", 6)])
@pytest.mark.parametrize("header", ["date,kind,y", "date,name,value"])
def test_ways_to_merge_repeats(way, expected, header):
    lines = [header, "2024-01-01,y,1", "2024-01-01,y,1", "2024-01-01,y,4", "2024-01-02,y,9"]
    assert read(lines, repeats=way)["y"].tolist() == [expected, 9]


def test_a_hole_in_a_price_is_no_event_and_words_leave_the_nines_on():
    assert read(table([20, "", 22], "offer_price"))["offer_price"].isna().sum() == 1
    with pytest.warns(UserWarning, match="Took -999"):
        assert read(table([20, "off", -999]), no_value=["off"])["x"].isna().sum() == 2


def test_one_odd_cell_does_not_set_the_decimal_mark():
    assert read(["date,y,x,z", '2024-01-01,1.100,"1,5",2.5'])["y"][0] == 1.1
    assert read(["date,y,x", '2024-01-01,1.100,"1,5"'])["y"][0] == 1100
    with pytest.raises(ValueError, match="Line 2.*decimal or a thousands mark"):
        read("date;y\n2024-01-01;5.028\n2024-01-02;5.204\n2024-01-03;5.59")
