import numpy as np
import pandas as pd
import pytest
from support import FEEDS, H, L, market, mean_model, price_model, problems, split

from nf_exorobust import FeedGuard, audit, from_function

DF = market(20, n_series=2)
HISTORY, FUTURE = split(DF)


def spied(model, calls):
    def spy(history, futr_df):
        calls.append((history.copy(), futr_df.copy()))
        return model(history, futr_df)

    return spy


def by_hand(model, origins):
    errors = []
    for back in range(origins):
        history, future = split(DF, H + back)
        forecast = model(history.groupby("unique_id").tail(L), future).merge(DF)
        errors.append((forecast["M"] - forecast["y"]).abs())
    return np.mean(errors)


def test_an_audit_batches_its_windows_into_sorted_frames():
    calls = []
    results = audit(from_function(spied(price_model, calls), H, L, "h", FEEDS), DF, H + 39, faults="missing")
    assert results.summary("mae").loc["M", "clean"] == pytest.approx(by_hand(price_model, 40))
    assert len(calls) < 8  # for 80 windows
    for history, future in calls:
        assert history.equals(history.sort_values(["unique_id", "ds"])) and list(history) == list(DF)
        assert set(history.groupby("unique_id").size()) == {L} and list(future) == list(FUTURE)


def by_name(history, futr_df):
    return futr_df[["unique_id", "ds"]].assign(M=futr_df["unique_id"].map({"market_0": 40, "market_1": 50}).fillna(0))


def by_name_or_not_at_all(history, futr_df):
    return futr_df[["unique_id", "ds"]].assign(
        M=[{"market_0": 40, "market_1": 50}[name] for name in futr_df["unique_id"]]
    )


def across_series(history, futr_df):
    return futr_df[["unique_id", "ds"]].assign(M=history["y"].mean())


@pytest.mark.parametrize("model", [by_name, by_name_or_not_at_all, across_series])
def test_a_function_that_cannot_be_batched_is_not(model):
    results = audit(from_function(model, H, L, "h", FEEDS), DF, H + 9, faults="clean")
    assert results.summary("mae").loc["M", "clean"] == pytest.approx(by_hand(model, 10))
    assert results.flags()["M"] == "ignores its feeds"


def test_columns_keep_their_names_types_and_precision():
    df = DF.assign(hour=DF["ds"].dt.hour, day=DF["ds"].dt.day_name(), late=DF["ds"].dt.hour > 17, y=DF["y"] + 1e9)
    df = df.assign(zone=pd.Categorical(df["unique_id"].str[-1]), unique_id=df["unique_id"].str[-1].astype(int))
    names = {"unique_id": "site", "ds": "when", "y": "price"}
    calls = []
    model = spied(lambda history, futr_df: futr_df[["site", "when"]].assign(M=1.0), calls)
    roles = ["hour", "day", "late"], ["wind"], ["zone"]
    forecaster = from_function(model, H, L, "h", *roles, id_col="site", time_col="when", target_col="price")
    history, future = (frame.rename(columns=names) for frame in split(df))
    FeedGuard(forecaster).calibrate(history, test_size=50).save("prod")
    assert FeedGuard.load("prod", model).predict(history, future)[1].empty
    for got, given in zip(calls[-1], (history.groupby("site").tail(L), future), strict=True):
        pd.testing.assert_frame_equal(
            got, given[got.columns].reset_index(drop=True).astype({"hour": int}), check_exact=True
        )
    assert list(calls[-1][0]) == ["site", "when", "price", "hour", "day", "late", "wind", "zone"]


