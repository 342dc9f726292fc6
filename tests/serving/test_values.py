"""Broken values are reported and repaired for as long as they last, and real ones are used as given."""

import numpy as np
import pandas as pd
import pytest
from neuralforecast.models import NHITS
from support import FEEDS, H, L, fitted, market, mean_model, price_model, problems, split, tiny, values

from nf_exorobust import FeedGuard, ModelSpec, SteadyEx, audit, evaluate_robustness, faults, fill_holes, from_function
from nf_exorobust.data.nines import plain_codes

DF = market(140)
CALIBRATION, HISTORY, TOMORROW = DF[:2400], DF[:-24], DF[-24:].drop(columns="y")
MODEL = from_function(price_model, 24, 168, "h", FEEDS)


@pytest.fixture(scope="module")
def guard():
    return FeedGuard(MODEL).calibrate(CALIBRATION, [80], test_size=1200)


def mae(forecast):
    joined = forecast.merge(DF)
    return (joined["M"] - joined["y"]).abs().mean()


def ending_in(rows, value):
    return HISTORY.assign(y=HISTORY["y"].mask(HISTORY.index >= len(HISTORY) - rows, value))


@pytest.mark.parametrize(
    ("fault", "problem", "severity"),
    [
        (faults.ZeroFill(feeds="load"), "zero_fill", "major"),
        (faults.ZeroFill(feeds="wind"), "zero_fill", "major"),
        (faults.Recovery(feeds="wind"), "zero_fill", "major"),
        (faults.UnitChange(feeds="wind"), "unit_change", "major"),
        (faults.UnitChange(1e-3, feeds="wind"), "unit_change", "major"),
        (faults.Spike(feeds="wind"), "spike", "minor"),
        (faults.PartialTotal(0.5, 0.6, feeds="load"), "level_jump", "major"),
    ],
    ids=str,
)
def test_a_repair_undoes_most_of_the_harm(guard, fault, problem, severity):
    clean, bare, repaired = [], [], []
    for days in range(1, 15):
        history, future = DF[: -24 * days], DF[-24 * days :][:24].drop(columns="y")
        frames = faults.corrupt(fault, history, future, 168, seed=days)
        forecast, status = guard.predict(*frames)
        status = status[status["problem"] != "unhelpful"]  # the look back has tests of its own
        assert status[["feed", "problem", "severity"]].to_numpy().tolist() == [[*fault.feeds, problem, severity]]
        clean.append(mae(price_model(history, future)))
        bare.append(mae(price_model(*frames)))
        repaired.append(mae(forecast))
    with_no_feeds = np.mean([mae(guard.predict(DF[: -24 * days].drop(columns=FEEDS))[0]) for days in range(1, 15)])
    assert np.mean(repaired) - np.mean(clean) < 0.5 * (np.mean(bare) - np.mean(clean))
    assert np.mean(repaired) < (1.1 * np.mean(clean) if severity == "minor" else 1.1 * with_no_feeds)


@pytest.mark.parametrize(("rows", "value"), [(1, -9999), (1, 999999), (24, 0), (5, 9000), (30, 4500)])
def test_a_broken_target_is_as_a_missing_one(guard, rows, value):
    forecast, status = guard.predict(ending_in(rows, value), TOMORROW)
    pd.testing.assert_frame_equal(forecast, guard.predict(ending_in(rows, np.nan), TOMORROW)[0])
    assert set(status["feed"]) == {"y"} and status["last"].max() == HISTORY["ds"].max()
    assert set(status["severity"]) == {"minor" if rows == 1 else "major"}


def test_filled_targets_are_as_missing_ones():
    nf = fitted(tiny(NHITS, h=24, input_size=48, scaler_type="robust"), CALIBRATION, val_size=200)
    guard = FeedGuard(nf).calibrate(CALIBRATION, [80])
    lost = ending_in(72, np.nan)
    for got, expected in zip(guard.predict(fill_holes(lost), TOMORROW), guard.predict(lost, TOMORROW), strict=True):
        pd.testing.assert_frame_equal(got, expected)
    assert problems(got) == {("y", "stale_target")}


