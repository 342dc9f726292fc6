"""A feed that stays plausible and stops helping is set aside, named, and trusted again."""

import numpy as np
import pandas as pd
import pytest
from neuralforecast.models import TSMixerx
from support import FEEDS, fitted, forward_inputs, market, price_model, problems, split, tiny

from nf_exorobust import FeedGuard, audit, from_function
from nf_exorobust.faults import Episode, Gaussian, Mirror, PartialTotal, TimeShift

DF = market(200).assign(idle=lambda df: np.random.default_rng(0).normal(size=len(df)))
TEST = 60 * 24


def guard_of(model=price_model, **options):
    function = from_function(model, 24, 72, "h", [*FEEDS, "idle"])
    return FeedGuard(function, **options).calibrate(DF[:-TEST], level=[80], test_size=TEST)


@pytest.fixture(scope="module")
def guard():
    return guard_of()


def mirrored(feed, days, df=DF):
    """Over the last `days`."""
    is_hit = df["ds"] > df["ds"].max() - pd.Timedelta(days=days)
    return df.assign(**{feed: df[feed].mask(is_hit, 2 * df[feed].mean() - df[feed])})


def last_day(guard, df):
    return guard.predict(df[:-24], df[-24:].drop(columns="y"))


def test_only_the_harmful_feed_is_named_and_the_forecast_is_the_one_without_it(guard):
    forecast, status = last_day(guard, mirrored("load", 3, mirrored("idle", 3)))
    assert problems(status) == {("load", "unhelpful")} and list(status["severity"]) == ["major"]
    np.testing.assert_allclose(forecast.iloc[:, 2:], last_day(guard, DF.drop(columns="load"))[0].iloc[:, 2:])


@pytest.mark.parametrize("options", [{"look_back": 0}, {"trusted": ["load", "wind"]}])
def test_trusted_feeds_and_a_guard_that_does_not_look_back_are_left_alone(options):
    broken = mirrored("load", 3)
    forecast, status = last_day(guard_of(**options), broken)
    assert status.empty
    np.testing.assert_allclose(forecast["M"], price_model(broken[:-24], broken[-24:])["M"])


def test_a_function_is_never_given_a_short_history_to_look_back_with(guard):
    sizes = []

    def counting(history, futr_df):
        sizes.extend(history.groupby("unique_id").size())
        return price_model(history, futr_df)

    guard.save("prod")
    last_day(FeedGuard.load("prod", counting), DF[-24 - 72 - 30 :])
    assert set(sizes) == {72} and len(sizes) == 3  # the forecast, and one horizon with and without feeds


def test_episodes_are_caught_in_time_and_trust_returns(guard):
    faults = [Mirror(feeds="load"), Mirror(), Gaussian(2.0), TimeShift(6), PartialTotal(feeds="load")]
    results = audit(guard, DF, TEST, 24, [Episode(fault) for fault in faults])
    summary = results.episode_summary()
    assert (summary["later"] < 1.1).all() and (summary["reported_in_time"][:3] >= 80).all()
    assert summary["harmful"][0] > 80

    rows = results.episodes[results.episodes["fault"] == "mirror(load) for 7 horizons"]
    by_horizon = rows.groupby("horizon")[["mae", "mae_unguarded", "mae_clean", "mae_no_feeds", "reported"]].mean()
    assert by_horizon.loc[3, "mae_unguarded"] > 1.5 * by_horizon.loc[3, "mae_no_feeds"]
    assert by_horizon.loc[11, "reported"] < 0.2 and by_horizon.loc[11, "mae"] < 1.1 * by_horizon.loc[11, "mae_clean"]
    clean = results.scores.set_index("model")
    assert clean.loc["M+guard", "alarms"] < 2 and clean.loc["M+guard", "mae"] <= 1.01 * clean.loc["M", "mae"]


def test_an_audits_episode_is_what_serving_would_have_done(guard):
    rows = audit(guard, DF, 4 * 24, 24, Episode(Mirror(feeds="load"), 4)).episodes
    mean = DF["load"][: -4 * 24].mean()
    broken = DF.assign(load=DF["load"].mask(DF.index >= len(DF) - 4 * 24, 2 * mean - DF["load"]))
    for row in rows.itertuples():
        so_far = broken[: len(DF) - 24 * (4 - row.horizon)]
        forecast, status = last_day(guard, so_far)
        assert row.mae == pytest.approx(np.abs(forecast["M"] - so_far["y"][-24:].to_numpy()).mean(), rel=1e-4)
        assert row.reported == ("load" in set(status["feed"]))


def test_a_series_does_not_depend_on_the_others_in_its_call():
    df = market(60, n_series=3)
    guard = FeedGuard(from_function(price_model, 6, 24, "h", FEEDS)).calibrate(df, level=[80], test_size=500)
    is_first = df["unique_id"] == "market_0"
    df = pd.concat([mirrored("load", 1, df[is_first]), df[~is_first]])
    together, status = guard.predict(*split(df))
    alone = [guard.predict(*split(rows))[0] for _, rows in df.groupby("unique_id")]
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True))
    assert set(status["unique_id"]) == {"market_0"}


def test_a_joint_model_looks_back_at_all_its_series_together():
    df = market(20, n_series=2)
    guard = FeedGuard(fitted(tiny(TSMixerx, n_series=2, scaler_type="robust"), df, val_size=100)).calibrate(df)
    batches = forward_inputs(guard.nf.models[0])
    guard.predict(*split(df), level=[80])
    windows_and_series = [tuple(batch["insample_y"].shape[::2]) for _, batch in batches]
    assert windows_and_series[:2] == [(8, 2), (3, 2)] and windows_and_series[-1] == (1, 2)
