import bz2
import datetime as dt
import gzip
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import xlsxwriter

from nf_exorobust import fill_holes, read_series
from nf_exorobust.data.files import opening
from nf_exorobust.data.frames import infer_freq

TIMES = pd.date_range("2024-01-12 22:00", periods=5, freq="h", unit="us")
TABLE = pd.DataFrame(
    {"date": TIMES, "price": [41.5, -3.25, np.nan, 1250.0, 7.125], "load": [50123.5, 49000, 48000.25, 1e3, 2]}
)
CLEAN = TABLE.to_csv(index=False)
EXPECTED = TABLE.rename(columns={"date": "ds", "price": "y"}).assign(unique_id="series")[
    ["unique_id", "ds", "y", "load"]
]
LINES = CLEAN.splitlines(keepends=True)


read = partial(support.read, target="price")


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
    "filled units row": "".join([LINES[0], "UTC,EUR/MWh,MW\n", *LINES[1:]]),
    "wide preamble": "lat,lon,height,offset,zone\n10.5,20.5,7.0,0,GMT\n\n" + CLEAN,
    "dated preamble": "From,2024-01-12\nTo,2024-01-13\n\n" + CLEAN,
    "long preamble": "".join(f"# parameter {n}: mean, min; max\n" for n in range(70)) + CLEAN,
    "footer": CLEAN + "\nInvented numbers. No warranty.",
    "comments": "".join([*LINES[:3], "# the meter was changed\n", *LINES[3:]]),
    "the header again": "".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "spaces": CLEAN.replace(",", " , "),
    "a header that is too long": CLEAN.replace("load", "load,"),
    "rows that are too long": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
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