@pytest.mark.parametrize("days", [3, 35])
def test_a_fault_is_followed_until_it_ends(guard, days):
    onset = len(DF) - 24 * (days + 2)
    df = DF.assign(load=DF["load"].mask((DF.index >= onset) & (DF.index < onset + 24 * days), 0.55 * DF["load"]))
    for day in range(days + 2):
        now = onset + 24 * day
        forecast, status = guard.predict(df[:now], df[now : now + 24].drop(columns="y"))
        assert problems(status) == {("load", "level_jump")}
        assert status["last"].item() == DF["ds"][min(now + 24, onset + 24 * days) - 1]
        assert mae(forecast) < 9


def test_habits_are_learned_from_real_values_only():
    with_gap = CALIBRATION.assign(wind=CALIBRATION["wind"].mask(CALIBRATION.index % 300 >= 204))
    guard = FeedGuard(MODEL).calibrate(fill_holes(with_gap), test_size=200)
    stale = faults.corrupt(faults.Stale(feeds="wind"), HISTORY, TOMORROW, 168)
    assert problems(guard.predict(*stale)[1]) == {("wind", "repeated")}


def test_steadyex_masks_what_the_guard_reports_and_nothing_else():
    nf = fitted(tiny(SteadyEx), CALIBRATION)
    grown = DF.assign(wind=60 * DF["wind"])
    guard = FeedGuard(nf).calibrate(grown[:-24], test_size=200)
    history, future = split(grown)
    forecast, status = guard.predict(history, future)
    with nf.models[0].behind_a_guard():
        unmasked = nf.predict(history, futr_df=future)
    assert status.empty and np.abs(values(nf.predict(history, futr_df=future)) - values(unmasked)).max() > 0.01
    np.testing.assert_allclose(values(forecast), values(unmasked), rtol=1e-5)

    guard.calibration.policy["wind"]["horizon"] = "masked"
    forecast, status = guard.predict(history, future.assign(wind=0.0))
    with nf.models[0].behind_a_guard():
        masked = nf.predict(history, futr_df=future.assign(wind=np.inf))
    assert status[["feed", "action", "steps"]].to_numpy().tolist() == [["wind", "masked", H]]
    np.testing.assert_allclose(values(forecast), values(masked), rtol=1e-5)


def shop(prices):
    days = pd.date_range("2023-01-01", periods=400)
    rng = np.random.default_rng(0)
    price = np.repeat(rng.choice(prices, 58), 7)[:400]
    return pd.DataFrame(
        {"unique_id": "a", "ds": days, "y": rng.poisson(100, 400) * 1.0, "price": price, "day": range(400)}
    )


@pytest.mark.parametrize(
    ("prices", "plan", "found"),
    [
        ([9.49, 9.99, 10.49], 7.99, set()),
        ([2.0, 2.24], 2.48, set()),
        ([899, 949, 979], 999, set()),
        ([9.49, 9.99], 999, {"spike"}),
        ([9.49, 9.99], 849, {"unit_change"}),
    ],
)
def test_a_planned_price_is_used_and_cents_for_dollars_are_not(prices, plan, found):
    df = shop(prices)
    guard = FeedGuard(from_function(mean_model, 7, 28, "D", ["price", "day"]), look_back=0)
    guard.calibrate(df[:200], test_size=60)
    future = df[-7:].drop(columns="y").assign(price=plan)
    forecast, status = guard.predict(df[:-7], future)
    assert set(status["problem"]) == found
    assert np.allclose(forecast["M"], mean_model(df[-35:-7], future)["M"]) == (not found)


def test_a_trusted_column_is_never_judged_or_damaged():
    df, seen = shop([9.49, 9.99]), set()

    def spy(history, futr_df):
        seen.update(history["price"], futr_df["price"])
        return mean_model(history, futr_df)

    guard = FeedGuard(from_function(spy, 7, 28, "D", ["price", "day"]), trusted=["price"]).calibrate(df, test_size=60)
    results = audit(guard, df, 20, faults=["paper", "real", "feeds"])
    assert seen == {9.49, 9.99} and set(results.feed_ranking()["feed"]) == set(guard.fallbacks["feed"]) == {"day"}

    guard.save("prod")
    future = df[-7:].drop(columns="y").assign(price=[0, 999, 999, np.nan, 999, 999, 999])
    forecast, status = FeedGuard.load("prod", spy).predict(df[:-7], future)
    assert status[["feed", "problem", "steps"]].to_numpy().tolist() == [["price", "missing", 1]]
    np.testing.assert_allclose(forecast["M"], mean_model(df[-35:-7], future.ffill())["M"])
    with pytest.raises(ValueError, match="not trusted"):
        audit(guard, df, 20, faults=faults.Outage(feeds="price"))


