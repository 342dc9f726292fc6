"""The forecast is for the period that was asked for, on the fitted grid."""

import numpy as np
import pandas as pd
import pytest
from neuralforecast.models import MLP
from pandas.tseries.holiday import USFederalHolidayCalendar
from pandas.tseries.offsets import CustomBusinessDay
from support import FEEDS, fitted, market, mean_model, price_model, problems, tiny

from nf_exorobust import FeedGuard, audit, fill_holes, from_function

DF = market(100)
FEED_ROWS = DF.drop(columns="y")
HISTORY, TOMORROW = DF[:-24], FEED_ROWS[-24:]
BERLIN = "Europe/Berlin"


def guarded(df, **options):
    return FeedGuard(from_function(price_model, 24, 168, "h", FEEDS), **options).calibrate(df, [80], test_size=480)


@pytest.fixture(scope="module")
def guard():
    return guarded(DF[:-300])


def moved(df, row, by):
    return df.assign(ds=df["ds"].mask(df.index == df.index[row], df["ds"] + pd.Timedelta(by)))


def width(forecast):
    return (forecast["M-hi-80"] - forecast["M-lo-80"]).mean()


STALE = {("y", "stale_target")}


@pytest.mark.parametrize(
    ("history", "future", "options", "rows", "found"),
    [
        pytest.param(HISTORY, None, {}, DF[-24:], {("load", "missing"), ("wind", "missing")}, id="the next h"),
        pytest.param(DF[:-38], FEED_ROWS[-38:], {}, DF[-38:], set(), id="the gap and tomorrow"),
        pytest.param(DF[:-38], TOMORROW, {}, DF[-24:], STALE, id="tomorrow, from 09:00"),
        pytest.param(DF[:-38], TOMORROW[:23], {}, DF[-24:-1], STALE, id="23 rows of tomorrow"),
        pytest.param(DF[:-240], TOMORROW, {}, DF[-24:], STALE, id="nine days old"),
        pytest.param(DF[:-48], FEED_ROWS, {}, DF[-48:], STALE, id="a day behind the feed file"),
        pytest.param(HISTORY, FEED_ROWS, {}, DF[-24:], set(), id="the whole feed file"),
        pytest.param(HISTORY, TOMORROW[:9], {}, DF[-24:-15], {("ds", "short_period")}, id="a cut-off file"),
        pytest.param(HISTORY, FEED_ROWS[-48:-24], {}, DF[-48:-24], {("ds", "already_known")}, id="yesterday's file"),
        pytest.param(HISTORY, TOMORROW, {"end": "2024-04-09 08:00"}, DF[-24:-15], set(), id="an end"),
        pytest.param(DF[:-38], FEED_ROWS, {"start": "2024-04-09", "end": "2024-04-09"}, DF[-24:], STALE, id="a day"),
        pytest.param(DF, None, {"start": "2024-04-08"}, DF[-48:-24], set(), id="a day within the history"),
        pytest.param(HISTORY, TOMORROW.drop(index=DF.index[-9:-5]), {}, DF[-24:], {(f, "missing") for f in FEEDS}),
        pytest.param(
            HISTORY, moved(TOMORROW, -1, "365D"), {}, DF[-24:], {("ds", "stray_rows"), *((f, "missing") for f in FEEDS)}
        ),
    ],
)
def test_the_period(guard, history, future, options, rows, found):
    forecast, status = guard.predict(history, future, **options)
    assert list(forecast["ds"]) == list(rows["ds"])
    assert problems(status) == found
    if not any(feed in FEEDS for feed, _ in found):
        assert np.abs(forecast["M"].to_numpy() - rows["y"]).mean() < 8


def test_targets_from_the_start_on_are_not_read(guard):
    honest = guard.predict(HISTORY, TOMORROW)[0]
    leaky = pd.concat([HISTORY, DF[-24:].assign(y=500.0)])
    pd.testing.assert_frame_equal(guard.predict(leaky, DF[-24:].assign(y=900.0), start="2024-04-09")[0], honest)


def test_a_later_target_costs_more_severity(guard):
    results = [guard.predict(DF[: -24 - late], FEED_ROWS, start="2024-04-09") for late in (0, 14, 72)]
    assert [list(status["severity"]) for _, status in results] == [[], ["minor"], ["major"]]
    assert results[2][1][["steps", "first", "last"]].to_numpy().tolist() == [[72, *DF["ds"].iloc[[-96, -25]]]]


