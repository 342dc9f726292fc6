"""Intervals hold: at every hour, on few rows, after a change, and when something is broken."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm
from support import FEEDS, market, price_model

from nf_exorobust import FeedGuard, from_function
from nf_exorobust.serving.fallbacks import LOSSES, Loss
from nf_exorobust.serving.findings import Lost
from nf_exorobust.serving.intervals import Situation
from nf_exorobust.serving.intervals.table import ScoreTable
from nf_exorobust.serving.intervals.widening import LEADS, Widening

SERIES, DAYS = 60, 40
KEYS = ["unique_id", "ds"]


def panel(y, series=SERIES):
    times = pd.date_range("2024-01-01", periods=y.size // series, freq="h")
    return pd.DataFrame(
        {"unique_id": np.arange(series).repeat(len(times)), "ds": np.tile(times, series), "y": y.ravel()}
    )


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=(SERIES, DAYS, 24))


def last_day(df, guard, level=80, late=0, rows=None, future=None):
    """Each series' last day, forecast from the rows before it, with whether the interval held."""
    start = df["ds"].max().normalize()
    history = df[df["ds"] < start - pd.Timedelta(hours=late)].groupby("unique_id").tail(rows or len(df))
    future = df[df["ds"] >= start - pd.Timedelta(hours=late)].drop(columns="y") if future is None else future
    table = guard.predict(history, future, [level], start=start)[0].merge(df, on=KEYS)
    low, high = table[f"M-lo-{level}"], table[f"M-hi-{level}"]
    return table.assign(low=low, high=high, width=high - low, held=100 * table["y"].between(low, high))


def calibrated(model, df, input_size=72, feeds=(), **options):
    before = df[df["ds"] < df["ds"].max() - pd.Timedelta(days=10)]
    return FeedGuard(from_function(model, 24, input_size, "h", feeds), **options).calibrate(before, test_size=480)


def zero(history, futr_df):
    return futr_df[KEYS].assign(M=0.0)


def last_value(history, futr_df):
    return futr_df[KEYS].assign(M=futr_df["unique_id"].map(history.groupby("unique_id")["y"].last()))


def mean_value(history, futr_df):
    return futr_df[KEYS].assign(M=futr_df["unique_id"].map(history.groupby("unique_id")["y"].mean()))