@pytest.mark.parametrize("option", ["trusted", "exo_exempt"])
def test_what_a_model_trusts_is_trusted_everywhere(option):
    nf = fitted(tiny(SteadyEx, **{option: FEEDS}), DF[:480], val_size=100)
    history, future = split(DF[:600])
    future = future.assign(load=0.0)
    forecast, status = FeedGuard(nf).calibrate(DF[:480]).predict(history, future)
    np.testing.assert_allclose(values(forecast), values(nf.predict(history, futr_df=future)), rtol=1e-5)
    scores = audit(nf, DF[:600], 50).summary("mae").loc["SteadyEx"]
    assert status.empty and np.allclose(scores, scores["clean"], rtol=1e-5)


def test_a_grid_spares_what_the_data_set_trusts():
    spec = ModelSpec(SteadyEx, h=H, input_size=L, max_steps=2)
    options = {"futr_exog_list": FEEDS, "trusted": ["load"], "floor": None, "backend": "local"}
    results = evaluate_robustness(spec, DF[:480], faults="feeds", **options)
    assert list(results.scores["fault"]) == ["clean", "outage(wind)"] and results.scores["error"].isna().all()


def test_a_lost_horizon_of_one_row_is_an_outage():
    guard = FeedGuard(from_function(price_model, 1, 24, "h", FEEDS)).calibrate(CALIBRATION, [80], test_size=300)
    (healthy, _), (lost, status) = guard.predict(HISTORY, TOMORROW[:1]), guard.predict(HISTORY)
    assert set(status["severity"]) == {"major"}
    assert (lost["M-hi-80"] - lost["M"] > healthy["M-hi-80"] - healthy["M"]).all()


def test_many_feeds_are_calibrated_in_few_forecasts_and_with_progress():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 40))).add_prefix("x")
    df, windows, steps = pd.concat([DF[:2000], noise], axis=1), [], []

    def counted(history, futr_df):
        windows.append(len(futr_df) // 24)
        return price_model(history, futr_df)

    guard = FeedGuard(from_function(counted, 24, 24, "h", [*FEEDS, *noise]))
    guard.calibrate(df, test_size=1000, progress=lambda *counts: steps.append(counts))
    costliest = guard.fallbacks.query("lost == 'horizon'").nlargest(2, "added_mae_percent")
    assert set(costliest["feed"]) == set(FEEDS) and sum(windows) < 20_000
    assert [done for done, _ in steps] == list(range(steps[0][1] + 1))


def test_codes_in_the_calibration_rows_are_holes():
    df = market(40)
    history, future = split(df)

    def in_an_outage(no_value):
        damaged = df.copy()
        damaged.loc[[100, 300, 800], ["y", "wind"]] = no_value
        guard = FeedGuard(from_function(price_model, H, L, "h", FEEDS)).calibrate(damaged, level=[99], test_size=300)
        return guard.fallbacks, guard.predict(history, future.assign(wind=np.nan))[0]

    for with_codes, with_holes in zip(in_an_outage(-9999), in_an_outage(np.nan), strict=True):
        pd.testing.assert_frame_equal(with_codes, with_holes)


@pytest.mark.parametrize(("lowest_other", "is_code"), [(-700, False), (-20, True)])
def test_a_price_that_falls_to_its_floor_is_no_code(lowest_other, is_code):
    assert plain_codes(np.array([lowest_other, -999.0, 300]), np.zeros(3, int)).tolist() == [False, is_code, False]


def test_a_code_in_a_trusted_column_is_missing():
    guard = FeedGuard(MODEL, trusted=["load"]).calibrate(CALIBRATION, test_size=240)
    with_codes, with_holes = (guard.predict(HISTORY, TOMORROW.assign(load=no_value)) for no_value in (-9999, np.nan))
    assert problems(with_codes[1]) == {("load", "missing")}
    pd.testing.assert_frame_equal(with_codes[0], with_holes[0])


def test_minus_99_in_the_target_is_a_code(guard):
    forecast, status = guard.predict(ending_in(3, -99), TOMORROW)
    assert ("y", "spike") in problems(status)
    pd.testing.assert_frame_equal(forecast, guard.predict(ending_in(3, -9999), TOMORROW)[0])
