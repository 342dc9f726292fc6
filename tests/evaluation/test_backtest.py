"""`backtest`: the job as it would have run."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import FEEDS, ROOT, market, price_model

from nf_exorobust import FeedGuard, Results, backtest, from_function
from nf_exorobust.evaluation.backtesting.job import Job
from nf_exorobust.faults import Episode, LastHoursMissing, Mirror, Outage
from nf_exorobust.report.opening import opening

DF = market(60)
QUICK = {"max_steps": 3, "fast": True, "input_size": 48, "val_size": 72}
DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)


def train(rows, timezone=None):
    return FeedGuard(from_function(price_model, 24, 48, "h", FEEDS), timezone=timezone).calibrate(rows, test_size=240)


def replay(df=DF, n_windows=6, **options):
    return backtest(df, 24, FEEDS, n_windows=n_windows, refit_every=3, **{"train": train, **options})


def test_every_forecast_stands_beside_its_outcome_and_the_baselines():
    results = replay()
    table = results.forecasts
    assert list(table["ds"]) == list(DF["ds"][-144:]) and list(table["cutoff"].unique()) == list(DF["ds"][-145:-1:24])
    np.testing.assert_allclose(table["y"], DF["y"][-144:], rtol=1e-6)
    np.testing.assert_allclose(table["SeasonalNaive"], DF["y"][-168:-24], rtol=1e-6)
    np.testing.assert_allclose(table["M"][-24:], price_model(DF[:-24], DF[-24:])["M"])
    mae = results.summary("mae")["clean"]
    assert mae["M"] == pytest.approx((table["M"] - table["y"]).abs().mean())
    assert mae["M"] < min(mae["M without feeds"], mae["SeasonalNaive"])
    assert set(table["status"]) == {"healthy"} and results.status.empty


@pytest.mark.parametrize("refit", ["update", "fit"])
def test_no_row_after_the_issue_time_is_read(refit):
    """Whatever comes later is replaced: the target, the feed of the past, and issues that were not out yet."""
    df = market(24)
    moment = df["ds"].max().normalize() - 2 * DAY + pd.Timedelta(hours=10)  # a refit, and the last run but one
    issues = pd.concat(
        df.loc[df["ds"].between(cutoff, cutoff + 2 * DAY), ["unique_id", "ds", "load"]].assign(cutoff=cutoff)
        for cutoff in pd.date_range(moment - 6 * DAY, periods=16, freq="12h")
    )

    def forecasts(rows, issued):
        job = {"n_windows": 6, "refit_every": 4, "issue_time": "10:00", "issued": issued, "refit": refit}
        job["episodes"] = [Episode(Mirror(feeds="load"), 4, moment.normalize() - DAY)]
        return backtest(rows, 24, ["load"], ["wind"], **job, **QUICK).forecasts.drop(columns="y")

    other = df.copy()
    other.loc[other["ds"] >= moment, ["y", *FEEDS]] *= 1.3
    other_issues = issues.assign(load=issues["load"].mask(issues["cutoff"] > moment, 1.3 * issues["load"]))
    first, second = forecasts(df, issues), forecasts(other, other_issues)
    is_out = first["cutoff"] < moment
    assert is_out.sum() == 5 * 24
    pd.testing.assert_frame_equal(first[is_out], second[is_out])
    assert (first["SteadyEx"] != second["SteadyEx"])[~is_out].all()


@pytest.mark.parametrize("has_zone", [True, False])
@pytest.mark.parametrize(("last_day", "hours"), [("2024-04-01", 23), ("2024-10-28", 25)])
def test_local_days_keep_their_hours_and_their_issue_time(has_zone, last_day, hours):
    times = pd.date_range(end=f"{last_day} 23:00", periods=len(DF), freq="h", tz="Europe/Berlin")
    df = DF.assign(ds=times if has_zone else times.tz_convert(None))
    job = {"issue_time": "10:00", "timezone": "Europe/Berlin", "train": lambda rows: train(rows, "Europe/Berlin")}
    results = replay(df, 3, **job)
    table = results.forecasts
    assert table.groupby("cutoff").size().tolist() == [24, hours, 24]
    assert set(pd.to_datetime(table["cutoff"], utc=True).dt.tz_convert("Europe/Berlin").dt.hour) == {9}
    assert list(table["ds"]) == list(df["ds"][-len(table) :])
    assert not table["alarm"].any() and set(results.status["problem"]) == {"stale_target"}
    two_days_earlier = df["y"].shift(48)[-len(table) :]
    np.testing.assert_allclose(table["SeasonalNaive"][-10:], two_days_earlier[-10:], rtol=1e-6)


def test_feeds_come_as_issued():
    last_day = DF[-24:][["unique_id", "ds", "wind"]]
    start = last_day["ds"].min()
    early, late = (last_day.assign(cutoff=start - days * DAY, wind=last_day["wind"] + days * 500) for days in (2, 1))
    results = replay(n_windows=2, issued=pd.concat([late, early]))
    expected = price_model(DF[:-24], DF[-24:].assign(wind=late["wind"]))["M"]
    np.testing.assert_allclose(results.forecasts["M"][-24:], expected)
    assert results.status[["cutoff", "feed", "problem"]].to_numpy().tolist() == [
        [start - DAY - HOUR, "wind", "missing"]
    ]


def test_episodes_are_lived_through_and_scored_apart():
    days = DF["ds"][-20 * 24 :: 24].tolist()
    episodes = [Episode(Outage(feeds="wind"), 2, days[1]), Episode(Mirror(feeds="load"), 5, str(days[10].date()))]
    results = backtest(DF, 24, FEEDS, n_windows=20, refit_every=None, train=train, episodes=episodes)
    by_day = results.forecasts.drop_duplicates("cutoff")
    days_by_fault = by_day["fault"].value_counts()
    assert days_by_fault[["clean", "outage(wind) for 2 horizons", "after mirror(load) for 5 horizons"]].tolist() == [
        5,
        2,
        4,
    ]
    assert not results.flags().any()
    assert by_day["status"].tolist()[:3] == ["healthy", "major", "major"]
    assert by_day["status"].iloc[3] != "healthy" and not by_day["alarm"][:10].any()  # the hole is still in the history
    summary = results.episode_summary().set_index("fault")
    assert (
        summary.loc["outage(wind) for 2 horizons", "delay"] == 0
        and summary.loc["mirror(load) for 5 horizons", "delay"] <= 1
    )
    assert summary.loc["mirror(load) for 5 horizons", "later"] < 1.05

    results.save("saved.json")
    loaded = Results.load("saved.json")
    pd.testing.assert_frame_equal(loaded.forecasts, results.forecasts, check_dtype=False)
    assert loaded.forecasts["ds"].dtype == DF["ds"].dtype
    pd.testing.assert_frame_equal(loaded.status, results.status, check_dtype=False)
    loaded.to_html("page.html")
    assert "mirror(load) for 5 horizons" in Path("page.html").read_text()


def test_a_saved_backtest_opens_whole():
    saved = Results.load(ROOT / "tests/saved/results_2.json")
    assert str(saved.forecasts["ds"].iloc[-1]) == "2024-03-01 00:00:00+01:00" and len(saved.forecasts) == 48
    assert saved.status[["feed", "steps"]].to_numpy().tolist() == [["wind", 24]] and len(saved.episodes) == 1
    assert "too early to judge" in opening(saved)[0]


def test_an_episode_of_lost_hours_loses_them_every_day():
    results = replay(episodes=[Episode(LastHoursMissing(feeds="wind"), 3, DF["ds"].iloc[-72])])
    assert results.status["steps"].tolist() == [6, 12, 18]


def test_a_series_that_gets_no_forecast_is_not_overlooked():
    df = market(60, n_series=2)
    is_lost = (df["unique_id"] == "market_1") & df["ds"].between(df["ds"].max() - 20 * DAY, df["ds"].max() - DAY)
    gapped = df.assign(y=df["y"].mask(is_lost))
    results = backtest(gapped, 24, FEEDS, n_windows=12, refit_every=None, train=train)
    assert results.meta["overview"]["refused"] == 1  # the last day, which has an outcome
    assert "1 forecasts could not be made" in opening(results)[0]


def test_a_day_on_which_nothing_can_be_forecast_does_not_end_the_run():
    is_lost = DF["ds"].between(DF["ds"].max() - 18 * DAY + HOUR, DF["ds"].max() - 2 * DAY)
    results = backtest(DF.assign(y=DF["y"].mask(is_lost)), 24, FEEDS, n_windows=19, refit_every=None, train=train)
    assert "no forecast" in set(results.status["action"]) and results.forecasts["ds"].max() == DF["ds"].max()


def train_with(rows, table):
    return train(rows)


def closure_over(table):
    return lambda rows: train_with(rows, table)


@pytest.mark.parametrize("bound", [lambda table: partial(train_with, table=table), closure_over])
def test_resuming_tells_apart_the_values_that_train_is_bound_to(bound):
    table = pd.DataFrame({"x": range(100)})
    for given in (table, table.copy(), table.replace(50, 0)):
        replay(n_windows=1, train=bound(given), resume="kept")
    assert len(list(Path("kept").iterdir())) == 2


def test_a_stopped_run_resumes_to_the_same_forecasts(monkeypatch):
    df, publish, calls = market(24), Job.publish, []
    job = {"n_windows": 9, "refit_every": 3, **QUICK}

    def stop_at_the_second(self, guard, runs):
        calls.append(runs[0].start)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return publish(self, guard, runs)

    whole = backtest(df, 24, FEEDS, **job)
    monkeypatch.setattr(Job, "publish", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        backtest(df, 24, FEEDS, resume="kept", **job)
    resumed = backtest(df, 24, FEEDS, resume="kept", **job)
    assert len(calls) == 4 and calls[1] == calls[2]
    pd.testing.assert_frame_equal(resumed.forecasts, whole.forecasts, check_dtype=False, rtol=1e-5)
    backtest(df.assign(y=df["y"] + 1), 24, FEEDS, resume="kept", **job)
    assert len(calls) == 7


def test_a_panel_with_its_own_names_counted_rows_and_a_gap():
    df = market(8, n_series=2).assign(ds=np.tile(np.arange(192), 2)).set_axis(["shop", "t", "sold", *FEEDS], axis=1)
    names = {"id_col": "shop", "time_col": "t", "target_col": "sold"}
    results = backtest(df, 4, FEEDS, n_windows=3, gap=2, max_steps=2, fast=True, **names)
    assert results.forecasts.groupby("cutoff")["ds"].min().to_dict() == {177: 180, 181: 184, 185: 188}
    assert results.forecasts["SeasonalNaive"].iloc[0] == pytest.approx(df["sold"][177])
    assert len(results.figures()) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_windows": 60}, "room for 59"),
        ({"issue_time": "10"}, "time of day"),
        ({"issue_time": "10:00", "gap": 3}, "one of the two"),
        ({"days_ahead": 2}, "needs issue_time"),
        ({"train": None, "backend": "ray"}, "refit='fit'"),
        ({"episodes": [Episode(Outage(), 3)]}, "need a start"),
        ({"episodes": [Episode(Outage(), 3, "2020-01-01")]}, "outside the backtest"),
        ({"issued": DF[["unique_id", "ds", "wind"]]}, "cutoff"),
        ({"train": lambda _: train(DF)}, "could not have known"),
        ({"max_steps": 5}, "inside train"),
        ({"holiday": "DE"}, "Check the spelling"),
    ],
)
def test_a_wrong_request_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        replay(**options)


def test_train_gets_holes_for_codes_and_doubtful_ones_are_noted():
    given, df = [], DF.copy()
    df.loc[[30, 31], ["y", "wind"]] = -9999
    df.loc[40, "y"] = 999
    results = replay(df, n_windows=1, train=lambda rows: given.append(rows) or train(rows))
    assert given[0][["y", "wind", "load"]].isna().sum().tolist() == [2, 2, 0]
    dropped, doubtful = results.meta["notes"]
    assert "-9999 in 'y' are not scored: 2" in dropped and "999 in 'y' are taken as real: 1" in doubtful
