"""One contract for every kind of forecaster, alone, in an audit and behind a guard."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import DistributionLoss, MQLoss
from neuralforecast.models import LSTM, MLP, NHITS, TSMixerx
from support import FEEDS, H, L, market, price_model, problems, split, tiny, values

from nf_exorobust import Chronos, FeedGuard, Forecaster, SteadyEx, audit, faults, from_function
from nf_exorobust.forecasters import as_forecaster

DF = market(30, n_series=2)
TRAIN, CALIBRATION = split(DF, 200)[0], split(DF, 48)[0]
HISTORY, FUTURE = split(DF)
OPTIONS = {"scaler_type": "robust", "alias": "M"}
MODELS = {
    "NHITS": lambda: tiny(NHITS, **OPTIONS),
    "SteadyEx": lambda: tiny(SteadyEx, alias="M"),
    "local scaler": lambda: tiny(MLP, alias="M"),
    "multivariate": lambda: tiny(TSMixerx, n_series=2, **OPTIONS),
    "recurrent": lambda: tiny(LSTM, recurrent=True, futr_exog_list=["load"], hist_exog_list=["wind"], **OPTIONS),
    "odd quantiles": lambda: tiny(MLP, loss=MQLoss(quantiles=[0.4, 0.9, 0.95]), **OPTIONS),
}
KINDS = [*MODELS, "Chronos", "function"]


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    if request.param == "function":
        return from_function(price_model, H, L, "h", FEEDS, trained_until=TRAIN["ds"].max())
    if request.param == "Chronos":
        inner = Chronos(H, L, request.getfixturevalue("tiny_chronos"), futr_exog_list=FEEDS, alias="M")
    else:
        inner = MODELS[request.param]()
    nf = NeuralForecast([inner], "h", local_scaler_type="standard" if request.param == "local scaler" else None)
    nf.fit(TRAIN)
    return nf


@pytest.fixture(scope="module")
def guard(model):
    return FeedGuard(model, limits=None).calibrate(CALIBRATION, level=[80], test_size=100)


def test_says_what_it_reads(model):
    forecaster = as_forecaster(model)
    assert isinstance(forecaster, Forecaster)
    assert (forecaster.needs.h, forecaster.needs.columns.feeds) == (H, FEEDS)
    assert forecaster.needs.input_size in (L, L + 1)  # a recurrent model reads one more row


def test_a_healthy_day_is_the_models_own_forecast(model, guard):
    history, future = split(DF, 48)
    forecast, status = guard.predict(history, future, level=[])
    is_neural = isinstance(model, NeuralForecast)
    own = model.predict(history, futr_df=future) if is_neural else price_model(history, future).reset_index(drop=True)
    pd.testing.assert_frame_equal(forecast[own.columns], own, rtol=1e-4)
    assert status.empty and "M" in forecast


def test_more_history_than_the_lookback_changes_only_the_intervals(guard):
    short = HISTORY.groupby("unique_id").tail(guard.calibration.input_size)
    np.testing.assert_allclose(guard.predict(short, FUTURE)[0]["M"], guard.predict(HISTORY, FUTURE)[0]["M"], 1e-5)


@pytest.mark.parametrize("fault", [faults.UnitChange(1.0), faults.ZeroFill(feeds=["load"]), faults.Recovery()], ids=str)
def test_an_audit_measures_what_is_served(guard, fault):
    served = []
    for rows in (H, 2 * H, 3 * H):
        history, future = split(DF, rows)
        served.append(guard.predict(*faults.corrupt(fault, history, future, L))[0].merge(DF))
    forecast = pd.concat(served)
    scores = audit(guard, DF, 3 * H, H, fault).scores.set_index(["model", "fault"])
    expected = [(forecast["M"] - forecast["y"]).abs().mean(), (forecast["M-hi-80"] - forecast["M-lo-80"]).mean()]
    np.testing.assert_allclose(
        scores.loc[("M+guard", fault.label), ["mae", "width"]].astype(float), expected, rtol=1e-4
    )
    assert scores.loc[("M+guard", "clean"), "mae"] == pytest.approx(scores.loc[("M", "clean"), "mae"], rel=1e-4)


def test_intervals_lie_around_the_point(guard):
    forecast, _ = guard.predict(HISTORY, FUTURE)
    assert (np.diff(forecast[["M-lo-80", "M", "M-hi-80"]]) > 0).all()


def test_rolls_forward_on_its_own_forecasts_with_wider_intervals(guard):
    history = split(DF, 3 * H)[0]
    future = DF.drop(history.index).drop(columns="y")
    forecast, status = guard.predict(history, future)
    assert status.empty and list(forecast["ds"]) == list(future["ds"])
    first = forecast.groupby("unique_id").head(H)
    np.testing.assert_allclose(values(first), values(guard.predict(*split(DF, 3 * H))[0]), rtol=1e-5)
    widths = (forecast["M-hi-80"] - forecast["M-lo-80"]).to_numpy().reshape(2, 3, H)
    assert widths[:, 2].mean() > widths[:, 0].mean()
    if not guard.calibration.columns.past:
        extended = pd.concat([history, first.rename(columns={"M": "y"}).merge(future)[DF.columns]])
        second = guard.predict(extended, split(DF, 2 * H)[1])[0]["M"].to_numpy()
        np.testing.assert_allclose(forecast["M"].to_numpy().reshape(2, 3, H)[:, 1].ravel(), second, rtol=1e-4)


def test_an_outage_is_reported_and_survived(guard):
    forecast, status = guard.predict(HISTORY.drop(columns="load"))
    assert ("load", "missing") in problems(status) and set(status["severity"]) == {"major"}
    assert np.isfinite(values(forecast)).all() and list(forecast["ds"]) == list(FUTURE["ds"])


def test_many_threads_get_the_serial_results_and_start_no_trainer(guard, monkeypatch):
    for method in ("__init__", "predict"):
        monkeypatch.setattr(pytorch_lightning.Trainer, method, lambda *_, **__: pytest.fail("used a Trainer"))
    calls = [split(DF, H + back) for back in range(24)]
    calls = [(history, future.assign(load=np.nan) if n % 3 else future) for n, (history, future) in enumerate(calls)]
    serial = [guard.predict(*frames) for frames in calls]
    with ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(lambda frames: guard.predict(*frames), calls))
    for expected, got in zip(serial, threaded, strict=True):
        pd.testing.assert_frame_equal(got[0], expected[0], check_exact=True)
        pd.testing.assert_frame_equal(got[1], expected[1])


def test_saving_and_copying_change_nothing(model, guard):
    guard.save("prod")
    loaded = FeedGuard.load("prod", None if isinstance(model, NeuralForecast) else price_model)
    for twin in (loaded, copy.deepcopy(guard)):
        for future in (FUTURE, FUTURE.assign(load=0.0)):
            for got, expected in zip(twin.predict(HISTORY, future), guard.predict(HISTORY, future), strict=True):
                pd.testing.assert_frame_equal(got, expected)


def test_trained_rows_are_refused(model):
    if isinstance(model, NeuralForecast) and isinstance(model.models[0], Chronos):
        assert len(audit(model, DF, 300, 100, "clean").scores) == 1  # it has none
        return
    for call in (lambda: audit(model, DF, 201), lambda: FeedGuard(model).calibrate(DF, test_size=201)):
        with pytest.raises(ValueError, match="trained on"):
            call()


def test_samples_are_those_of_nf_predict_and_leave_the_generator_alone():
    nf = NeuralForecast([tiny(MLP, loss=DistributionLoss("Normal", [80], num_samples=20), **OPTIONS)], "h")
    nf.fit(TRAIN)
    guard, own = FeedGuard(nf, limits=None).calibrate(CALIBRATION), nf.predict(HISTORY, futr_df=FUTURE)
    state = torch.get_rng_state()
    pd.testing.assert_frame_equal(guard.predict(HISTORY, FUTURE)[0], own, rtol=1e-5)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_serves_what_the_cpu_does(model, guard):
    if not isinstance(model, NeuralForecast):
        pytest.skip("a function chooses its own device")
    on_cpu = FeedGuard(model, limits=None)
    on_cpu.nf.models[0].trainer_kwargs["accelerator"] = "cpu"
    on_cpu.calibrate(CALIBRATION, test_size=100)
    np.testing.assert_allclose(*(one.predict(HISTORY, FUTURE)[0]["M"] for one in (guard, on_cpu)), rtol=1e-2, atol=1e-2)
    assert (guard.nf.models[0].device.type, on_cpu.nf.models[0].device.type) == ("cuda", "cpu")
