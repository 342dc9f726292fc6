import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import market, run

from nf_exorobust import FeedGuard, Results

TABLE = market(30).drop(columns="unique_id").rename(columns={"ds": "date", "y": "price"})
FIT = ["--target", "price", "--future", "load,wind", "--h", "24", "--max-steps", "5"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    TABLE[:-24].to_csv(folder / "history.csv", index=False)
    TABLE[-24:].drop(columns="price").to_csv(folder / "future.csv", index=False)
    run("fit", folder / "history.csv", *FIT, "--out", folder / "model")
    return folder


def test_a_healthy_forecast_goes_to_stdout(folder):
    result = run("predict", folder / "model", folder / "history.csv", folder / "future.csv")
    forecast = pd.read_csv(io.StringIO(result.stdout), parse_dates=["ds"])
    assert list(forecast) == ["unique_id", "ds", "SteadyEx", "SteadyEx-lo-80", "SteadyEx-hi-80"]
    assert list(forecast["ds"]) == list(TABLE["date"][-24:]) and result.stderr == "healthy\n"
    TABLE.assign(price=TABLE["price"][:-24]).to_csv("one_file.csv", index=False)
    assert run("predict", folder / "model", "one_file.csv").stdout == result.stdout


@pytest.mark.parametrize("text", [None, "", "date,load,wind\n", TABLE[-24:].assign(wind="ERROR").to_csv(index=False)])
def test_a_broken_future_is_degraded(folder, text):
    if text is not None:
        Path("future.csv").write_text(text)
    result = run(
        "predict", folder / "model", folder / "history.csv", "future.csv", "--out", "out.csv", "--json", code=3
    )
    document = json.loads(result.stdout)
    assert document["state"] == "degraded" and len(document["forecast"]) == len(pd.read_csv("out.csv")) == 24
    assert "wind" in set(pd.read_csv("out.status.csv")["feed"])


def test_a_day_is_forecast_whatever_the_files_hold(folder):
    TABLE[:-38].to_csv("morning.csv", index=False)
    TABLE.drop(columns="price").to_csv("feeds.csv", index=False)
    command = ["predict", folder / "model", "morning.csv", "feeds.csv", "--json"]
    document = json.loads(run(*command, "--day", "2024-01-30", code=3).stdout)
    assert [row["ds"] for row in document["forecast"]] == [time.isoformat() for time in TABLE["date"][-24:]]
    assert [(row["problem"], row["steps"]) for row in document["status"]] == [("stale_target", 14)]
    assert document["severity"] == "minor"
    hours = ["--start", "2024-01-30 06:00", "--end", "2024-01-30 08:00"]
    assert len(json.loads(run(*command, *hours, "--fail-on", "major").stdout)["forecast"]) == 3
    run(*command[:3], "--day", "2024-01-30", "--fail-on", "major", code=3)
    assert "stale_target" in run(*command, "--day", "tomorrow", code=1).stderr


def test_tomorrow_is_the_users_and_a_late_price_file_is_named():
    today = pd.Timestamp.now("Pacific/Kiritimati").normalize()
    hours = pd.date_range(end=today + pd.Timedelta(hours=47), periods=len(TABLE), freq="h")
    table = TABLE.assign(date=hours.tz_localize(None))
    table[:-48][["date", "price"]].to_csv("prices.csv", index=False)
    table.drop(columns="price").to_csv("feeds.csv", index=False)
    run("fit", "prices.csv", "feeds.csv", *FIT, "--timezone", "Pacific/Kiritimati", "--trusted", "load", "--out", "m")
    assert FeedGuard.load("m").trusted == FeedGuard.load("m").forecaster.needs.columns.trusted == ("load",)
    for period, rows in ((["--day", "tomorrow"], 24), ([], 48)):
        result = run("predict", "m", "prices.csv", "--with", "feeds.csv", *period, code=3)
        assert list(pd.read_csv(io.StringIO(result.stdout))["ds"]) == list(map(str, hours[-rows:]))
        assert "stale_target" in result.stderr and "missing" not in result.stderr


def test_a_shop_that_closes_on_sundays_and_gains_an_item():
    days = pd.date_range("2024-01-01", periods=280)
    df = market(10, n_series=3).assign(ds=list(days[days.day_of_week < 6]) * 3)
    df = df.assign(
        agency=df.pop("unique_id").map({"market_0": "A", "market_1": "B", "market_2": "A"}), sku=df.index // 240
    )
    df[:480].to_csv("old.csv", index=False)
    df.assign(y=df["y"].mask(df.index % 240 >= 234)).to_csv("now.csv", index=False)
    roles = ["--target", "y", "--future", "load", "--id", "agency,sku", "--static", "agency"]
    run("fit", "old.csv", *roles, "--h", 6, "--max-steps", 2, "--out", "m")
    document = json.loads(run("predict", "m", "now.csv", "--json", code=3).stdout)
    assert [(row["unique_id"], row["problem"]) for row in document["status"]] == [("A/2", "new_series")]
    assert [row["ds"] for row in document["forecast"]] == [day.isoformat() for day in df["ds"][-6:]] * 3


@pytest.mark.parametrize("ending", ["png", "svg", "html"])
def test_a_plot_marks_what_was_repaired(folder, ending):
    TABLE[-24:].drop(columns=["price", "wind"]).to_csv("future.csv", index=False)
    run("predict", folder / "model", folder / "history.csv", "future.csv", "--plot", f"day.{ending}", code=3)
    expected = {"png": b"\x89PNG", "svg": b"wind: missing", "html": b"Degraded"}[ending]
    assert expected in Path(f"day.{ending}").read_bytes()


def test_update_saves_a_guard_that_knows_the_new_rows(folder):
    TABLE.to_csv("all.csv", index=False)
    assert "with 24 new rows" in run("update", folder / "model", "all.csv", "--out", "newer").stdout
    assert json.loads(run("update", "newer", "all.csv", "--json").stdout)["new_rows"] == 0
    assert FeedGuard.load(folder / "model").calibration.until < FeedGuard.load("newer").calibration.until


def test_backtest_reads_feeds_as_they_were_issued():
    TABLE.to_csv("all.csv", index=False)
    Path("issues").mkdir()
    TABLE[-96:-24][["date", "wind"]].to_csv("issues/wind 2024-01-27T09-30.csv", index=False)
    TABLE[-48:][["date", "wind"]].to_csv("issues/wind 2024-01-29T10-30.csv", index=False)  # too late for the last day
    job = ["--windows", 2, "--issue-time", "10:00", "--issued", "issues", "--episode", "outage,2024-01-29,1,load"]
    printed = run("backtest", "all.csv", *FIT, "--fast", *job, "--out", "out.csv", "--html", "page.html").stdout
    assert "SeasonalNaive" in printed and "too early to judge" in Path("page.html").read_text()
    assert list(pd.read_csv("out.csv", parse_dates=["ds"])["ds"]) == list(TABLE["date"][-48:])
    lost = pd.read_csv("out.status.csv").query("severity == 'major'")
    assert {("2024-01-28 09:00:00", "load"), ("2024-01-29 09:00:00", "wind")} <= set(
        zip(lost["cutoff"], lost["feed"], strict=True)
    )
    assert ("2024-01-28 09:00:00", "wind") not in set(zip(lost["cutoff"], lost["feed"], strict=True))


@pytest.mark.parametrize("command", ["inspect", "fit", "backtest", "predict", "update", "audit"])
def test_a_wrong_column_is_reported_before_torch_is_imported(folder, command):
    options = {"fit": [*FIT, "--out", "m"], "backtest": FIT, "inspect": FIT[:2]}
    arguments = (
        [folder / "future.csv", *options[command]] if command in options else [folder / "model", folder / "future.csv"]
    )
    program = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("exorobust")]
    done = subprocess.run([*program, command, *arguments], capture_output=True, text=True)
    assert done.returncode == 1 and "no column 'price'" in done.stderr and "torch" not in done.stderr
    assert "scipy.signal" not in done.stderr


