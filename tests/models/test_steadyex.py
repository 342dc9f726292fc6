import numpy as np
import pandas as pd
import pytest
import torch
from neuralforecast.losses.pytorch import MQLoss
from support import FEEDS, H, fitted, market, split, tiny, values

from nf_exorobust import SteadyEx, audit, faults
from nf_exorobust.data.seasons import find_season

DF = market(150)


@pytest.fixture(scope="module")
def nf():
    return fitted(
        SteadyEx(24, 168, futr_exog_list=FEEDS, max_steps=300, n_members=1, loss=MQLoss([80]), alias="M"), DF[:-720]
    )


def day(nf, fault=None):
    history, future = DF[:-24], DF[-24:].drop(columns="y")
    history, future = faults.corrupt(fault, history, future, 168) if fault else (history, future)
    return values(nf.predict(history, futr_df=future))


def test_uses_clean_feeds_and_survives_broken_ones(nf):
    unseen = [faults.ZeroFill(), faults.UnitChange(), faults.Spike(), faults.Recovery()]
    results = audit(nf, DF, 720, 5, ["paper", "stale", "frozen", unseen], floor="M without feeds")
    mse, width = (results.summary(metric).loc["M"] for metric in ("vs_floor", "width"))
    assert mse["clean"] < -60 and mse.max() < 10
    assert width["missing"] > 1.5 * width["clean"]


@pytest.mark.parametrize("fault", [faults.Missing(), faults.ZeroFill(part="both")], ids=str)
def test_dead_feeds_give_the_no_covariate_forecast(nf, fault):
    with nf.models[0].without_feeds():
        alone = day(nf)
    np.testing.assert_allclose(day(nf, fault), alone, rtol=1e-5)
    assert np.abs(day(nf) - alone).max() > 1


@pytest.mark.parametrize("max_shift", [0.05, 8.0])
def test_any_finite_feeds_stay_within_the_stated_distance(max_shift):
    history, future = split(market())
    nf = fitted(tiny(SteadyEx, max_shift=max_shift), history)
    for member in nf.models[0].members:  # whatever the weights
        member.encoder.read_rows.weight.data *= 30
        member.out.weight.data *= 30
    with nf.models[0].without_feeds():
        alone = values(nf.predict(history, futr_df=future))
    recent, sd, weights = history["y"].to_numpy()[-24:], history["y"].std(ddof=0), np.exp(np.arange(24) / 6)
    deviation = np.average(np.abs(recent - np.average(recent, weights=weights)), weights=weights)
    limit = max_shift * max(deviation + 0.2 * sd, sd)
    rng, furthest = np.random.default_rng(0), 0
    for size in (1e-30, 1, 1e4, 3e4, 1e9, 1e30, 1e38, 1e300):
        past, ahead = (f.assign(**{k: size * rng.normal(size=len(f)) for k in FEEDS}) for f in (history, future))
        for frame in (past, history):
            furthest = np.maximum(furthest, np.abs(values(nf.predict(frame, futr_df=ahead)) - alone).max())
    assert 0.9 * limit < furthest <= 1.001 * limit


def test_a_feed_that_is_often_flat_is_not_masked():
    rng = np.random.default_rng(0)
    df = market(60).assign(promo=np.repeat(rng.random(240) < 0.1, 6) * 1.0)
    df["rain"] = np.repeat(rng.random(120) < 0.2, 12) * rng.exponential(size=len(df))
    model = fitted(tiny(SteadyEx, futr_exog_list=["promo", "rain", "load"]), df).models[0]
    assert model.suspect(torch.zeros(1, 3, 30)).any(-1).tolist() == [[False, False, True]]


def test_a_panel_of_very_different_scales():
    df = market(60, n_series=3)
    size = df["unique_id"].map({"market_0": 1e-3, "market_1": 1, "market_2": 1e4})
    df[["y", *FEEDS]] = df[["y", *FEEDS]].mul(size, axis=0)
    nf = fitted(SteadyEx(H, 48, futr_exog_list=FEEDS, max_steps=200, n_members=1), split(df, 200)[0])
    for _, series in df.groupby("unique_id"):
        results = audit(nf, series, 200, 5, ["missing", "unit_change"], floor="SteadyEx without feeds")
        percent = results.summary("vs_floor").loc["SteadyEx"]
        assert percent["clean"] < -40 and percent.max() < 10


def test_static_categorical_and_historical_covariates_all_reach_the_forecast():
    df = market(n_series=2)
    df["day"] = df["ds"].dt.day_name()
    static = pd.DataFrame({"unique_id": ["market_0", "market_1"], "size": [5e6, 9e6], "zone": ["north", "south"]})
    roles = {"futr_exog_list": ["day", "load"], "hist_exog_list": ["wind"], "stat_exog_list": ["zone", "size"]}
    model = tiny(SteadyEx, **roles, cat_exog_list=["day", "zone"], categorical_cardinalities={"day": 7, "zone": 2})
    history, future = split(df)
    nf = fitted(model, history, static_df=static)
    usual = values(nf.predict(history, static, future))
    for frames in (
        (history.assign(wind=history["wind"].to_numpy()[::-1]), static, future),
        (history, static.assign(size=[9e6, 5e6]), future),
        (history, static.assign(zone=["south", "north"]), future),
        (history, static, future.assign(day="Monday")),
    ):
        assert 1e-4 < np.abs(values(nf.predict(*frames)) - usual).max() < 50


@pytest.mark.parametrize(("h", "input_size", "freq"), [(1, 2, "D"), (12, 6, "MS"), (3, 200, "15min")])
@pytest.mark.parametrize("y", [0.0, None])
def test_odd_shapes_and_a_flat_target(h, input_size, freq, y):
    df = market(10).assign(ds=pd.date_range("2000-01-01", periods=240, freq=freq), wind=3.0)
    df = df if y is None else df.assign(y=y)
    nf = fitted(tiny(SteadyEx, h=h, input_size=input_size), df[:-h], freq)
    assert np.isfinite(values(nf.predict(futr_df=df[-h:]))).all()


@pytest.mark.parametrize("period", [7, 12, 24])
@pytest.mark.parametrize(("trend", "noise"), [(0, 0), (0.05, 0.1), (0, 1)])
def test_finds_the_season(period, trend, noise):
    t = np.arange(2000)
    y = np.sin(2 * np.pi * t / period) + trend * t + noise * np.random.default_rng(0).normal(size=2000)
    assert find_season([y], 168) == period