@pytest.mark.parametrize(
    ("extra", "problem"),
    [("15min", "off_grid"), ("7305D", "stray_rows"), ("31D", "stray_rows"), ("-7305D", "stray_rows")],
)
@pytest.mark.parametrize("future", [None, TOMORROW], ids=["alone", "with futr_df"])
def test_an_odd_row_is_reported_and_moves_nothing(guard, extra, problem, future):
    forecast, status = guard.predict(pd.concat([HISTORY, moved(HISTORY[-1:], 0, extra)]), future)
    pd.testing.assert_frame_equal(forecast, guard.predict(HISTORY, future)[0])
    assert status.query("feed == 'ds'")[["problem", "steps"]].to_numpy().tolist() == [[problem, 1]]


def test_quarter_hours_given_to_an_hourly_guard(guard):
    quarters = pd.concat([HISTORY.assign(ds=HISTORY["ds"] + pd.Timedelta(minutes=m)) for m in (0, 15, 30, 45)])
    forecast, status = guard.predict(quarters, TOMORROW)
    pd.testing.assert_frame_equal(forecast, guard.predict(HISTORY, TOMORROW)[0])
    assert status[["problem", "severity"]].to_numpy().tolist() == [["off_grid", "major"]]


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
@pytest.mark.parametrize("zoned", [True, False], ids=["zoned", "naive UTC"])
def test_every_hour_of_a_daylight_saving_day(day, hours, zoned):
    times = pd.date_range(end=pd.Timestamp(f"{day} 23:00", tz=BERLIN), periods=len(DF), freq="h")
    df = DF.assign(ds=times if zoned else times.tz_convert(None))
    guard = guarded(df[:-100], timezone=None if zoned else BERLIN)
    feeds = df.drop(columns="y")
    for future, period in (
        (feeds[-hours:], {}),
        (feeds, {"start": day, "end": day}),
        (feeds, {"start": day, "end": f"{day} 23:00"}),
    ):
        forecast, status = guard.predict(df[:-hours], future, **period)
        assert list(forecast["ds"]) == list(df["ds"][-hours:]) and status.empty
    assert problems(guard.predict(df[:-hours], feeds[-hours:-1])[1]) == {("ds", "short_period")}


@pytest.mark.parametrize(
    ("history", "options", "message"),
    [
        (DF[:-400], {"futr_df": TOMORROW}, "stale_target"),
        (HISTORY, {"end": "2024-06-01"}, "over 14 horizons"),
        (HISTORY, {"start": "2024-04-09", "end": "2024-04-08"}, "not before it"),
        (HISTORY, {"start": "09/04/2024"}, "must be a time such as"),
        (HISTORY, {"start": "2024-04-09 00:00+02:00"}, "timezone="),
        (HISTORY, {"start": "2020-01-01"}, "No series can be forecast"),
        (HISTORY.assign(ds=HISTORY["ds"] + pd.Timedelta("30min")), {}, "fitted grid"),
    ],
)
def test_what_cannot_be_forecast_is_refused(guard, history, options, message):
    with pytest.raises(ValueError, match=message):
        guard.predict(history, **options)


DAYS, HOURS = pd.date_range("2021-01-04", periods=1000), pd.date_range("2024-01-01", periods=2000, freq="h")
US_DAYS = CustomBusinessDay(calendar=USFederalHolidayCalendar())
CALENDARS = {
    "six-day weeks": (DAYS[DAYS.day_of_week < 6], "D"),
    "opening hours": (HOURS[(HOURS.hour >= 9) & (HOURS.hour < 18)], "h"),
    "a holiday calendar": (pd.date_range("2021-01-04", "2023-07-20", freq=US_DAYS), US_DAYS),
    "business days with holidays": (pd.date_range("2021-01-04", "2023-07-20", freq=US_DAYS), "B"),
}


@pytest.mark.parametrize("filled", [False, True], ids=["as they are", "filled for training"])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_regular_closures_are_part_of_the_grid(calendar, filled):
    times, freq = CALENDARS[calendar]
    df = DF[: len(times)].assign(ds=times)
    train = fill_holes(df[:-30], freq) if filled else df[:-30]
    FeedGuard(fitted(tiny(MLP, scaler_type="robust"), train, freq, val_size=200)).calibrate(train, [80]).save("prod")
    guard = FeedGuard.load("prod")
    for end in range(-20, -6):  # Independence Day lies in the lookbacks, and in some horizons
        history, future = df[:end], df[end:][:6]
        forecast, status = guard.predict(history, future)
        assert list(forecast["ds"]) == list(future["ds"])
        follows_an_unlisted_holiday = freq == "B" and future["ds"].iloc[0] == pd.Timestamp("2023-07-05")
        assert problems(status) == (STALE if follows_an_unlisted_holiday else set())
    assert list(guard.predict(df[:-9])[0]["ds"]) == list(df["ds"][-9:-3])
    assert ("y", "missing") in problems(
        guard.predict(df[:-6].assign(y=df["y"].mask(df.index == len(df) - 9)), df[-6:])[1]
    )
    assert audit(guard, fill_holes(df, freq), 12, faults="clean").scores["mae"].notna().all()