def test_compressed_files_parquet_folders_and_odd_names():
    Path("a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    Path("a.csv.bz2").write_bytes(bz2.compress(CLEAN.encode()))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("inside.csv", CLEAN)
    TABLE.assign(day=TIMES.day).to_parquet("folder", partition_cols=["day"])
    zoned = TABLE.assign(date=TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo"))
    zoned.convert_dtypes(dtype_backend="pyarrow").to_parquet("arrow.parquet")
    for name in ("text.xls", "a[1] *::b.csv"):
        Path(name).write_text(CLEAN)
    for path in Path().iterdir():
        pd.testing.assert_frame_equal(read_series(path, "price", ["load"]), EXPECTED, obj=str(path))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.parquet", "a.xlsx"])
def test_a_damaged_file_says_so(name):
    Path(name).write_bytes(gzip.compress(CLEAN.encode())[:40] if name.endswith("gz") else b"PK\3\4 and no more")
    with pytest.raises(ValueError, match=f"{name}: It is damaged"):
        read_series(name, "price")


def write_workbook(sheets):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, start=1):
                sheet.write_row(number, 1, row)


def test_workbooks():
    rows = [["Prices"], list(TABLE), *TABLE.astype(object).fillna("n/a").to_numpy().tolist()]
    write_workbook({"About": [["Invented numbers"]], "Data": rows})
    pd.testing.assert_frame_equal(read_series("a.xlsx", "price", decimal=","), EXPECTED)
    apart = [["date", "time", "price"], *([time.date(), time.time(), 1.234] for time in TIMES)]
    write_workbook({"2023": apart, "2024": rows})
    with pytest.raises(ValueError, match="sheets.*2023.*2024.*--sheet"):
        read_series("a.xlsx", "price")
    df = read_series("a.xlsx", "price", sheet="2023")
    assert list(df["ds"]) == list(TIMES) and (df["y"] == 1.234).all()


def test_the_size_limit_holds_for_what_a_file_unpacks_to(monkeypatch):
    rows = [list(TABLE), *[[dt.date(2024, 1, 1), 1, 2]] * 9000]
    write_workbook({"Data": rows})
    Path("a.csv.gz").write_bytes(gzip.compress((LINES[0] + LINES[1] * 9000).encode()))
    pd.concat([TABLE] * 9000).to_parquet("a.parquet", index=False)
    monkeypatch.setattr(opening, "MAX_FILE_BYTES", 200_000)
    for path in Path().iterdir():
        assert path.stat().st_size < opening.MAX_FILE_BYTES
        with pytest.raises(ValueError, match="Split it"):
            read_series(path, "price")


@pytest.mark.parametrize("end", ["2024-0", "2024-01-13 03:00:00,4", '"2024-01-13 03', "Total,5,6\n"])
def test_a_cut_line_or_a_total_is_dropped_and_reported(end):
    with pytest.warns(UserWarning, match="Dropped line 7"):
        pd.testing.assert_frame_equal(read(CLEAN + end), EXPECTED)


def test_times_across_the_header():
    months = "PARAMETER,YEAR,JAN,FEB,MAR,APR,MAY,JUN,JUL,AUG,SEP,OCT,NOV,DEC,ANN\n"
    months += "".join(
        f"{name},{2020 + n},{str(list(range(12 * n, 12 * n + 12)))[1:-1]},5\n" for name in "TP" for n in (0, 1)
    )
    df = read(months, target="T")
    assert list(df["ds"]) == list(pd.date_range("2020", periods=24, freq="MS")) and list(df["y"]) == list(
        df["p"]
    ) == list(range(24))
    days = pd.DataFrame(np.arange(48).reshape(2, 24), pd.Index(["2024-01-01", "2024-01-02"], name="date"))
    df = read(days.add_prefix("h").to_csv(), target="value")
    assert list(df["ds"]) == list(pd.date_range("2024", periods=48, freq="h")) and list(df["y"]) == list(range(48))
    items = days.set_axis(pd.date_range("2024", periods=24).date, axis=1).set_axis(pd.Index(["a", "b"], name="item"))
    df = read(items.to_csv(), target="value")
    assert list(df["unique_id"]) == ["a"] * 24 + ["b"] * 24 and list(df["y"]) == list(range(48))


def test_the_series_columns_are_found_or_named():
    rows = [
        (region, zone, shop, f"2024-01-{day:02}")
        for region, zone in ("Wa", "Wb", "Ec")
        for shop in (1, 2)
        for day in range(1, 9)
    ]
    df = pd.DataFrame(rows, columns=["region", "zone", "shop", "date"]).assign(price=range(len(rows)))
    assert set(read(df[df["shop"] == 1].to_csv(index=False))["unique_id"]) == set("abc")
    with pytest.raises(ValueError, match="--id zone,shop"):
        read(df.to_csv(index=False))


def test_options_for_one_file_do_not_stop_another():
    read(
        ["shop,sold,price", "7,24-01-01,1", "7,24-01-02,2", "8,24-01-02,3"],
        name="a.csv",
        id_col="shop",
        time_format="%y-%m-%d",
    )
    Path("b.csv").write_text("date,rain\n2024-01-01,5\n2024-01-02,6\n")
    options = {"id_col": "shop", "time_col": "sold", "time_format": "%y-%m-%d"}
    assert read_series(["a.csv", "b.csv"], "price", **options)["rain"].tolist() == [5, 6, 6]
    with pytest.raises(ValueError, match="no column 'shoe'"):
        read_series(["b.csv", "b.csv"], "rain", id_col="shoe")


def test_many_series_long_or_wide():
    long = read(
        "Store,date,price\nNA,2024-01-01,1\nNA,2024-01-02,2\n007,2024-01-01,3\n007,2024-01-02,4\n", id_col="store"
    )
    wide = read("date,NA,007\n2024-01-01,1,3\n2024-01-02,2,4\n", target=["NA", "007"])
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
        ("".join([*LINES[:3], "\n", "Total,5,6\n", *LINES[3:]]), "Line 5.*'Total' is not a date"),
        (CLEAN.replace("49000.0", '"49000.0'), "Line 3 opens a quote"),
        (CLEAN.replace("price,load", "price (a),price (b)"), "could mean any of"),
        ("series,date,price\na,2024-01-01,1\n,2024-01-02,2\n", "Line 3 names no series"),
        ("".join(LINES[1:]), "Line 1 holds values"),
        (CLEAN.replace(",", " "), "separator"),
        ("<html><body>502 Bad Gateway</body></html>", "web page"),
        ("".join([*LINES[:3], "date,load,price\n", *LINES[3:]]), "Line 4.*is not a date"),
        (CLEAN + "2024-01-14,1,5,6\n", "Line 7 has more cells"),
        (CLEAN.replace("load", "PRICE"), "two columns"),
        (CLEAN + "".join(LINES[1:]).replace("\n", "1\n"), "Lines 2 and 7.*id_col"),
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
    monkeypatch.setattr(opening, "MAX_FILE_BYTES", 10)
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


def test_the_header_and_separator_can_be_given():
    text = "\ufeff" + CLEAN.replace(",", "^")
    pd.testing.assert_frame_equal(read(text, separator="^", encoding="utf-8", time_col="date"), EXPECTED)
    text = "".join(["date,price,note\n", *LINES])
    pd.testing.assert_frame_equal(read(text, header=2), EXPECTED)


def test_a_lone_column_of_decimal_commas_and_a_note_of_two_lines():
    rows = "".join(f"2023.10.20 {hour:02}:00:00 +0200;6{hour},31\n" for hour in range(24))
    assert read("When;price\n" + rows)["y"][0] == 60.31
    assert len(read('date,price,note\n2024-01-01,1,"a, b\nc, d"\n2024-01-02,2,e\n')) == 2


def test_rows_with_a_numeric_time_are_no_footer():
    df = read(
        "unique_id,price,ds\n" + "".join(f"a,{cell},2024010{n}\n" for n, cell in enumerate([1, 2, 3, ""], start=1))
    )
    assert df["ds"].dt.day.tolist() == [1, 2, 3, 4]
    assert (
        len(read("unique_id,ds,price\n" + "".join(f"{name},{n},1\n" for name in (1, 2, "x") for n in range(9)))) == 27
    )


def test_a_first_row_with_a_hole_is_no_row_of_units():
    assert len(read("price,date,shop,note\n" + "".join(f"{n or ''},2024010{n + 1},a,\0b\n" for n in range(5)))) == 5


def test_years_steps_and_a_spare_hour_across_the_header():
    years = ",".join(map(str, range(2000, 2010)))
    df = read(f"Source,ours\n\nCountry,{years}\nAruba,{years}\nIraq,,,,,,,,,,5\n", target="value")
    assert df["y"][:10].tolist() == df["ds"].dt.year[:10].tolist() and df["y"][10:].count() == 1
    steps = pd.DataFrame(np.eye(2, 9), pd.Index(["a", "b"], name="item_id"), [f"d_{n}" for n in range(1, 10)])
    assert read(steps.to_csv(), target="value").query("y == 1")["ds"].tolist() == [1, 2]
    hours = ",".join(f"Hour {name}" for name in [1, 2, "3A", "3B", *range(4, 25)])
    days = f"2024-10-26,0,1,2,,{str(list(range(3, 24)))[1:-1]}\n2024-10-27,{str(list(range(24, 49)))[1:-1]}\n"
    df = read(f"Day,{hours}\n{days}", target="value", timezone="Europe/Berlin")
    assert df["y"].tolist() == list(range(49)) and (df["ds"].diff()[1:] == pd.Timedelta("1h")).all()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (CLEAN.replace("41.5", "1"), "Two of the files have different values"),
        (CLEAN.replace("price", "wind"), "'load'.*more than one file"),
        ("ds,wind\n1,5\n2,6\n", "counts its rows"),
    ],
)
def test_files_that_do_not_join(other, message):
    Path("a.csv").write_text(CLEAN)
    Path("b.csv").write_text(other)
    with pytest.raises(ValueError, match=message):
        read_series(["a.csv", "b.csv"], "price")
