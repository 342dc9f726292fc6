"""`FeedGuard.update`."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from neuralforecast.models import MLP, TSMixerx
from support import FEEDS, H, fitted, market, price_model, problems, split, tiny, values

from nf_exorobust import FeedGuard, audit, fit, from_function
from nf_exorobust.forecasters import neural
from nf_exorobust.serving import updating

DF = market(60)
OLD, NEW = DF[:-240], DF[:-H]
HISTORY, FUTURE = split(DF)


@pytest.fixture(scope="module")
def guard():
    """Trained so briefly that more training helps."""
    model = tiny(MLP, scaler_type="robust", max_steps=50, learning_rate=4e-4)
    return FeedGuard(fitted(model, OLD, val_size=200)).calibrate(OLD, level=[80])


def around_a_function(df):
    return FeedGuard(from_function(price_model, 24, 48, "h", FEEDS)).calibrate(df, level=[80], test_size=480)


def width(guard, df):
    forecast, _ = guard.predict(df[:-24].tail(48), df[-24:].drop(columns="y"))  # too short to look back
    return (forecast["M-hi-80"] - forecast["M-lo-80"]).mean()


def test_a_better_model_is_served_and_the_old_guard_stays_as_it_was(guard):
    before, generator = guard.predict(HISTORY, FUTURE)[0], torch.get_rng_state()
    newer = guard.update(NEW)
    done = newer.metadata["update"]
    assert (done["model"], done["new_rows"]) == (updating.FINE_TUNED, 240 - H) and done["mae_change_percent"] < 0
    assert not np.allclose(newer.predict(HISTORY, FUTURE)[0]["MLP"], before["MLP"])
    pd.testing.assert_frame_equal(guard.predict(HISTORY, FUTURE)[0], before)
    assert "update" not in guard.metadata and torch.equal(generator, torch.get_rng_state())
    assert (newer.nf.models[0].max_steps, newer.nf.models[0].learning_rate) == (50, 4e-4)

    newer.save("prod")
    loaded = FeedGuard.load("prod")
    np.testing.assert_allclose(values(loaded.predict(HISTORY, FUTURE)[0]), values(newer.predict(HISTORY, FUTURE)[0]))
    with pytest.raises(ValueError, match="trained on"):
        audit(loaded, DF, test_size=240)
    assert loaded.update(NEW).metadata["update"]["model"] == updating.NOTHING_NEW


@pytest.mark.parametrize("damage", [3.0, np.nan])
def test_a_worse_model_is_dropped(monkeypatch, damage):
    """Even if it was so weak that the naive forecast, which stands in for NaN, would beat it."""
    guard = FeedGuard(fitted(tiny(MLP, max_steps=1), OLD, val_size=200)).calibrate(OLD)

    def spoil(model, _):
        for weight in model.parameters():
            weight.data += damage

    monkeypatch.setattr(neural, "fine_tune", spoil)
    newer = guard.update(NEW)
    assert newer.metadata["update"]["model"] == updating.WAS_WORSE
    assert newer.predict(HISTORY, FUTURE)[0]["MLP"].equals(guard.predict(HISTORY, FUTURE)[0]["MLP"])


def test_new_errors_move_the_intervals():
    df = market(120)
    guard = around_a_function(df[:-1200])
    noisy = df.assign(y=df["y"] + (df.index >= len(df) - 1200) * np.random.default_rng(0).normal(0, 10, len(df)))
    calm, wild = guard.update(df), guard.update(noisy)
    assert calm.metadata["update"]["model"] == updating.CANNOT_TRAIN
    assert width(calm, df) == pytest.approx(width(guard, df), rel=0.25)
    assert width(wild, df) > 1.3 * width(calm, df)


@pytest.mark.parametrize("fault", ["unit", "mirror"])
def test_a_broken_feed_does_not_become_normal(fault):
    df = market(120)
    guard = around_a_function(df[:-240])
    wrong = {"unit": 1000 * df["load"], "mirror": 2 * df["load"].mean() - df["load"]}[fault]
    broken = df.assign(load=df["load"].mask(df.index >= len(df) - 240, wrong))
    newer = guard.update(broken[:-24])
    assert newer.metadata["update"]["left_out"]["load"] >= 190
    newer.save("prod")
    later = FeedGuard.load("prod", price_model).update(broken)
    unharmed = guard.update(df.assign(load=df["load"].mask(df.index >= len(df) - 240)))
    is_spoiled = ~np.isclose(later.calibration.profile.typical, unharmed.calibration.profile.typical, rtol=0.005)
    assert is_spoiled.mean() < 0.2  # of the hours of the week, in either feed


def test_series_come_and_go_and_a_short_frame_forgets_nothing():
    df = market(60, n_series=3)
    is_old = df["ds"] < df["ds"].max() - pd.Timedelta(days=5)
    guard = around_a_function(df[is_old & (df["unique_id"] != "market_2")])
    recent = df[(df["unique_id"] != "market_0") & (df["ds"] > df["ds"].max() - pd.Timedelta(days=20))]
    known = guard.update(recent).calibration
    assert sorted(known.series) == ["market_0", "market_1", "market_2"]
    kept = known.profile.take(known.rows_of(pd.Index(guard.calibration.series)))
    np.testing.assert_array_equal(kept.typical, guard.calibration.profile.typical)
    assert "new_series" not in {problem for _, problem in problems(guard.update(recent).predict(*split(df))[1])}


def test_a_mistyped_date_does_not_hide_later_rows(guard):
    stray = DF[-1:].assign(ds=DF["ds"].max() + pd.Timedelta(days=365))
    newer = guard.update(pd.concat([DF[:-100], stray]))
    assert [one.metadata["update"]["new_rows"] for one in (newer, newer.update(DF))] == [140, 100]


def test_each_series_has_its_own_new_rows():
    df = market(60, n_series=2)
    guard = around_a_function(df.groupby("unique_id").head(1200))
    for _, rows in df.groupby("unique_id"):
        guard = guard.update(rows)
        assert guard.metadata["update"]["new_rows"] == 240


def test_a_joint_model_waits_for_all_its_series():
    df = market(30, n_series=2)
    old = df.groupby("unique_id").head(600)
    guard = FeedGuard(fitted(tiny(TSMixerx, n_series=2), old, val_size=60)).calibrate(old)
    assert guard.update(df[:-120]).metadata["update"]["model"] == updating.TOO_FEW_ROWS


def test_fewer_rows_than_the_lookback_are_refused_with_the_way_out(guard):
    with pytest.raises(ValueError, match="Give the history too"):
        guard.update(DF[-20:])


def test_a_target_that_has_gone_below_zero_may_do_so_again():
    df = market(60).assign(y=lambda df: df["y"].abs())
    guard = around_a_function(df[:-48])
    newer = guard.update(df.assign(y=df["y"].mask(df.index == len(df) - 5, -1.0)))
    assert (guard.calibration.limits.low, newer.calibration.limits.low) == (0, None)


@pytest.mark.parametrize("kind", ["fit", "local scaler", "joint"])
def test_every_kind_of_guard_trains_around_holes(kind):
    df = market(30, n_series=2).assign(day=lambda df: df["ds"].dt.day_name())
    old = df[df["ds"] < df["ds"].max() - pd.Timedelta(days=6)]
    if kind == "fit":
        guard = fit(old, H, ["load", "day"], ["wind"], max_steps=3, fast=True)
    else:
        old = old.drop(columns="day")
        nf = fitted(tiny(TSMixerx, n_series=2) if kind == "joint" else tiny(MLP), old, val_size=60)
        if kind == "local scaler":
            nf.local_scaler_type = "standard"
            nf.fit(old, val_size=60)
        guard = FeedGuard(nf).calibrate(old)
    holes = df.assign(load=df["load"].mask(df.index % 97 == 0), y=df["y"].mask(df.index % 89 == 1))
    change = guard.update(holes).metadata["update"]["mae_change_percent"]
    assert 0 < abs(change) < 50


KILLED_WHILE_SAVING = """
import os, signal, sys
from nf_exorobust.cli import main
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_a_kill_leaves_the_old_guard(guard):
    guard.save("prod")
    before = Path("prod/feedguard.zip").read_bytes()
    NEW.to_csv("rows.csv", index=False)
    done = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, "update", "prod", "rows.csv"])
    assert done.returncode == -signal.SIGKILL and Path("prod/feedguard.zip").read_bytes() == before
    assert FeedGuard.load("prod").update(NEW).metadata["update"]["new_rows"] == 240 - H