def test_each_series_keeps_its_own_closed_days_and_its_own_end():
    df = market(40, n_series=2)
    df["ds"] = np.tile(DAYS[:960], 2)
    df = df[(df["unique_id"] == "market_0") | (df["ds"].dt.day_of_week < 6)]
    guard = FeedGuard(from_function(mean_model, 7, 14, "D")).calibrate(df, test_size=100)
    forecast, status = guard.predict(df[:-2])
    assert status.empty and forecast.groupby("unique_id")["ds"].agg(["min", "size"]).to_numpy().tolist() == [
        [DAYS[960], 7],
        [DAYS[957], 7],
    ]
    assert (forecast.query("unique_id == 'market_1'")["ds"].dt.day_of_week < 6).all()


def test_a_feed_that_resumes_after_a_long_gap_is_no_mistyped_date(guard):
    history = HISTORY.drop(index=HISTORY.index[-74:-2])
    for options in ({"futr_df": TOMORROW}, {"start": "2024-04-09"}):
        assert {"stray_rows", "stale_target"}.isdisjoint(guard.predict(history, **options)[1]["problem"])
    assert guard.predict(history)[1].query("problem == 'stray_rows'")["severity"].tolist() == ["major"]


def test_days_after_a_given_start_are_never_taken_for_holidays():
    times, _ = CALENDARS["business days with holidays"]
    df = DF[: len(times)].assign(ds=times)
    guard = FeedGuard(from_function(mean_model, 5, 10, "B", FEEDS)).calibrate(df, test_size=100)
    forecast, status = guard.predict(df[:-5], df[-3:], start=df["ds"].iloc[-5])
    assert list(forecast["ds"]) == list(df["ds"][-5:]) and problems(status) == {(feed, "missing") for feed in FEEDS}


@pytest.mark.parametrize(
    "absent",
    [
        pd.date_range("2021-09-05", "2021-09-12").append(pd.date_range("2022-09-08", "2022-09-15")),
        DAYS[:900][np.random.default_rng(0).random(900) < 0.2],
    ],
    ids=["two outages", "random holes"],
)
def test_holes_do_not_become_holidays(absent):
    df = DF[:1000].assign(ds=DAYS)
    guard = FeedGuard(from_function(mean_model, 7, 14, "D")).calibrate(df[~df["ds"].isin(absent)][:-100], test_size=99)
    for end in range(930, 990, 7):
        assert list(guard.predict(df[:end])[0]["ds"]) == list(DAYS[end : end + 7])


def test_a_yearly_holiday_is_skipped_unless_it_is_asked_for():
    df = DF[:1100].assign(ds=pd.date_range("2021-01-04", periods=1100))
    df = df[df["ds"].dt.strftime("%m-%d") != "12-25"]
    history = df[df["ds"] < "2023-12-23"]
    guard = FeedGuard(from_function(mean_model, 4, 14, "D")).calibrate(history, test_size=99)
    assert guard.predict(history)[0]["ds"].dt.day.tolist() == [23, 24, 26, 27]
    assert guard.predict(history, start="2023-12-23")[0]["ds"].dt.day.tolist() == [23, 24, 25, 26]


def test_a_holiday_takes_last_weeks_value_and_a_longer_gap_is_missing():
    times, _ = CALENDARS["business days with holidays"]
    df, seen = DF[: len(times)].assign(ds=times, y=100.0 + 50 * times.day_of_week), []
    model = from_function(lambda *frames: seen.append(frames[0]) or mean_model(*frames), 5, 10, "B")
    guard = FeedGuard(model).calibrate(df, test_size=100)
    assert guard.predict(df.drop(index=len(df) - 3))[1].empty
    assert seen[-1]["y"].tolist() == df["y"][-10:].tolist()
    assert problems(guard.predict(df.drop(index=df.index[-4:-1]))[1]) == {("y", "missing")}


def test_a_day_that_the_grid_lacks_is_a_major_problem_and_adds_no_other():
    df = DF[:1000].assign(ds=DAYS)[:994]  # it ends on a Sunday
    guard = FeedGuard(from_function(mean_model, 7, 14, "D")).calibrate(df[df["ds"].dt.day_of_week < 6], test_size=99)
    forecast, status = guard.predict(df[df["ds"].dt.day_of_week < 6][:-6], df[-7:])
    assert list(forecast["ds"]) == list(df["ds"][-7:-1])
    assert status.query("problem == 'off_grid'")["severity"].tolist() == ["major"]
