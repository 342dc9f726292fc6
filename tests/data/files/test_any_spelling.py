"""Known frames, written in random mixes of spellings, come back as they were or are refused. Never as another frame."""

import csv
import gzip
import io
import warnings
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from nf_exorobust import read_series

ZONE = "Europe/Berlin"
DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%y", "%y-%m-%d", "%d %b %Y"]
DATES += ["%d-%b-%y", "%b %d, %Y", "%a %d/%m/%Y", "%Y%m%d"]
CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M %p", "T%H:%M", ", %H:%M"]
TITLES = [
    ["Exported 2024-02-01, 10:15"],
    ["# units: see the web site"],
    ["Station", "10384"],
    ["Start", "2024-01-01"],
    [],
]
FOOTERS = [["Source: our own; no warranty, none"], ["Total", "", "12"], ["120 rows"], []]
CASES_IN_A_BATCH = 100


def known_frame(rng):
    """The frame, the times on the wall, and the frequency."""
    freq = rng.choice(["30min", "h", "h", "D", "D", "W-MON", "MS"])
    day = rng.choice(
        ["2024-03-30", "2024-10-26", "2023-12-30", f"20{rng.randint(10, 30)}-0{rng.randint(1, 9)}-0{rng.randint(1, 9)}"]
    )
    is_clock = freq in ("30min", "h")
    local = pd.date_range(
        day, periods=rng.choice([4, 11, 30, 110]), freq=freq, unit="us", tz=ZONE if is_clock else None
    )
    names = rng.choice([["series"], ["north", "south"]])
    df = pd.DataFrame(
        {
            "unique_id": np.repeat(names, len(local)),
            "ds": np.tile(local.tz_localize(None) if not is_clock else local.tz_convert(None), len(names)),
        }
    )
    for name in ("y", "x"):
        size, digits = rng.choice([9, 90, 50_000]), rng.choice([0, 1, 2, 3])
        values = [round(rng.uniform(-size / 4, size), digits) for _ in range(len(df))]
        df[name] = [np.nan if row and rng.random() < 0.05 else value for row, value in enumerate(values)]
    return df, list(local) * len(names), freq


