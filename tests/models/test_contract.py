"""One contract for our own models and for every stock model with the mixin."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MSE, DistributionLoss, MQLoss
from neuralforecast.utils import PredictionIntervals
from support import FEEDS, H, fitted, market, python, split, tiny, values

from nf_exorobust.models import MODELS
from nf_exorobust.training.dropout import STOCK_WITH_DROPOUT

# xLSTM needs a package that neuralforecast does not install.
ALL = [*MODELS.values(), *(cls for name, cls in STOCK_WITH_DROPOUT.items() if name != "xLSTM")]
every_model = pytest.mark.parametrize("cls", ALL, ids=lambda cls: cls.__name__)
DF = market(10, n_series=2)
HISTORY, FUTURE = split(DF)


def build(cls, **options):
    return tiny(cls, **({"n_series": 2} if cls.MULTIVARIATE else {}), **options)


def weights(nf):
    return torch.cat([p.detach().cpu().flatten() for p in nf.models[0].parameters() if p.is_floating_point()])


@every_model
def test_fit_predict_and_cross_validate_agree(cls):
    nf = fitted(build(cls, exo_faults=True, exo_dropout=0.3), HISTORY, val_size=12)
    forecast = values(nf.predict(futr_df=FUTURE))
    assert len(forecast) == 2 * H and np.isfinite(forecast).all()
    backtest = values(nf.cross_validation(DF, n_windows=1, use_fitted=True))
    np.testing.assert_allclose(backtest, forecast, rtol=1e-4, atol=1e-4)
    if not cls.MULTIVARIATE:  # the library has no in-sample forecasts for those
        assert np.isfinite(values(nf.predict_insample(step_size=H))).all()


@every_model
def test_seed_decides_the_weights_and_polars_changes_nothing(cls):
    first, other = (fitted(build(cls, random_seed=seed), HISTORY) for seed in (1, 2))
    again = fitted(build(cls, random_seed=1), pl.from_pandas(HISTORY), freq="1h")
    slack = 1e-3 if "KAN" in cls.__name__ else 0  # stock KAN starts from a least-squares fit that varies in rounding
    torch.testing.assert_close(weights(first), weights(again), atol=slack, rtol=0)
    assert not torch.equal(weights(first), weights(other))
    forecasts = values(first.predict(futr_df=FUTURE)), values(again.predict(futr_df=pl.from_pandas(FUTURE)))
    np.testing.assert_allclose(*forecasts, rtol=slack)


@every_model
@pytest.mark.parametrize("kind", ["conformal", "quantile", "distribution"])
def test_intervals(cls, kind):
    if ("DeepNPTS" in cls.__name__ and kind != "conformal") or ("DeepAR" in cls.__name__ and kind != "distribution"):
        pytest.skip("the stock model does not take this loss")
    loss = {
        "conformal": MSE(),
        "quantile": MQLoss([80]),
        "distribution": DistributionLoss("Normal", [80], num_samples=50),
    }[kind]
    intervals = PredictionIntervals(n_windows=2) if kind == "conformal" else None
    nf = fitted(build(cls, loss=loss, valid_loss=loss), HISTORY, prediction_intervals=intervals)
    forecast = nf.predict(futr_df=FUTURE, level=[80])
    low, high = (forecast[f"{cls.__name__}-{side}-80"] for side in ("lo", "hi"))
    assert np.isfinite(values(forecast)).all()
    assert (low != high).all() if kind == "quantile" else (low < high).all()


@every_model
def test_early_stopping_ends_on_the_best_weights(cls):
    model = build(cls, max_steps=6, val_check_steps=1, early_stop_patience_steps=2, learning_rate=0.05)
    nf = NeuralForecast([model], "h")
    states, scripted = [], iter([3.0, 1.0, 2.0, 4.0, 5.0, 6.0])
    inner = nf.models[0]

    def validation_step(*_):
        loss = 0.0 if inner.trainer.sanity_checking else next(scripted)
        states.extend([] if inner.trainer.sanity_checking else [weights(nf).clone()])
        inner.validation_step_outputs.append(torch.tensor([loss, 1.0]))

    inner.validation_step = validation_step
    nf.fit(HISTORY, val_size=12)
    assert len(states) == 4
    assert torch.equal(weights(nf), states[1]) and not torch.equal(weights(nf), states[-1])


LOAD = """
import json, sys
import nf_exorobust, pandas as pd
from neuralforecast import NeuralForecast
nf = NeuralForecast.load("saved")
nf.predict(futr_df=pd.read_parquet("future.parquet")).to_parquet("forecast.parquet")
print(json.dumps({repr(m): [type(m).__name__, m.exo_dropout, m.exo_faults, m.exo_exempt] for m in nf.models}))
"""


def test_every_model_loads_in_a_fresh_process():
    options = {"exo_dropout": 0.2, "exo_faults": 0.1, "exo_exempt": FEEDS[:1]}
    nf = fitted([build(cls, **options) for cls in ALL], HISTORY)
    nf.save("saved")
    FUTURE.to_parquet("future.parquet")
    loaded = json.loads(python(LOAD).splitlines()[-1])
    assert loaded == {cls.__name__: [cls.__name__, *options.values()] for cls in ALL}
    expected = nf.predict(futr_df=FUTURE)
    pd.testing.assert_frame_equal(pd.read_parquet("forecast.parquet")[expected.columns], expected, rtol=1e-4, atol=1e-4)


@every_model
def test_pickles(cls):
    model = build(cls, exo_dropout=0.2)
    twin = pickle.loads(pickle.dumps(model))
    assert type(twin) is cls and twin.drop_rates == model.drop_rates
    np.testing.assert_array_equal(*(values(fitted(one, HISTORY).predict(futr_df=FUTURE)) for one in (model, twin)))


@pytest.mark.parametrize("cls", MODELS.values())
@pytest.mark.parametrize(("df", "offset"), [(DF, 0), (market(10), 5e4)], ids=["panel", "one series"])
def test_our_models_do_not_care_about_units(cls, df, offset):
    scaled = df.assign(y=df["y"] * 1000 + offset, load=df["load"] / 1000, wind=df["wind"] * 1000)
    plain, other = (values(fitted(build(cls), split(d)[0]).predict(futr_df=split(d)[1])) for d in (df, scaled))
    np.testing.assert_allclose((other - offset) / 1000, plain, rtol=5e-3)


@pytest.mark.parametrize("cls", [*MODELS.values(), STOCK_WITH_DROPOUT["NHITS"]])
def test_never_returns_a_non_finite_forecast(cls):
    nf = fitted(build(cls), HISTORY)
    for value in (np.inf, 3e38):
        assert np.isfinite(values(nf.predict(HISTORY, futr_df=FUTURE.assign(load=value)))).all()
    with pytest.raises(ValueError, match="not finite"):
        nf.predict(HISTORY.assign(y=HISTORY["y"].mask(HISTORY.index % 5 == 0, np.inf)), futr_df=FUTURE)


@pytest.mark.parametrize("cls", MODELS.values())
def test_a_misspelt_argument_fails_at_once(cls):
    with pytest.raises(TypeError, match="exo_dropuot"):
        build(cls, exo_dropuot=0.1)
