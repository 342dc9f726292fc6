import numpy as np
import pandas as pd
import polars as pl
import pytest
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import DistributionLoss, MQLoss
from neuralforecast.models import LSTM, MLP, NHITS, DLinear, TSMixerx
from neuralforecast.utils import PredictionIntervals
from support import FEEDS, H, fitted, market, problems, split, tiny, values

from nf_exorobust import FeedGuard, SteadyEx, audit, faults

DF = market(80, n_series=2)
TRAIN = split(DF, 480)[0]
HISTORY, FUTURE = split(DF)
ROBUST = {"scaler_type": "robust"}
FIRST = FUTURE["unique_id"] == "market_0"


@pytest.fixture(scope="module")
def nf():
    return fitted(
        tiny(NHITS, max_steps=300, windows_batch_size=64, mlp_units=[[64, 64]] * 3, **ROBUST), TRAIN, val_size=400
    )


@pytest.fixture(scope="module")
def guard(nf):
    return FeedGuard(nf).calibrate(TRAIN, level=[80])


def test_a_healthy_day_is_nf_predict_with_an_empty_status(nf, guard):
    forecast, status = guard.predict(HISTORY.sample(frac=1, random_state=0), FUTURE, level=[80, 95])
    expected = nf.predict(HISTORY, futr_df=FUTURE)
    pd.testing.assert_frame_equal(forecast[expected.columns], expected)
    assert status.empty
    assert (np.diff(forecast[["NHITS-lo-95", "NHITS-lo-80", "NHITS", "NHITS-hi-80", "NHITS-hi-95"]]) > 0).all()


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (faults.Outage, "missing"),
        (faults.LastHoursMissing, "missing"),
        (faults.Recovery, "zero_fill"),
        (faults.ZeroFill, "zero_fill"),
        (faults.Frozen, "frozen"),
        (faults.Stale, "repeated"),
        (faults.UnitChange, "unit_change"),
        (lambda feeds: faults.UnitChange(1e-3, feeds=feeds), "unit_change"),
        (faults.Spike, "spike"),
        (lambda feeds: faults.Spike(value=-999, feeds=feeds, part="history"), "spike"),
        (lambda feeds: faults.PartialTotal(0.5, 0.6, feeds=feeds), "level_jump"),
    ],
)
def test_names_the_fault_and_forecasts_as_if_those_values_were_missing(guard, fault, problem):
    frames = faults.corrupt(fault(feeds=["load"]), HISTORY, FUTURE, 24)
    copies = [frame.copy() for frame in frames]
    forecast, status = guard.predict(*frames)
    assert problems(status) == {("load", problem)} and len(status) == 2
    hit = [frame["load"] != clean["load"].to_numpy() for frame, clean in zip(frames, (HISTORY, FUTURE), strict=True)]
    holed = [frame.assign(load=frame["load"].mask(where)) for frame, where in zip(frames, hit, strict=True)]
    pd.testing.assert_frame_equal(forecast, guard.predict(*holed)[0])
    for frame, copy in zip(frames, copies, strict=True):
        pd.testing.assert_frame_equal(frame, copy)


@pytest.mark.parametrize(
    ("history", "future", "found"),
    [
        (HISTORY, None, {("load", "missing"), ("wind", "missing")}),
        (HISTORY, pd.DataFrame(), {("load", "missing"), ("wind", "missing")}),
        (HISTORY, FUTURE[1:], {("load", "missing"), ("wind", "missing")}),
        (HISTORY, FUTURE.assign(wind=np.inf), {("wind", "missing")}),
        (HISTORY, FUTURE.assign(wind="error"), {("wind", "missing")}),
        (HISTORY.drop(columns="wind"), FUTURE.drop(columns="wind"), {("wind", "missing")}),
        (HISTORY.assign(unused=np.nan), pd.concat([FUTURE, FUTURE[:1]]), {("ds", "repeated_rows")}),
        (HISTORY.drop(index=HISTORY.index[-9:-4]), FUTURE, {(name, "missing") for name in ["y", *FEEDS]}),
        (HISTORY[:-2], FUTURE, {("y", "stale_target")}),
        (pd.concat([HISTORY, FUTURE]), FUTURE, set()),
        (HISTORY, FUTURE.astype({"ds": str}), set()),
        (HISTORY.groupby("unique_id").tail(10), FUTURE, {("y", "short_history")}),
    ],
)
def test_ragged_frames(guard, history, future, found):
    forecast, status = guard.predict(history, future)
    assert problems(status) == found and np.isfinite(values(forecast)).all()
    assert (forecast["ds"].to_numpy() == FUTURE["ds"].to_numpy()).all()


