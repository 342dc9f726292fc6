"""Saved guards and weights: today's, and those of earlier versions."""

import json
import os
import pickle
import random
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from neuralforecast import NeuralForecast
from neuralforecast.models import MLP
from support import ROOT, fitted, market, problems, python, split, tiny, values

from nf_exorobust import FeedGuard, audit, faults
from nf_exorobust.data.storage import write_atomically

SAVED = ROOT / "tests/saved"
FILE = Path("prod/feedguard.zip")
PANEL = market(40, n_series=2)
PANEL["day"] = PANEL["ds"].dt.day_name()
DAILY = market(10).assign(ds=pd.date_range("2024-01-01", periods=240))
HISTORY, FUTURE = split(PANEL)


class Unregistered(MLP): ...


@pytest.fixture(scope="module")
def guard():
    return FeedGuard(fitted(tiny(MLP, scaler_type="robust"), HISTORY.drop(columns="day"), val_size=99)).calibrate(
        HISTORY
    )


def test_saving_keeps_other_files_and_loads_in_a_fresh_process(guard):
    Path("prod").mkdir()
    Path("prod/notes.txt").write_text("mine")
    guard.save("prod")
    guard.save("prod")
    assert sorted(path.name for path in Path("prod").iterdir()) == ["feedguard.zip", "notes.txt"]
    assert {Path(name).suffix for name in zipfile.ZipFile(FILE).namelist()} == {".json", ".safetensors"}
    HISTORY.to_parquet("history.parquet")
    python(
        "import nf_exorobust as nx, pandas as pd\n"
        "nx.FeedGuard.load('prod').predict(pd.read_parquet('history.parquet'))[0].to_parquet('out.parquet')"
    )
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), guard.predict(HISTORY)[0])


def test_a_failed_save_leaves_the_old_guard(guard, monkeypatch):
    guard.save("prod")
    before = FILE.read_bytes()
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        guard.save("prod")
    assert [path.read_bytes() for path in Path("prod").iterdir()] == [before]


@pytest.mark.parametrize("kept", [0, 1000])
def test_saving_replaces_a_damaged_guard_keeps_its_mode_and_clears_drafts(guard, kept):
    guard.save("prod")
    FILE.write_bytes(FILE.read_bytes()[:kept])
    FILE.chmod(0o600)
    with pytest.raises(ValueError, match="damaged"):
        FeedGuard.load("prod")
    for draft in (f".feedguard.zip.{'a' * 32}.tmp", f".{'b' * 32}.tmp", ".mine.tmp"):
        Path("prod", draft).write_text("half")
    guard.save("prod")
    assert sorted(os.listdir("prod")) == [".mine.tmp", "feedguard.zip"] and stat.S_IMODE(FILE.stat().st_mode) == 0o600
    assert FeedGuard.load("prod").predict(HISTORY, FUTURE)[1].empty


def test_writers_do_not_spoil_each_others_drafts():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write_atomically("file", bytes([number]) * 10_000), range(60)))
    assert os.listdir() == ["file"] and len(set(Path("file").read_bytes())) == 1


def test_what_is_not_ours_is_left_alone(guard):
    Path("prod").mkdir()
    FILE.write_text("not ours")
    with pytest.raises(ValueError, match="left alone"):
        guard.save("prod")
    assert FILE.read_text() == "not ours"
    with pytest.raises(TypeError, match="another class"):
        FeedGuard(fitted(tiny(Unregistered), DAILY, "D", val_size=30)).calibrate(DAILY).save("other")


def test_a_pickle_among_the_weights_reaches_no_loader(guard, monkeypatch):
    guard.save("good")
    Path("prod").mkdir()
    with zipfile.ZipFile("good/feedguard.zip") as good, zipfile.ZipFile(FILE, "w") as bad:
        for name in good.namelist():
            bad.writestr(name, pickle.dumps({}) if name.startswith("models/model") else good.read(name))
    monkeypatch.setattr(NeuralForecast, "load", lambda *_: pytest.fail("handed on"))
    with pytest.raises(ValueError, match="damaged"):
        FeedGuard.load("prod")