def test_the_real_process_leaves_with_all_its_output_and_its_exit_code(folder):
    arguments = ["predict", folder / "model", folder / "history.csv"]
    program = Path(sys.executable).with_name("exorobust")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    in_this_process = run(*arguments, code=3)
    assert (done.returncode, done.stdout, done.stderr) == (3, in_this_process.stdout, in_this_process.stderr)


def test_audit_writes_the_report(folder):
    result = run("audit", folder / "model", folder / "history.csv", "--html", "page.html", "--faults", "paper,feeds")
    assert "If load is missing" in result.stdout and "flatters" in result.stdout
    assert "SteadyEx without feeds" in Path("page.html").read_text()


def test_a_stock_model_on_a_panel_with_holes_text_and_static_columns():
    df = market(15, n_series=2).assign(day=lambda df: df["ds"].dt.day_name(), size=lambda df: df["unique_id"].str[-1])
    df.assign(load=df["load"].mask(df.index % 50 == 0)).drop(index=9).to_parquet("panel.parquet")
    roles = ["--future", "load,day", "--past", "wind", "--static", "size"]
    result = run(
        "fit",
        "panel.parquet",
        "--target",
        "y",
        *roles,
        "--h",
        6,
        "--model",
        "mlp",
        "--max-steps",
        2,
        "--out",
        "m",
        "--json",
    )
    assert json.loads(result.stdout)["holes_filled"]["load"] == 16
    assert len(json.loads(run("predict", "m", "panel.parquet", "--json", code=3).stdout)["forecast"]) == 12
    assert json.loads(run("audit", "m", "panel.parquet", "--faults", "missing", "--json").stdout)["state"] == "healthy"


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["fit", "absent.csv", *FIT, "--out", "m"], 1, "no file absent.csv"),
        (["fit", "{}/history.csv", *FIT, "--out", "m", "--future", "sun"], 1, "no column 'sun'"),
        (["fit", "{}/history.csv", *FIT, "--out", "m", "--future", "price"], 1, "is the target"),
        (["fit", "{}/history.csv", *FIT, "--out", "m", "--h", "3000"], 1, "lower h"),
        (["fit", "{}/history.csv", *FIT, "--out", "m", "--model", "arima"], 1, "Choose from SteadyEx"),
        (["fit", "{}/history.csv", *FIT, "--out", "{}/future.csv"], 1, "is a file"),
        (["predict", "nowhere", "{}/history.csv"], 1, "no saved guard"),
        (["predict", "{}/model", "{}/future.csv"], 1, "no column 'price'"),
        (["predict", "{}/model", "{}/history.csv", "--out", "{}/history.csv"], 2, "overwrite"),
        (["predict", "{}/model", "{}/history.csv", "--level", "high"], 2, "percentages"),
        (["predict", "{}/model", "{}/history.csv", "--day", "today", "--end", "2024-01-01"], 2, "not both"),
        (["predict", "{}/model", "{}/history.csv", "--day", "Friday"], 1, "must be a time such as"),
        (["fit", "{}/history.csv", *FIT, "--out", "m", "--trusted", "sun"], 1, "not in --future"),
        (["audit", "{}/model", "{}/history.csv", "--test-size", "400"], 1, "trained on"),
        (["predict", "{}/model", "{}/history.csv", "--plot", "day.jpg"], 2, "must end in"),
        (["update", "nowhere", "{}/history.csv"], 1, "no saved guard"),
        (["backtest", "{}/history.csv", *FIT, "--episode", "outage"], 2, "a fault, a start"),
        (["backtest", "{}/history.csv", *FIT, "--issued", "{}/future.csv"], 1, "when it was issued"),
        (["benchmark", "--preset", "huge"], 1, "Unknown preset"),
    ],
)
def test_bad_input_gets_one_message(folder, args, code, message):
    assert message in run(*(arg.format(folder) for arg in args), code=code).stderr
    assert not list(Path().iterdir())


