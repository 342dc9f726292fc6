"""What the commands say about files, and what they do with broken ones."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import market, run

TABLE = market(30).drop(columns="unique_id").rename(columns={"ds": "date", "y": "price"}).round({"load": 1, "wind": 1})
FUTURE = TABLE[-24:].drop(columns="price").to_csv(index=False)
FIT = ["--target", "price", "--future", "load,wind", "--h", "24", "--max-steps", "2", "--fast"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The start of a `predict` command."""
    folder = tmp_path_factory.mktemp("job")
    TABLE[:-24].to_csv(folder / "history.csv", index=False)
    run("fit", folder / "history.csv", *FIT, "--out", folder / "model")
    return ["predict", folder / "model", folder / "history.csv"]


def test_inspect_says_what_fit_does_and_its_command_runs():
    sales = pd.DataFrame({"Day": pd.date_range("2024-01-01", periods=121).strftime("%d.%m.%Y")})
    sales = sales.assign(Sales=np.arange(121) % 7 + 0.5, Promo=["", "", "1"] * 40 + [""])
    sales["Rain, it's (mm)"] = [*range(120), -999]
    Path("my sales.csv").write_text("Shop 7\n" + sales.drop(index=5).to_csv(index=False, sep=";") + "The end\n")
    printed = run("inspect", "my sales.csv", "--dayfirst").stdout
    for fact in (
        "'day', as %d.%m.%Y",
        "D, with 1 rows absent",
        "Dropped line 123",
        "Took -999",
        "2024-01-01 to 2024-04-30",
    ):
        assert fact in printed
    columns = json.loads(run("inspect", "my sales.csv", "--json").stdout)["columns"]
    assert [(column["type"], column["holes"]) for column in columns] == [("numbers", 0), ("events", 0), ("numbers", 1)]

    _, *command = shlex.split(printed.splitlines()[-1])
    assert command[2:12] == shlex.split("""--target sales --h 7 --future promo --past "rain it's" --trusted promo""")
    fitted = run(*command, "--max-steps", 2, "--fast").stdout
    assert fitted.split("\nColumn")[0] == printed.split("\nColumn")[0]

    Path("next.csv").write_text("Day;Promo\n" + "".join(f"0{day}.05.2024;\n" for day in range(1, 8)))
    document = json.loads(run("predict", "model", "my sales.csv", "next.csv", "--json", code=3).stdout)
    assert document["forecast"][0]["ds"] == "2024-05-01T00:00:00"
    assert [(row["feed"], row["problem"]) for row in document["status"]] == [("rain it's", "missing")]
    Path("next.csv").write_text(Path("next.csv").read_text().replace("03.05.2024;", "03.05.2024;x"))
    status = json.loads(run("predict", "model", "my sales.csv", "next.csv", "--json", code=3).stdout)["status"]
    assert [(row["problem"], row["steps"]) for row in status if row["feed"] == "promo"] == [("missing", 1)]


def test_inspect_reports_junk_and_times_that_fit_would_refuse():
    TABLE.astype({"load": object}).replace({TABLE["load"][3]: "oops"}).to_csv("junk.csv", index=False)
    printed = run("inspect", "junk.csv").stdout
    assert "Line 5, column 'load': 'oops' is not a number" in printed and "--past wind " in printed
    TABLE.assign(date=TABLE["date"].mask(TABLE.index == 9, pd.Timestamp("2024-01-01 09:20"))).to_csv("odd.csv")
    assert "09:20:00 is not on the grid" in run("inspect", "odd.csv", code=1).stdout


BROKEN = {
    "cut in a time": FUTURE[: FUTURE.index("2024-01-30 12") + 6],
    "cut in a value": FUTURE[: FUTURE.index("2024-01-30 12") - 4],
    "cut in the header": FUTURE[:8],
    "a web page": "<html><body>502 Bad Gateway</body></html>\n",
    "an error in JSON": '{"error": true, "reason": "Limit exceeded", "code": 429}',
    "binary": "\0\1\2\xff" * 50,
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_future_file_is_an_outage(job, name):
    Path("future.csv").write_text(BROKEN[name], encoding="latin-1")
    absent, broken = (json.loads(run(*job, file, "--json", code=3).stdout) for file in ("absent.csv", "future.csv"))
    assert broken["forecast"] == absent["forecast"] and len(broken["forecast"]) == 24
    cause, *others = broken["status"]
    assert (cause["problem"], others) == ("broken_file", absent["status"]) and "future.csv" in cause["action"]


def test_a_whole_future_needs_no_last_line_break_and_a_cut_history_is_reported(job):
    Path("future.csv").write_text(FUTURE.rstrip())
    run(*job, "future.csv")
    Path("history.csv").write_text(job[2].read_text() + "2024-01-")
    status = json.loads(run(*job[:2], "history.csv", "future.csv", "--json", code=3).stdout)["status"]
    assert [(row["problem"], row["severity"]) for row in status] == [("broken_file", "minor")]


def test_a_future_without_the_historys_offsets_needs_the_zone(job):
    TABLE[:-24].assign(date=TABLE["date"].dt.strftime("%FT%R+01:00")).to_csv("history.csv", index=False)
    Path("future.csv").write_text(FUTURE)
    command = [*job[:2], "history.csv", "future.csv", "--json", "--fail-on", "never"]
    assert "--timezone" in run(*command, code=1).stderr
    forecast = json.loads(run(*command, "--timezone", "Europe/Berlin").stdout)["forecast"]
    assert forecast[0]["ds"] == "2024-01-30T00:00:00+01:00"


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2015-01-15", periods=90, freq=pd.DateOffset(months=1)),
        pd.date_range("2015-01-01", periods=90, freq="BME"),
        pd.date_range("2024-01-03 06:00", periods=90),  # the last three days span a change of the clock
    ],
    ids=["mid-month", "business month-end", "gas days"],
)
def test_calendars_are_forecast_on_their_own_dates(times):
    pd.DataFrame({"date": times, "y": np.arange(90) % 12})[:-3].to_csv("data.csv", index=False)
    run("fit", "data.csv", "--target", "y", "--h", 3, *FIT[-3:], "--timezone", "Europe/Berlin", "--out", "model")
    forecast = json.loads(run("predict", "model", "data.csv", "--json").stdout)["forecast"]
    assert [pd.Timestamp(row["ds"]) for row in forecast] == list(times[-3:])


def test_a_future_for_one_series_is_not_given_to_the_others():
    df = market(12, n_series=2).rename(columns={"unique_id": "shop"})
    is_future = df["ds"] > df["ds"].max() - pd.Timedelta("6h")
    df[~is_future].to_csv("history.csv", index=False, date_format="%d.%m.%Y %H:%M")
    df[is_future][:6].drop(columns="y").to_csv("future.csv", index=False, date_format="%m/%d/%Y %H:%M")
    run("fit", "history.csv", "--target", "y", "--future", "wind", "--h", 6, *FIT[-3:], "--dayfirst", "--out", "model")
    command = ["predict", "model", "history.csv", "future.csv", "--json", "--time-format", "%m/%d/%Y"]
    status = json.loads(run(*command, code=3).stdout)["status"]
    assert [(row["unique_id"], row["problem"]) for row in status] == [("market_1", "missing")]