def test_loading_leaves_every_generator_alone(guard, monkeypatch):
    guard.save("prod")
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)

    def draws(between):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(123)
        between()
        return random.random(), np.random.rand(), torch.rand(1).item(), os.environ.get("PL_GLOBAL_SEED")

    assert draws(lambda: FeedGuard.load("prod").predict(HISTORY)) == draws(lambda: None)


def assert_as_saved(forecast, file):
    for name, expected in json.loads((SAVED / file).read_text()).items():
        if file.startswith("guard_2") and "-" in name:  # its intervals now come from its tables of errors
            continue
        np.testing.assert_allclose(forecast[name], expected, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("name", "df"),
    [
        ("guard_1_panel", PANEL),
        ("guard_1_scaled", PANEL),
        ("guard_1_daily", DAILY),
        ("guard_2", PANEL),
        ("guard_3", PANEL),
    ],
)
def test_a_saved_guard_forecasts_as_it_did_and_still_guards(name, df):
    FeedGuard.load(SAVED / name).save("again")
    history, future = split(df)
    for guard in (FeedGuard.load(SAVED / name), FeedGuard.load("again")):
        forecast, status = guard.predict(history, future)
        assert status.empty
        assert_as_saved(forecast, f"{name}/forecast.json")
        broken = history.assign(
            y=history["y"].mask(history.index == history.index[-3], -9999), wind=1000 * history["wind"]
        )
        repaired, status = guard.predict(broken, future.assign(load=0.0, wind=1000 * future["wind"]))
        assert problems(status) == {("y", "spike"), ("wind", "unit_change"), ("load", "zero_fill")}
        assert np.abs(values(repaired) - values(forecast)).max() < 40
        with pytest.raises(ValueError, match="trained on"):
            audit(guard, df, 249 if df is PANEL else 73)
    assert guard.calibrate(df).predict(history, future)[1].empty


def test_a_guard_of_format_1_gives_the_same_points_and_no_narrower_intervals_in_an_outage():
    forecast, status = FeedGuard.load(SAVED / "guard_1").predict(market(), None)
    expected = json.loads((SAVED / "guard_1/forecast.json").read_text())
    change = (values(forecast) - expected).reshape(-1, 3)  # the point, the low end and the high end
    np.testing.assert_allclose(change[:, 0], 0, atol=1e-3)
    assert (change[:, 2] > -1e-3).all() and np.abs(change).max() < 1
    assert len(status) == 2


@pytest.mark.parametrize(("name", "df"), [("guard_1_panel", PANEL), ("guard_1_daily", DAILY)])
def test_the_typical_profile_of_format_1_keeps_its_phase(name, df):
    guard = FeedGuard.load(SAVED / name)
    saved = guard.calibration.profile.typical
    relearned = guard.calibrate(split(df, 48 if df is PANEL else 12)[0]).calibration.profile.typical
    np.testing.assert_allclose(saved, relearned, rtol=1e-4)


@pytest.mark.parametrize(("name", "n_series"), [("weights_1", 1), ("weights_1_panel", 2)])
def test_saved_weights_forecast_as_they_did_and_steadyex_still_masks(name, n_series):
    nf = NeuralForecast.load(str(SAVED / name))
    history, future = split(market(40, n_series))
    assert_as_saved(nf.predict(history, futr_df=future), f"{name}.json")
    lost = nf.predict(history, futr_df=future.assign(load=np.inf))["SteadyEx"]
    for fault in (faults.UnitChange(feeds="load"), faults.ZeroFill(feeds="load")):
        np.testing.assert_allclose(
            nf.predict(history, futr_df=faults.corrupt(fault, history, future, 24)[1])["SteadyEx"], lost
        )