def test_a_bad_series_does_not_touch_the_others(guard):
    healthy = guard.predict(HISTORY, FUTURE)[0]
    forecast, status = guard.predict(HISTORY, FUTURE.assign(wind=FUTURE["wind"].mask(FIRST)))
    pd.testing.assert_frame_equal(forecast[H:], healthy[H:])
    widths = [(frame["NHITS-hi-80"] - frame["NHITS-lo-80"])[:H].mean() for frame in (healthy, forecast)]
    assert set(status["unique_id"]) == {"market_0"} and widths[1] > widths[0]

    forecast, status = guard.predict(HISTORY.assign(y=HISTORY["y"].mask(HISTORY["unique_id"] == "market_0")), FUTURE)
    pd.testing.assert_frame_equal(forecast, healthy[H:].reset_index(drop=True))
    assert status[["unique_id", "action"]].to_numpy().tolist() == [["market_0", "no forecast"]]
    with pytest.raises(ValueError, match="No series can be forecast"):
        guard.predict(HISTORY.assign(y=np.nan), FUTURE)


def test_a_new_series_and_series_that_end_at_different_times(nf, guard):
    df = DF[:-3].replace({"unique_id": {"market_1": "new"}})
    history, future = split(df)
    forecast, status = guard.predict(history, future)
    np.testing.assert_array_equal(forecast["NHITS"], nf.predict(history, futr_df=future)["NHITS"])
    assert status[["unique_id", "problem"]].to_numpy().tolist() == [["new", "new_series"]]


def test_a_new_series_is_served_with_its_static_columns():
    df = market(10, n_series=2)
    static = pd.DataFrame({"unique_id": ["market_0", "market_1", "new"], "size": [1.0, 2.0, 5.0]})
    nf = fitted(tiny(MLP, stat_exog_list=["size"], **ROBUST), df, static_df=static[:2], val_size=40)
    guard = FeedGuard(nf).calibrate(df, static_df=static)
    history, future = split(df.replace({"unique_id": {"market_1": "new"}}))
    forecast, status = guard.predict(history.merge(static), future)
    np.testing.assert_allclose(values(forecast), values(nf.predict(history, static.drop(index=1), future)), rtol=1e-5)
    forecast, status = guard.predict(history, future)
    assert set(forecast["unique_id"]) == {"market_0"}
    assert status.query("severity == 'critical'")["problem"].tolist() == ["no_static_covariates"]


def test_series_that_are_forecast_together_keep_their_fitted_order():
    df = market(10, n_series=3)
    df["unique_id"] = df["unique_id"].map({"market_0": 2, "market_1": 10, "market_2": 33})
    nf = fitted(tiny(TSMixerx, n_series=3, **ROBUST), df, val_size=40)
    history, future = split(df.astype({"unique_id": str}))
    FeedGuard(nf).calibrate(df.astype({"unique_id": str})).save("prod")
    forecast = FeedGuard.load("prod").calibrate(history, test_size=30).predict(history, future)[0]
    expected = nf.predict(split(df)[0], futr_df=split(df)[1]).astype({"unique_id": str})
    pd.testing.assert_frame_equal(forecast, expected, rtol=1e-5)


def test_a_forecast_that_is_not_finite_is_replaced_and_reported(nf):
    guard = FeedGuard(nf).calibrate(TRAIN)
    next(guard.nf.models[0].parameters()).data.fill_(np.nan)
    forecast, status = guard.predict(HISTORY, FUTURE)
    assert problems(status) == {("NHITS", "forecast_not_finite")}
    np.testing.assert_allclose(forecast["NHITS"], DF.groupby("unique_id")["y"].shift(24)[FUTURE.index], rtol=1e-6)
    assert np.isfinite(values(nf.predict(HISTORY, futr_df=FUTURE))).all()  # the caller's model is its own


def test_seeded_random_damage_never_gives_a_silent_or_non_finite_forecast(guard):
    rng = np.random.default_rng(0)
    for _ in range(25):
        frames = [frame.groupby("unique_id").tail(200).copy() for frame in (HISTORY, FUTURE)]
        for frame in frames:
            for feed in FEEDS:
                frame.loc[rng.random(len(frame)) < rng.random(), feed] = rng.choice(
                    [np.nan, np.inf, -1e30, 1e300, 999999]
                )
        forecast, status = guard.predict(frames[0].sample(frac=0.9, random_state=rng), frames[1])
        assert len(status) and np.abs(values(forecast)).max() < 500


def test_audit_shows_what_the_guard_buys(guard):
    results = audit(guard, DF, 480, 5, ["real", "feeds"])
    mae, coverage = results.summary("mae"), results.summary("coverage").loc["NHITS+guard"]
    assert mae.loc["NHITS+guard", "clean"] == pytest.approx(mae.loc["NHITS", "clean"], rel=0.02)
    assert (mae.loc["NHITS+guard", ["unit_change", "spike", "recovery"]] < 3 * mae.loc["NHITS", "clean"]).all()
    assert (mae.loc["NHITS", ["unit_change", "recovery"]] > 30 * mae.loc["NHITS", "clean"]).all()
    assert coverage[["clean", "outage", "outage(wind)", "zero_fill"]].between(75, 85).all()
    assert results.summary("alarms").loc["NHITS+guard", "clean"] <= 2