def test_the_rush_hour_is_covered_as_often_as_the_night():
    df = panel(noise() * np.where(np.arange(24) >= 12, 10, 1))
    table = last_day(df, calibrated(zero, df))
    np.testing.assert_allclose(table.groupby(table["ds"].dt.hour // 6)["held"].mean(), 80, atol=6)


def test_a_models_own_quantiles_keep_their_shape_and_lose_their_overconfidence():
    def too_sure(history, futr_df):
        low, high = lognorm.ppf([0.1, 0.9], 0.3)
        return futr_df[KEYS].assign(**{"M": 1.0, "M-lo-80": low, "M-hi-80": high})

    df = panel(np.exp(0.5 * noise()))
    table = last_day(df, calibrated(too_sure, df))
    assert table["held"].mean() == pytest.approx(80, abs=3)
    assert ((table["high"] - 1) > 1.4 * (1 - table["low"])).all()


def test_rows_that_are_sure_to_be_zero_do_not_hide_the_others():
    is_day = np.arange(24) >= 12

    def sun(history, futr_df):
        return futr_df[KEYS].assign(M=10.0 * (futr_df["ds"].dt.hour >= 12))

    df = panel((10 + noise()) * is_day)
    table = last_day(df, calibrated(sun, df))
    assert table.groupby(table["M"] > 0)["held"].mean().tolist() == pytest.approx([100, 80], abs=4)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_intervals_follow_the_latest_errors(factor):
    wave = 50 * np.sin(np.arange(24) * np.pi / 12)  # so that the volatility does not show the change

    def knows_the_wave(history, futr_df):
        return futr_df[KEYS].assign(M=wave[futr_df["ds"].dt.hour])

    df = panel(wave + noise() * np.where(np.arange(DAYS) >= DAYS - 10, factor, 1)[:, None])
    following, fixed = (last_day(df, calibrated(knows_the_wave, df, look_back=back)) for back in (None, 0))
    assert following["held"].mean() == pytest.approx(80, abs=7) and abs(fixed["held"].mean() - 80) > 15


def test_errors_on_trained_rows_do_not_narrow_them():
    df = panel(noise())
    start = df["ds"].max().normalize()
    remembered = df[df["ds"].between(start - pd.Timedelta(days=9), start, inclusive="left")]
    by_heart = remembered.set_index(KEYS)["y"]

    def memorises(history, futr_df):
        return futr_df[KEYS].assign(M=by_heart.reindex(pd.MultiIndex.from_frame(futr_df[KEYS])).fillna(0).to_numpy())

    guard = calibrated(zero, df)
    guard.serve_with(from_function(memorises, 24, 72, "h", trained_until=remembered["ds"].max()))
    assert last_day(df, guard)["held"].mean() == pytest.approx(80, abs=4)


@pytest.mark.parametrize("late", [24, 72])
def test_a_late_target_is_covered(late):
    df = panel(np.random.default_rng(1).normal(size=(200, DAYS * 24)).cumsum(axis=1), series=200)
    guard = calibrated(last_value, df)
    assert last_day(df, guard, late=late)["held"].mean() == pytest.approx(80, abs=7)


def test_a_short_history_is_covered():
    df = panel(np.random.default_rng(1).normal(size=(200, DAYS * 24)), series=200)
    guard = calibrated(mean_value, df, input_size=128)
    short, whole = last_day(df, guard, rows=2), last_day(df, guard)
    assert short["held"].mean() == pytest.approx(80, abs=5) and short["width"].mean() > 1.1 * whole["width"].mean()


def test_a_lost_feed_widens_the_rows_that_it_costs():
    df = market(DAYS, n_series=SERIES)
    guard, future = calibrated(price_model, df, feeds=FEEDS), df[df["ds"] >= df["ds"].max().normalize()]
    is_evening = (future["ds"].dt.hour >= 18).to_numpy()
    clean, evening, lost = (
        last_day(df, guard, future=future.drop(columns="y").assign(wind=future["wind"].mask(hours)))
        for hours in (is_evening & False, is_evening, is_evening | True)
    )
    assert lost["held"].mean() == pytest.approx(80, abs=7)
    assert evening["width"][is_evening].mean() > 1.3 * clean["width"][is_evening].mean()
    assert evening["width"][~is_evening].mean() < 0.5 * lost["width"][~is_evening].mean()


def test_an_outage_costs_each_series_what_the_feed_is_worth_to_it():
    feed, is_noisy = 3 * noise(1), np.arange(SERIES) % 2 == 1
    df = panel(feed + noise() * np.where(is_noisy, 4, 0.5)[:, None, None]).assign(x=feed.ravel())
    guard = calibrated(lambda _, futr_df: futr_df[KEYS].assign(M=futr_df["x"]), df, feeds=["x"])
    table = last_day(df, guard, future=df.loc[df["ds"] >= df["ds"].max().normalize(), KEYS])
    np.testing.assert_allclose(table.groupby(is_noisy[table["unique_id"]])["held"].mean(), 80, atol=5)


@pytest.mark.parametrize("level", [50, 70, 80])
def test_few_scores_still_cover_a_new_one(level):
    draws = np.random.default_rng(0).exponential(size=(3000, 13))
    held = [scores[0] <= ScoreTable.of(scores[1:], rows=12).at(level, h=1) for scores in draws]
    assert level - 2 <= 100 * np.mean(held) <= level + 14


def test_a_level_that_the_rows_cannot_support_is_refused():
    df = panel(noise()[:1], series=1)
    guard = FeedGuard(from_function(zero, 24, 72, "h")).calibrate(df, test_size=100)
    assert len(guard.predict(df, level=[99])[0]) == 24
    for refused in (lambda: guard.predict(df, level=[99.9]), lambda: guard.calibrate(df, [99.9], test_size=100)):
        with pytest.raises(ValueError, match="needs 999 calibration rows, and this guard had 100. Ask for 99 or less"):
            refused()


def test_a_fallback_is_measured_on_other_rows_than_chose_it():
    """Over the earlier half the feed repeats itself daily, and over the later it does not."""
    feed = np.random.default_rng(0).normal(size=(DAYS, 24))
    feed[: DAYS - 10] = feed[0] + 0.01 * feed[: DAYS - 10]
    df = panel(feed + 0.5 * noise()[0], series=1).assign(x=feed.ravel())
    model = from_function(lambda _, futr_df: futr_df[KEYS].assign(M=futr_df["x"]), 24, 72, "h", ["x"])
    row = FeedGuard(model).calibrate(df, test_size=480).fallbacks.iloc[0]
    assert row["added_mae_percent"] > 150  # over all the rows it is about half of that


def widths(by_outage, losses, lead=1):
    losses, count = np.array(losses), len(losses)
    ahead, behind = (losses & Loss.HORIZON > 0)[..., None], 1.0 * (losses & Loss.HISTORY > 0)
    lost = Lost(losses, behind, ahead, np.ones(count), np.ones(losses.shape[1], dtype=bool))
    ones = np.ones((count, 1), dtype=int)
    where = Situation(lead * ones, 0 * ones, 0 * ones, ones[:, 0], ones, ones, ones, ones, lost)
    return Widening(np.ones(1), by_outage, np.sqrt(LEADS), np.ones(1), np.ones(1)).factors(where)[:, 0]


def test_losing_a_second_feed_never_narrows_an_interval():
    by_outage = np.random.default_rng(0).uniform(1, 9, (3, len(LOSSES), 1))
    for first, second in itertools.product(LOSSES, repeat=2):
        both, *alone = widths(by_outage, [[first, second], [first, 0], [0, second]])
        assert both >= max(alone)


@pytest.mark.parametrize(("lead", "growth"), [(1, 1), (4, 2), (9, 3)])
def test_outages_add_their_variances_up_to_that_of_losing_all_and_widths_grow_with_the_lead(lead, growth):
    by_outage = np.ones((4, len(LOSSES), 1))
    by_outage[:, Loss.HORIZON, 0] = [2, 2, 0.5, 3]  # three feeds alone, then together
    losses = [[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]
    np.testing.assert_allclose(widths(by_outage, losses, lead), growth * np.array([1, 2, 1, 7**0.5, 3]))
