"""`fit`: what it chooses, what it supplies, and what its guard may be scored on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from support import FEEDS, market, values

from nf_exorobust import Chronos, FeedGuard, audit, fit
from nf_exorobust.fitting import steps as steps_module
from nf_exorobust.fitting import stopping, trainer
from nf_exorobust.models import chronos

BRIEF = {"fast": True, "max_steps": 3}


def daily(y, start="2019-01-01", name="a", **columns):
    return pd.DataFrame({"unique_id": name, "ds": pd.date_range(start, periods=len(y)), "y": y, **columns})


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


@pytest.fixture(scope="module")
def df():
    return market(70)


@pytest.fixture(scope="module")
def guard(df):
    return fit(df[:-240], 24, FEEDS, fast=True, max_steps=120, timezone="Europe/Berlin", holidays="DE")


def test_one_call_gives_a_forecast_that_uses_the_feeds(df, guard):
    history, future = df[:-24], df[-24:]
    forecast, status = guard.predict(history, future.drop(columns="y"), level=[20, 80, 99])
    bounds = [
        "SteadyEx-lo-99",
        "SteadyEx-lo-80",
        "SteadyEx-lo-20",
        "SteadyEx",
        *(f"SteadyEx-hi-{n}" for n in (20, 80, 99)),
    ]
    assert status.empty and set(forecast) == {"unique_id", "ds", *bounds}
    assert (np.diff(forecast[bounds]) >= 0).all()
    mae = audit(guard, df, 240, 6, "missing").summary("mae").loc["SteadyEx+guard"]
    assert mae["clean"] < 0.6 * mae["missing"]


def test_it_serves_the_newest_rows_and_audits_only_unseen_ones(df, guard, tmp_path):
    guard.save(tmp_path)
    for one in (guard, FeedGuard.load(tmp_path)):
        val_size, fitted_on = one.metadata["fit"]["val_size"], df[:-240]
        ends = [models.trained().spans["market_0"][1] for models in (one.earlier, one.forecaster)]
        assert ends == [fitted_on["ds"].iloc[row].value // 1000 for row in (-val_size - 1, -1)]

        on_its_own_rows = audit(one, fitted_on, faults=[])
        assert on_its_own_rows.meta["datasets"]["data"]["test_size"] == val_size
        expected = audit(one.earlier, fitted_on, val_size, faults=[]).scores["mae"][0]
        assert on_its_own_rows.scores["mae"][0] == pytest.approx(expected)
        assert "before that" in on_its_own_rows.meta["notes"][-1]

        on_new_rows = audit(one, df, faults=[])
        assert on_new_rows.meta["datasets"]["data"]["test_size"] == 240 and not on_new_rows.meta["notes"]
        with pytest.raises(ValueError, match="would flatter"):
            audit(one, fitted_on, val_size + 24)
    frames = df[:-24], df[-24:].drop(columns="y")
    pd.testing.assert_frame_equal(guard.predict(*frames)[0], FeedGuard.load(tmp_path).predict(*frames)[0])


def test_holidays_are_learned_and_supplied():
    df = daily(100 + noise(1460))
    df.loc[df["ds"].dt.strftime("%m-%d").isin(["01-01", "05-01", "10-03", "12-25", "12-26"]), "y"] -= 30
    guard = fit(df[df["ds"] < "2022-09-30"], 7, holidays="de", fast=True, max_steps=200)
    forecast = guard.predict(df[df["ds"] < "2022-09-30"])[0].set_index("ds")["SteadyEx"]
    assert forecast.drop("2022-10-03").min() - forecast["2022-10-03"] > 5


def test_a_closed_flag_gives_exact_zeros_after_three_closed_days():
    is_open = ~np.isin(np.arange(307), [40, 130, 131, 298, 303])
    df = daily((500 + 20 * noise(307)) * is_open, open=is_open * 1.0)
    guard = fit(df[:300], 7, ["open"], trusted=["open"], **BRIEF)
    forecast = values(guard.predict(df[:300], df[300:].drop(columns="y"))[0])
    assert (forecast[3] == 0).all() and (np.abs(np.delete(forecast[:, 0], 3) - 500) < 60).all()


def test_counts_stay_at_or_above_zero_and_a_mean_gets_the_total():
    counts = np.random.default_rng(0).poisson(0.5, size=(6, 400)) * 1.0
    df = pd.concat([daily(y, name=str(number)) for number, y in enumerate(counts)])
    median, mean = (fit(df, 28, loss=loss, fast=True, max_steps=100).predict(df)[0] for loss in (None, "mean"))
    assert values(median).min() == 0 and values(mean).min() == 0
    assert median["SteadyEx"].mean() < 0.35 and mean["SteadyEx"].mean() == pytest.approx(0.5, abs=0.1)


def test_limits_are_the_users_to_set_and_a_guess_yields_to_the_history():
    df = daily(np.abs(noise(300)))
    assert values(fit(df, 7, limits=None, **BRIEF).predict(df, level=[97.5])[0]).min() < 0
    capped = values(fit(df, 7, limits=(0.5, 0.9), **BRIEF).predict(df, level=[97.5])[0])
    assert capped.min() == pytest.approx(0.5) and capped.max() == pytest.approx(0.9)
    gone_negative = df.assign(y=df["y"] - np.linspace(0, 3, 300))
    assert fit(df, 7, **BRIEF).predict(gone_negative)[0]["SteadyEx"].max() < 0


def test_short_and_new_series_are_served_and_change_no_setting():
    long = market(40, n_series=2).assign(size=1.0)
    short = long[long["unique_id"] == "market_0"].tail(70).assign(unique_id="short", size=2.0)
    both = pd.concat([long, short])
    alone, together = (fit(df, 24, hist_exog_list=FEEDS, stat_exog_list=["size"], **BRIEF) for df in (long, both))
    for setting in ("input_size", "val_size"):
        assert together.metadata["fit"][setting] == alone.metadata["fit"][setting]
    forecast, _ = together.predict(pd.concat([both, short.tail(30).assign(unique_id="new")]))
    means = forecast.groupby("unique_id")["SteadyEx"].mean()
    assert len(means) == 4 and (means[["short", "new"]] - short["y"].mean()).abs().max() < short["y"].std()
    assert audit(together, both, faults=[]).meta["datasets"]["data"]["series"] == 2


def test_the_series_identity_tells_opposite_responses_apart():
    promo = np.random.default_rng(0).random(407) < 0.2
    promo[-130:], promo[-4] = False, True  # none in the context, so only the identity can tell
    parts = [daily(100 + sign * 10 * promo + noise(407), name=str(sign), promo=promo * 1.0) for sign in (-1, 1)]
    guard = fit(pd.concat([part[:400] for part in parts]), 7, ["promo"], trusted=["promo"], fast=True, max_steps=200)
    forecast, _ = guard.predict(pd.concat([part[:400] for part in parts]), pd.concat([part[400:] for part in parts]))
    down, up = forecast["SteadyEx"].to_numpy().reshape(2, 7)[:, 3]
    assert down < 98 and up > 102


def test_a_long_training_starts_again_for_a_series_that_it_has_not_met(monkeypatch):
    monkeypatch.setattr(trainer, "FROM_SCRATCH_UP_TO", 0)
    monkeypatch.setattr(steps_module, "FAST_STEPS", 10)
    long = daily(5 + noise(300))
    long.loc[280, "y"] = -1  # the first negative value is among the validation rows
    continued = fit(long, np.int64(7), fast=True)
    assert continued.metadata["fit"]["steps"] == {"SteadyEx": 13} and continued.nf.models[0].seen_negative
    restarted = fit(pd.concat([long, daily(50 + noise(30), name="b")]), 7, fast=True)
    assert restarted.nf.models[0].identities.checked(torch.tensor([1.0, 2.0])).tolist() == [1, 2]


@pytest.mark.parametrize(("rows", "h"), [(36, 6), (48, 12)])
def test_a_few_years_of_months_keep_their_season(rows, h):
    ds = pd.date_range("2020-07-01", periods=rows + h, freq="MS")
    df = pd.DataFrame({"unique_id": "a", "ds": ds, "y": 100 + 60 * (ds.month == 12) + noise(rows + h)})
    forecast, _ = fit(df[:rows], h, fast=True).predict(df[:rows])
    assert np.abs(forecast["SteadyEx"].to_numpy() - df["y"][rows:]).max() < 15


def test_a_yearly_peak_outside_the_validation_rows_still_counts(monkeypatch):
    monkeypatch.setattr(steps_module, "STEPS_FOR_RARE_EVENTS", 50)
    monkeypatch.setattr(steps_module, "FAST_STEPS", 50)
    monkeypatch.setattr(stopping.StopAtBest, "_error", lambda *_: 1.0)  # no check is better than the first
    df = daily(100 + noise(1064), start="2021-01-01")
    df["y"] += 80 * (df["ds"].dt.month == 12)
    chosen = fit(df, 14, fast=True).metadata["fit"]
    assert chosen["input_size"]["SteadyEx"] > 364 and chosen["steps"]["SteadyEx"] == 50


def test_a_planned_price_beyond_those_seen_still_moves_the_forecast():
    price = np.random.default_rng(0).choice([9.5, 10, 10.5], 307)
    df = daily(300 - 20 * price + noise(307), price=price)
    guard = fit(df[:300], 7, ["price"], trusted=["price"], fast=True, max_steps=30)
    low, lower = (guard.predict(df[:300], df[300:].assign(price=plan))[0]["SteadyEx"].mean() for plan in (9, 8))
    assert lower > low + 2


def test_calibrating_again_keeps_the_intervals():
    df = daily(noise(300))
    assert "SteadyEx-lo-80" in fit(df, 7, **BRIEF).calibrate(df).predict(df)[0]


def test_feed_holes_reach_the_model_as_holes():
    df = market(30)
    df.loc[100:400, "wind"] = np.nan
    guard = fit(df, 24, FEEDS, **BRIEF)
    model = guard.nf.models[0]
    assert guard.metadata["fit"]["holes"] == {"wind": 301}
    assert model.statistics.table[0, 1 + model.numeric_feeds.index("wind")] == pytest.approx(
        df["wind"].mean(), rel=1e-4
    )


def test_a_year_of_lookback_is_chosen_only_where_it_helps():
    yearly = np.tile(10 * noise(364, seed=1), 4) + noise(1456)
    chosen = [fit(daily(y), 7, **BRIEF).metadata["fit"]["input_size"]["SteadyEx"] for y in (yearly, noise(1456))]
    assert chosen[0] > 364 > chosen[1]


@pytest.mark.parametrize(("series", "members"), [(2, 3), (40, 2)])
def test_few_rows_get_a_third_network(series, members):
    df = pd.concat(daily(noise(300, seed), name=f"s{seed}") for seed in range(series))
    assert len(fit(df, 2, max_steps=1).nf.models[0].members) == members


def test_training_stops_at_its_best_check(monkeypatch):
    errors, steps = iter([5.0, 3.0, 4.0, 1.0]), []
    monkeypatch.setattr(stopping, "CHECKS", (2, 4, 6, 8))
    monkeypatch.setattr(stopping, "PATIENT_UNTIL", 4)
    monkeypatch.setattr(stopping.StopAtBest, "_error", lambda *_: next(errors))
    df = daily(noise(200))
    guard = fit(df, 7, fast=True, progress=lambda done, total: steps.append((done, total)))
    assert guard.metadata["fit"]["steps"] == {"SteadyEx": 4}
    assert steps == sorted(steps) and steps[-1][0] == steps[-1][1]
    four_steps = fit(df, 7, fast=True, max_steps=4).earlier.nf.models[0]
    torch.testing.assert_close(guard.earlier.nf.models[0].state_dict(), four_steps.state_dict(), equal_nan=True)


def test_several_models_add_their_blend(df, tiny_chronos, monkeypatch, tmp_path):
    pipeline, forward, asked = chronos._pipeline, Chronos.forward, []
    monkeypatch.setattr(chronos, "_pipeline", lambda _, *options: pipeline(str(tiny_chronos), *options))
    monkeypatch.setattr(
        Chronos, "forward", lambda self, batch: asked.append(len(batch["insample_y"])) or forward(self, batch)
    )
    fit(df[:-24], 24, FEEDS, models=["SteadyEx", "chronos"], input_size=96, fast=True, max_steps=40).save(tmp_path)
    assert sum(asked) == 40

    guard = FeedGuard.load(tmp_path)
    weights = guard.calibration.blend
    forecast, _ = guard.predict(df[:-24], df[-24:].drop(columns="y"))
    assert weights["SteadyEx"] > 0.6 and sum(weights.values()) == pytest.approx(1)
    np.testing.assert_allclose(forecast["Blend"], sum(forecast[name] * share for name, share in weights.items()), 1e-5)
    assert (forecast["Blend-lo-80"] < forecast["Blend-hi-80"]).all()
    assert {"Blend", "Blend+guard"} <= set(audit(guard, df, step_size=100, faults="missing").scores["model"])


@pytest.mark.parametrize("model", ["SteadyEx", "NHITS"])
def test_polars_other_column_names_text_and_holes(model):
    df = market(20, n_series=2).rename(columns={"unique_id": "site", "ds": "at", "y": "price"})
    df["kind"] = df["at"].dt.day_name().mask(df.index % 50 == 0)
    df = pl.from_pandas(df.drop(index=range(30, 40)))
    names = {"id_col": "site", "time_col": "at", "target_col": "price"}
    guard = fit(df, 6, hist_exog_list=["kind", "load"], models=[model], **names, **BRIEF)
    forecast, _ = guard.predict(df)
    assert isinstance(forecast, pl.DataFrame) and forecast.columns[:3] == ["site", "at", model] and len(forecast) == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"h": 0}, "h must be a whole number"),
        ({"h": 200}, "lower h"),
        ({"holidays": "Atlantis"}, "such as 'DE'"),
        ({"loss": "huber"}, "Choose from quantile"),
        ({"loss": "mean", "models": ["Chronos"]}, "has no mean"),
        ({"models": ["arima"]}, "Choose from SteadyEx"),
        ({"limits": (5, 1)}, "limits must be"),
        ({"futr_exog_list": ["y"]}, "cannot be covariates"),
        ({"futr_exog_list": ["sun"]}, "lacks the columns"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fit(market(10), **{"h": 6, **options})


def test_codes_in_a_frame_are_neither_trained_on_nor_scored():
    df = market(30)

    def fitted_with(no_value):
        damaged = df[:-48].copy()
        damaged.loc[[100, 300, 301], ["y", "wind"]] = no_value
        return fit(damaged, 6, FEEDS, **BRIEF)

    guard = fitted_with(-9999)
    assert guard.metadata["fit"]["holes"] == {"y": 3, "wind": 3}
    history, future = df[:-6], df[-6:].drop(columns="y")
    pd.testing.assert_frame_equal(guard.predict(history, future)[0], fitted_with(np.nan).predict(history, future)[0])

    def mae(df):
        return audit(guard, df, test_size=48, step_size=6, faults="clean").scores["mae"].tolist()

    is_last = df.index == df.index[-1]
    assert mae(df.assign(y=df["y"].mask(is_last, -9999))) == mae(df.assign(available_mask=1.0 - is_last))
    noted = audit(guard, df.assign(y=df["y"].mask(is_last, -9999)), test_size=48, step_size=6, faults="clean")
    assert "Codes such as -9999 in 'y' are not scored" in noted.meta["notes"][0]