def test_picks_a_fallback_for_each_feed():
    df = market(60).assign(load=np.tile(np.random.default_rng(0).normal(size=168), 9)[:1440])
    df["load"] += 0.01 * np.random.default_rng(1).normal(size=1440)
    df["y"] = 5 * df["load"] + df["wind"] / 2000
    nf = fitted(tiny(SteadyEx, hidden_size=32, max_steps=200, windows_batch_size=64), df, val_size=300)
    guard = FeedGuard(nf).calibrate(df)
    chosen = guard.fallbacks.query("lost == 'horizon'").set_index("feed")["fallback"]
    guard.calibration.policy["wind"]["both"] = guard.calibration.policy["load"]["both"] = "masked"
    with nf.models[0].without_feeds():
        alone = nf.predict(futr_df=nf.make_future_dataframe().assign(load=0.0, wind=0.0))
    np.testing.assert_allclose(values(guard.predict(df.drop(columns=FEEDS))[0]), values(alone), rtol=1e-5)
    assert chosen["load"] in ("last_week", "typical") and chosen["wind"] not in ("last_week", "typical")


def test_every_kind_of_model_and_covariate_before_and_after_saving():
    df = market(20, n_series=2)
    df["day"] = df["ds"].dt.day_name()
    static = pd.DataFrame({"unique_id": ["market_0", "market_1"], "size": [1.0, 2.0]})
    categorical = {"futr_exog_list": ["load", "day"], "cat_exog_list": ["day"], "categorical_cardinalities": {"day": 7}}
    models = [
        tiny(SteadyEx, **categorical, hist_exog_list=["wind"], stat_exog_list=["size"], loss=MQLoss([80]), alias="a/b"),
        tiny(
            LSTM,
            recurrent=True,
            futr_exog_list=["load"],
            loss=DistributionLoss("Normal", num_samples=20),
            alias="twice",
        ),
        tiny(TSMixerx, n_series=2, futr_exog_list=["load"], alias="twice", **ROBUST),
        tiny(DLinear),
    ]
    history, future = split(df)
    nf = NeuralForecast(models, "h", local_scaler_type="standard")
    nf.fit(history, static, val_size=60)
    guard = FeedGuard(nf).calibrate(history, static_df=static)
    guard.save("prod")
    for served in (guard, FeedGuard.load("prod")):
        forecast, status = served.predict(history, future.drop(columns="wind"))
        expected = nf.predict(history, static, future)
        pd.testing.assert_frame_equal(forecast.drop(columns="a/b"), expected, check_dtype=False, atol=1e-4)
        assert status.empty
        forecast, status = served.predict(history.assign(wind=np.nan), future.assign(day="Funday"))
        assert problems(status) == {("wind", "missing"), ("day", "missing")} and np.isfinite(values(forecast)).all()


@pytest.mark.parametrize(
    ("freq", "times"), [("MS", "MS"), ("W-MON", "W-MON"), ("B", "B"), (1, None), ("h", "zoned"), ("1h", "polars")]
)
def test_other_frequencies_and_polars(freq, times):
    df = market(10)
    if times == "zoned":
        df["ds"] = pd.date_range("2024-10-18", periods=240, freq="h", tz="Europe/Berlin")
    elif times != "polars":
        df["ds"] = pd.date_range("2000-01-03", periods=240, freq=times) if times else range(240)
    history, future = map(pl.from_pandas, split(df)) if times == "polars" else split(df)
    nf = fitted(tiny(MLP, **ROBUST), history, freq, val_size=40, prediction_intervals=PredictionIntervals())
    FeedGuard(nf).calibrate(history).save("prod")
    guard = FeedGuard.load("prod")
    forecast, status = guard.predict(history, future)
    np.testing.assert_array_equal(values(forecast), values(nf.predict(history, futr_df=future)))
    assert type(forecast) is type(history) and not len(status)
    assert len(guard.predict(history, None, level=[80])[1]) == 2
    assert len(audit(guard, df, H).scores) == 8


def test_models_that_read_no_feeds_still_get_target_repair_and_intervals():
    guard = FeedGuard(fitted(tiny(DLinear), TRAIN, val_size=48), limits=None).calibrate(TRAIN, level=[80])
    forecast, status = guard.predict(HISTORY.drop(index=HISTORY.index[-3]))
    assert problems(status) == {("y", "missing")} and (forecast["DLinear-lo-80"] < forecast["DLinear"]).all()


def test_clear_errors(nf, guard):
    for call, message in [
        (lambda: FeedGuard(fitted(tiny(MLP), TRAIN)).calibrate(TRAIN), "val_size="),
        (lambda: FeedGuard(nf).calibrate(TRAIN, test_size=500), "trained on"),
        (lambda: FeedGuard(nf).predict(HISTORY, FUTURE), "not calibrated"),
        (lambda: FeedGuard(NeuralForecast([tiny(MLP)], "h")), "not fitted"),
        (lambda: guard.predict(HISTORY, FUTURE, level=[100]), "between 0 and 100"),
        (lambda: guard.predict(HISTORY.drop(columns="y"), FUTURE), "lacks the columns"),
        (lambda: FeedGuard(nf, timezone="Berlin"), "Unknown timezone"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