def test_several_models_with_their_own_intervals_in_any_row_order():
    def two(history, futr_df):
        forecast = price_model(history, futr_df)
        return forecast.assign(**{"M-lo-80": forecast["M"] - 1, "M-hi-80": forecast["M"] + 2, "Flat": 45.0})[::-1]

    guard = FeedGuard(from_function(two, H, L, "h", FEEDS)).calibrate(DF, test_size=100)
    healthy, lost = guard.predict(HISTORY, FUTURE)[0], guard.predict(HISTORY)[0]
    pd.testing.assert_frame_equal(healthy, two(HISTORY, FUTURE)[::-1].reset_index(drop=True))
    assert (lost["M-hi-80"] - lost["M"] > 2).all()
    np.testing.assert_allclose(lost["M-hi-80"] - lost["M"], 2 * (lost["M"] - lost["M-lo-80"]))


def test_a_function_that_takes_missing_values_gets_nan():
    calls = []
    guard = FeedGuard(from_function(spied(mean_model, calls), H, L, "h", FEEDS, takes_missing=True))
    guard.calibrate(DF, test_size=50)
    _, status = guard.predict(HISTORY.assign(y=HISTORY["y"].mask(HISTORY.index == 470)), FUTURE.assign(wind=1e9))
    assert calls[-1][1]["wind"].isna().all() and calls[-1][0]["y"].isna().sum() == 1
    assert problems(status) == {("wind", "unit_change"), ("y", "missing")} and set(status["action"]) == {"masked"}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda *frames: mean_model(*frames).assign(ds=lambda df: df["ds"] + pd.Timedelta("1h")), "no forecast for"),
        (lambda *frames: mean_model(*frames)[1:], "every row of futr_df"),
        (lambda *frames: pd.concat([mean_model(*frames)] * 2), "several rows"),
        (lambda history, futr_df: futr_df, "Add a column of forecasts"),
        (lambda history, futr_df: np.zeros(len(futr_df)), "must be a pandas or polars"),
    ],
)
def test_a_wrong_answer_is_refused(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        FeedGuard(from_function(model, H, L, "h", FEEDS)).calibrate(DF, test_size=50)


def test_clear_errors():
    guard = FeedGuard(from_function(price_model, H, L, "h", FEEDS))
    guard.calibrate(DF, test_size=50).save("prod")
    for call, message in [
        (lambda: FeedGuard(price_model), "from_function"),
        (lambda: FeedGuard(guard.forecaster).calibrate(DF), "Pass test_size"),
        (lambda: FeedGuard(guard.forecaster, trusted=["prize"]), "prize"),
        (lambda: FeedGuard.load("prod"), "Give it again"),
        (lambda: FeedGuard.load("prod", from_function(price_model, 2 * H, L, "h", FEEDS)), "Give the same one"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_a_new_label_of_a_trusted_column_is_passed_on_and_junk_is_no_label():
    df = DF.assign(event="none", wind=DF["wind"].astype(object).mask(DF.index == 5, "n/a"))
    calls = []
    model = from_function(spied(mean_model, calls), H, L, "h", ["event", "wind"])
    guard = FeedGuard(model, trusted=["event"]).calibrate(df, test_size=50)
    history, future = split(df)
    assert guard.predict(history, future.assign(event="black_friday"))[1].empty
    assert set(calls[-1][1]["event"]) == {"black_friday"} and calls[-1][1]["wind"].dtype == float


@pytest.mark.parametrize("until", ["2024-01-15", pd.Timestamp("2024-01-15 23:00"), "2024-01-16 04:00Z"])
def test_the_last_trained_time_is_on_the_frames_clock(until):
    df = DF.assign(ds=DF["ds"].dt.tz_localize("America/New_York"))
    results = audit(from_function(price_model, H, L, "h", FEEDS, trained_until=until), df, faults="clean")
    assert results.meta["datasets"]["data"]["test_size"] == 5 * 24


def test_a_model_that_reads_only_its_feeds_past_is_flagged():
    def from_yesterday(history, futr_df):
        last = history.groupby("unique_id")["wind"].last()
        return futr_df[["unique_id", "ds"]].assign(M=futr_df["unique_id"].map(last))

    results = audit(from_function(from_yesterday, 6, 24, "h", FEEDS), market(), 48, faults=[])
    assert results.flags()["M"] == "reads no feed over the horizon"