def test_smard_exports_from_download_to_forecast(data_dir):
    prices, generation = (data_dir / f"exports/smard_{name}.csv" for name in ("prices", "generation_forecast"))
    roles = ["--target", "Deutschland/Luxemburg", "--future", "Wind Onshore,Photovoltaik", "--h", 24, "--max-steps", 5]
    assert "--timezone" in run("fit", prices, generation, *roles, "--out", "m", code=1).stderr
    run("fit", prices, generation, *roles, "--out", "m", "--timezone", "Europe/Berlin")
    Path("prices.csv").write_bytes(b"".join(prices.read_bytes().splitlines(keepends=True)[:-24]))
    assert "2024-12-31 00:00:00+01:00" in run("predict", "m", "prices.csv", "--with", generation).stdout
    for day, hours in (("2024-03-31", 23), ("2024-10-27", 25)):
        forecast = pd.read_csv(io.StringIO(run("predict", "m", prices, generation, "--day", day).stdout))
        assert len(forecast) == hours and forecast["ds"].str.startswith(day).all()


def test_benchmark_prints_the_studys_tables(data_dir):
    models = ["--model", "DAG+dropout", "--model", "BoundEx+dropout"]
    result = run(
        "benchmark", "--preset", "quick", "--datasets", "Rapel", *models, "--max-steps", 2, "--backend", "local"
    )
    assert "Architecture and dropout" in result.stdout and "Mean gate" in result.stdout
    assert len(Results.load("exorobust-results/quick.json").scores) == 3 * 6


def test_help_imports_nothing_slow():
    command = Path(sys.executable).with_name("exorobust")
    done = subprocess.run([sys.executable, "-X", "importtime", command, "--help"], capture_output=True, text=True)
    assert "predict" in done.stdout and "typer" in done.stderr
    assert "torch" not in done.stderr and "pandas" not in done.stderr