def time_speller(rng, freq, has_a_whole_day):
    """The headers, a function from a time to their cells, and the options that tell the truth about them."""
    date = rng.choice(DATES)
    truth = {"time_format": date} if "%y" in date and "%b" not in date else {"dayfirst": not date.startswith("%m")}
    ways = [(["date"], lambda time: [time.strftime(date)], truth)]
    if freq == "MS":
        month = rng.choice(["%b-%y", "%Y%m", "%Y-%m", "%m/%Y", "%B %Y"])
        ways += [
            (["month"], lambda time: [time.strftime(month)], {}),
            (["Year", "Month"], lambda time: [time.year, time.month], {}),
        ]
    elif freq == "W-MON":
        ways += [(["week"], lambda time: [time.strftime("%G-W%V")], {})]
    elif freq == "D":
        ways += [(["YEAR", "MO", "DY"], lambda time: [time.year, time.month, time.day], {})]
    else:
        whole, step = date + rng.choice(CLOCKS), pd.Timedelta(1, "h") if freq == "h" else pd.Timedelta(freq)
        ways = [
            (["time"], lambda time: [time.strftime(whole)], truth),
            (["time"], lambda time: [time.strftime(f"{date} %H:%M" + "%z")], truth),
            (["time"], lambda time: [time.strftime(f"{date} %H:%M UTC%:z")], truth),
            (["MTU"], lambda time: [f"{time.strftime(whole)} - {(time + step).strftime(whole)}"], truth),
            (["time"], lambda time: [f"{time.strftime(date)} {time:%H:%M}-{time + step:%H:%M}"], truth),
            (["Date", "Time"], lambda time: [time.strftime(date), f"{time:%H:%M}"], truth),
            (["local", "time_utc"], lambda time: [time.strftime(whole), time.tz_convert(None).strftime(whole)], truth),
            (["timestamp"], lambda time: [int(time.timestamp())], {}),
            (["stamp"], lambda time: [f"{time:%Y%m%d%H%M}"], {}),
        ]
        if has_a_whole_day:
            ways += [
                (["date", "period"], lambda time: [time.strftime(date), (time - time.normalize()) // step + 1], truth)
            ]
    return rng.choice(ways)


def number_speller(rng, decimal):
    grouping, dress = rng.choice(["", ","]), rng.choice(["{}", "{}", "${}", "{} €", "{}%"])
    nothing = rng.choice(["", "NA", "-", "ND", "n/e"])
    marks = str.maketrans(".,", ",.") if decimal == "," else {}

    def spell(value):
        return nothing if np.isnan(value) else dress.format(f"{value:{grouping}.10g}".translate(marks))

    return spell


def save(rng, rows, separators):
    """Write the rows in some kind of file, and give its path."""
    kind = rng.choice(["csv", "csv", "csv", "csv.gz", "xlsx"])
    path = Path(f"data.{kind}")
    if kind == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        return path
    text = io.StringIO()
    style = {"quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), "lineterminator": rng.choice(["\n", "\r\n"])}
    csv.writer(text, delimiter=rng.choice(separators), **style).writerows(rows)
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))
    path.write_bytes(gzip.compress(content) if kind == "csv.gz" else content)
    return path


def write_case(seed):
    """A frame, its file, and the options that a user who knows the file would give."""
    rng = Random(seed)
    df, local, freq = known_frame(rng)
    headers, spell_time, truth = time_speller(rng, freq, has_a_whole_day=df["ds"].nunique() > 50)
    decimal = rng.choice(".,")
    spell_y, spell_x = number_speller(rng, decimal), number_speller(rng, decimal)
    has_ids = df["unique_id"].nunique() > 1
    rows = [
        [*spell_time(time), *[name] * has_ids, spell_y(y), spell_x(x)]
        for time, name, y, x in zip(local, df["unique_id"], df["y"], df["x"], strict=True)
    ]
    header = [*headers, *["Region"] * has_ids, rng.choice(["y", "Y [MW]"]), " X"]
    order = rng.choice([range(len(header)), [len(header) - 2, *range(len(header) - 2), len(header) - 1]])  # y first
    values = [cell for row in rows for cell in row[-2:]]
    header, *rows = ([row[column] for column in order] for row in (header, *rows))
    rows = rows[:: rng.choice([1, 1, -1])]
    if rng.random() < 0.2:
        rows.insert(rng.randrange(1, len(rows)), rng.choice([[], header]))
    units = [[""] * (len(header) - 2) + ["MW", "EUR/MWh"]] * (rng.random() < 0.2)
    titles, footer = rng.sample(TITLES, rng.choice([0, 0, 1, 3])), rng.sample(FOOTERS, rng.choice([0, 0, 1]))
    has_commas = any("," in cell for cell in values)
    separators = ",;\t|" if decimal == "." or has_commas else ";\t|"  # between commas, a bare 1.234 is a fraction
    return df, save(rng, [*titles, header, *units, *rows, *footer], separators), {**truth, "decimal": decimal}


def is_read(df, path, seed, **options):
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            got = read_series(path, "y", ["x"], timezone=ZONE, **options)
    except ValueError:
        return False
    pd.testing.assert_frame_equal(got, df, check_exact=True, obj=f"case {seed}")
    return True


@pytest.mark.parametrize("batch", range(2))
def test_the_frame_or_a_refusal(batch):
    unaided = aided = 0
    for seed in range(batch * CASES_IN_A_BATCH, (batch + 1) * CASES_IN_A_BATCH):
        df, path, truth = write_case(seed)
        unaided += is_read(df, path, seed)
        aided += is_read(df, path, seed, **truth)
    assert unaided >= 0.7 * CASES_IN_A_BATCH  # refusing everything would not do
    assert aided >= CASES_IN_A_BATCH - 1  # a title can outweigh a few rows, so that `separator` is asked for
