"""Our models behave as stock ones do when they are fitted again, in another precision, or beside a namesake."""

import numpy as np
import pytest
import torch
from neuralforecast import NeuralForecast, core
from neuralforecast.losses.pytorch import DistributionLoss, MQLoss
from neuralforecast.models import MLP
from pytorch_lightning import Callback
from support import H, fitted, market, split, tiny, values

from nf_exorobust import DAG, BoundEx, ExoDropoutMixin, FeedGuard, SteadyEx, audit, faults, with_exo_dropout
from nf_exorobust._upstream import registry
from nf_exorobust.models import MODELS
from nf_exorobust.models.spectral_loss import SpectralMAE

DF = market()
HISTORY, FUTURE = split(DF)
some_models = pytest.mark.parametrize("cls", [SteadyEx, BoundEx, with_exo_dropout(MLP)])


@pytest.mark.parametrize("cls", [SteadyEx, DAG, with_exo_dropout(MLP)])
def test_a_second_fit_keeps_the_scaling_that_the_weights_know(cls):
    fitted(tiny(cls), HISTORY).save("saved")
    nf = NeuralForecast.load("saved")
    before = values(nf.predict(HISTORY, futr_df=FUTURE))
    nf.models[0].learning_rate = 0.0
    nf.fit(HISTORY.tail(40))
    np.testing.assert_allclose(values(nf.predict(HISTORY, futr_df=FUTURE)), before, rtol=1e-6)
    nf.fit(HISTORY.assign(load=HISTORY["load"] * 1000))  # other data altogether
    assert nf.models[0].statistics.table[0, 1] == pytest.approx(1000 * HISTORY["load"].mean(), rel=1e-3)


@some_models
def test_max_steps_may_be_changed_or_zero(cls):
    nf = fitted(tiny(cls, max_steps=40), HISTORY)
    nf.models[0].max_steps = 2
    nf.fit(HISTORY)
    losses = [loss for _, loss in nf.models[0].train_trajectories]
    assert np.mean(losses[-10:]) < np.mean(losses[:10])
    assert np.isfinite(values(fitted(tiny(cls, max_steps=0), HISTORY).predict(futr_df=FUTURE))).all()


@some_models
@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_one_precision_on_every_path(cls, precision):
    nf = fitted(tiny(cls, precision=precision, gradient_clip_val=1.0), split(DF, 48)[0])
    clean, null_fault = audit(nf, DF, 48, faults=[faults.Gaussian(0.0)]).scores["mse"]
    assert null_fault == pytest.approx(clean, rel=1e-4)


def test_the_spectral_loss_heeds_horizon_weights():
    y, only_first = torch.zeros(1, 4, 1), SpectralMAE(horizon_weight=np.array([1.0, 0, 0, 0]))
    assert only_first(y, torch.tensor([0.0, 5, 5, 5]).view_as(y)) == 0
    assert only_first(y, torch.tensor([5.0, 0, 0, 0]).view_as(y)) > 0


def test_a_callback_can_read_the_epochs_loss():
    class Reader(Callback):
        def on_train_end(self, trainer, model):
            model.last_epoch = float(trainer.callback_metrics["train_loss_epoch"])

    assert fitted(tiny(with_exo_dropout(MLP), callbacks=[Reader()]), HISTORY).models[0].last_epoch > 0


def test_each_of_two_namesakes_loads_as_itself():
    classes = [type("Twin", (ExoDropoutMixin, MLP), {"__module__": module}) for module in ("first", "second")]
    for cls in classes:
        fitted(tiny(cls), HISTORY).save(cls.__module__)
    assert [type(NeuralForecast.load(cls.__module__).models[0]) for cls in classes] == classes
    del registry._by_name["twin"]["first"]
    with pytest.raises(ValueError, match="Import first"):
        NeuralForecast.load("first")


def test_the_library_may_gain_a_model_with_one_of_our_names(monkeypatch):
    stock = type("DAG", (MLP,), {})
    monkeypatch.setitem(registry._STOCK, "dag", stock)
    monkeypatch.setitem(core.MODEL_FILENAME_DICT, "dag", stock)
    registry.register_model("DAG", DAG)
    for cls in (DAG, stock):
        fitted(tiny(cls), HISTORY).save("saved", overwrite=True)
        assert type(NeuralForecast.load("saved").models[0]) is cls


@pytest.mark.parametrize("cls", MODELS.values())
def test_quantiles_never_cross(cls):
    forecast = fitted(tiny(cls, loss=MQLoss([20, 80]), alias="M"), HISTORY).predict(futr_df=FUTURE)
    assert (np.diff(forecast[["M-lo-80", "M-lo-20", "M-median", "M-hi-20", "M-hi-80"]]) >= 0).all()


@pytest.mark.parametrize("cls", MODELS.values())
def test_a_huge_target_that_barely_moves(cls):
    history = HISTORY.assign(y=1e9 + HISTORY["y"] - HISTORY["y"].mean())
    assert np.abs(values(fitted(tiny(cls), history).predict(futr_df=FUTURE)) - 1e9).mean() < 33  # float32 steps by 64


def test_a_guard_keeps_any_models_counts_at_or_above_zero():
    df = DF.assign(y=np.random.default_rng(0).poisson(0.4, len(DF)))
    nf = fitted(tiny(MLP, futr_exog_list=None, loss=DistributionLoss("Poisson", [80])), df, val_size=20 * H)
    assert values(FeedGuard(nf).calibrate(df, level=[95]).predict(df)[0]).min() == 0


def test_a_price_far_outside_its_training_range_is_cut():
    df = DF.assign(load=2 + 0.01 * (DF["load"] > DF["load"].median()))
    history, future = split(df)
    nf = fitted(tiny(SteadyEx, trusted=["load"], max_steps=40), history)
    dearer, dearest = (values(nf.predict(futr_df=future.assign(load=price))) for price in (2.2, 22))
    np.testing.assert_allclose(dearest, dearer, atol=0.05 * df["y"].std())
    assert df["y"].min() < dearest.min() <= dearest.max() < df["y"].max()
