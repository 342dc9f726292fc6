from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nf_exorobust import fill_holes, read_series
from nf_exorobust.data import tables
from nf_exorobust.data.frames import infer_freq

TIMES = pd.date_range("2024-01-12 22:00", periods=5, freq="h")
TABLE = pd.DataFrame(
    {"date": TIMES, "price": [41.5, -3.25, np.nan, 1250.0, 7.125], "load": [50123.5, 49000, 48000.25, 1e3, 2]}
)
CLEAN = TABLE.to_csv(index=False)
EXPECTED = TABLE.rename(columns={"date": "ds", "price": "y"}).assign(unique_id="series")[
    ["unique_id", "ds", "y", "load"]
]
LINES = CLEAN.splitlines(keepends=True)


def read(text, target="price", **options):
    Path("data.csv").write_text(text, newline="")
    return read_series("data.csv", target, **options)


def dated(pattern):
    return TABLE.to_csv(index=False, date_format=pattern)


VARIANTS = {
    "clean": CLEAN,
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "thousands": TABLE.to_csv(index=False, sep=";", decimal=",", na_rep="-")
    .replace("50123", "50.123")
    .replace("1250", "1.250"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Day-ahead prices, exported 2024-02-01\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "blank rows": "".join([*LINES[:2], "\n", ",,\n", *LINES[2:], "\n\n"]),
    "units row": "".join([LINES[0], ",EUR/MWh,MW\n", *LINES[1:]]),
    "header case": " DATE , Price,LOAD \n" + "".join(LINES[1:]),
    "unsorted": "".join(LINES[i] for i in (0, 3, 1, 5, 2, 4)),
    "a row twice": CLEAN + LINES[1],
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row numbers": TABLE.to_csv(),
    "unnamed date column": TABLE.set_index("date").rename_axis(None).to_csv(),
    "day first": dated("%d.%m.%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "month name": dated("%d %b %Y %H:%M"),
    "offset": TABLE.assign(date=TIMES.tz_localize("UTC").tz_convert("Europe/Berlin")).to_csv(index=False),
    "date and time apart": "date,time,price,load\n" + "".join(LINES[1:]).replace(" ", ","),
    "one variable under another": TABLE.melt("date").to_csv(index=False),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_gives_the_clean_files_frame(name):
    pd.testing.assert_frame_equal(read(VARIANTS[name]), EXPECTED)


def test_parquet_and_joined_files():
    TABLE.set_index("date")[["price"]].to_parquet("price.parquet")
    TABLE[["date", "load"]].to_csv("load.csv", index=False)
    pd.testing.assert_frame_equal(read_series(["price.parquet", "load.csv"], "price"), EXPECTED)


def test_many_series_long_or_wide():
    long = read(
        "Store,date,price\nNA,2024-01-01,1\nNA,2024-01-02,2\n007,2024-01-01,3\n007,2024-01-02,4\n", id_col="store"
    )
    wide = read("date,NA,007\n2024-01-01,1,3\n2024-01-02,2,4\n", ["NA", "007"])
    pd.testing.assert_frame_equal(long, wide)
    assert long[["unique_id", "y"]].to_numpy().tolist() == [["007", 3], ["007", 4], ["NA", 1], ["NA", 2]]


AUTUMN = "date,price\n" + "".join(f"2024-10-27 0{hour}:00,{i}\n" for i, hour in enumerate([1, 2, 2, 3]))


@pytest.mark.parametrize(
    ("text", "option", "setting", "column", "expected"),
    [
        ("date,price\n01/02/2024,1\n01/03/2024,2\n", "dayfirst", True, "ds", pd.Timestamp("2024-03-01")),
        ("date,price\n01/02/2024,1\n01/03/2024,2\n", "dayfirst", False, "ds", pd.Timestamp("2024-01-03")),
        ("date;price\n2024-01-01;5\n2024-01-02;1.234\n", "decimal", ",", "y", 1234),
        ("date;price\n2024-01-01;5\n2024-01-02;1.234\n", "decimal", ".", "y", 1.234),
        ('date,price\n2024-01-01,5\n2024-01-02,"1,234"\n', "decimal", ".", "y", 1234),
        (AUTUMN, "timezone", "Europe/Berlin", "ds", pd.Timestamp("2024-10-27 02:00")),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(text, option, setting, column, expected):
    with pytest.raises(ValueError, match=option):
        read(text)
    assert read(text, **{option: setting})[column].iloc[-1] == expected


def test_a_repeated_hour_keeps_its_order_in_a_file_that_runs_backwards():
    header, *rows = AUTUMN.splitlines(keepends=True)
    assert list(read(header + "".join(reversed(rows)), timezone="Europe/Berlin")["y"]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (LINES[0], "no rows"),
        (CLEAN.replace("price", "cost"), "no column 'price'.*cost"),
        (CLEAN.replace("49000.0", "oops"), "Line 3, column 'load': 'oops'"),
        (CLEAN + "Total,5,6\n", "Line 7.*not a date"),
        (CLEAN + "2024-01-14,1,5,6\n", "line 7 has more cells"),
        (CLEAN.replace("load", "PRICE"), "two columns"),
        (CLEAN + "".join(LINES[1:]).replace("\n", "1\n"), "id_col"),
    ],
)
def test_clear_errors(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_other_encodings_and_huge_files_are_refused(monkeypatch):
    Path("data.csv").write_text(CLEAN.replace("load", "l\u00f6ad"), encoding="cp1252")
    with pytest.raises(ValueError, match="encoding"):
        read_series("data.csv", "price")
    assert "l\u00f6ad" in read_series("data.csv", "price", encoding="cp1252")
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="Split it"):
        read_series("data.csv", "price")


def test_smard_exports_as_downloaded(data_dir):
    files = sorted((data_dir / "exports").glob("smard_*.csv"))
    with pytest.raises(ValueError, match="timezone"):
        read_series(files, "Deutschland/Luxemburg")
    df = read_series(files, "Deutschland/Luxemburg", ["Wind Onshore", "Photovoltaik"], timezone="Europe/Berlin")
    assert df.iloc[0].tolist() == ["series", pd.Timestamp("2022-12-31 23:00"), -5.17, 35515.5, 0.0]
    assert len(df) == 17_544 and (df["ds"].diff()[1:] == pd.Timedelta("1h")).all()


def test_the_other_real_layouts(data_dir):
    assert read_series(data_dir / "Rapel.csv", "Water_Level_daily_avg").shape == (3366, 5)
    stallion = read_series(data_dir / "panels/stallion.parquet", "volume", id_col=["agency", "sku"])
    assert stallion["unique_id"].nunique() == 350 and infer_freq(stallion) == "MS"
    m5 = read_series(data_dir / "panels/m5_sales_exog_small.csv")
    assert m5["sell_price"].isna().sum() == 1057 and fill_holes(m5).notna().all(axis=None)
