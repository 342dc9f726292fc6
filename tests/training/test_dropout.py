import pickle

import numpy as np
import pytest
import torch
from neuralforecast import NeuralForecast
from neuralforecast.models import LSTM, MLP, NHITS, PatchTST, TSMixerx
from support import FEEDS, H, L, fitted, forward_inputs, market, python, split, tiny, values

from nf_exorobust import BoundEx, ExoDropoutMixin, audit, evaluate_robustness, with_exo_dropout
from nf_exorobust.study.models import nhits

DF = market()
STANDARD = DF.assign(**{name: (DF[name] - DF[name].mean()) / DF[name].std(ddof=0) for name in ["y", *FEEDS]})
SCALERS = ["identity", "standard", "robust", "minmax", "minmax1", "invariant", "revin"]


class OwnForward(ExoDropoutMixin, MLP):
    def forward(self, windows_batch):
        return 2 * super().forward(windows_batch)


class Custom(MLP): ...


def first_batch(cls, df=STANDARD, **options):
    """What the network is given at the first training step."""
    nf = NeuralForecast([tiny(cls, **{"max_steps": 1, "windows_batch_size": 400, **options})], "h")
    seen = forward_inputs(nf.models[0])
    nf.models[0].eval()  # a fit must switch back to training
    nf.fit(df)
    return next(batch for training, batch in seen if training)


@pytest.mark.parametrize(("base", "options"), [(MLP, {}), (TSMixerx, {}), (LSTM, {"recurrent": True, "h_train": 3})])
def test_is_the_papers_formula_on_standardised_data(base, options):
    options = {**options, "hist_exog_list": ["wind"], "scaler_type": "identity"}
    plain, dropped = (first_batch(with_exo_dropout(base), exo_dropout=rate, **options) for rate in (0, 0.3))

    def by_feed(batch, stream):  # [W, feed, T]
        return batch[stream][..., 0] if base.MULTIVARIATE else batch[stream].mT

    kept = by_feed(dropped, "futr_exog").abs().sum(-1, keepdim=True) > 0
    torch.testing.assert_close(by_feed(dropped, "futr_exog"), by_feed(plain, "futr_exog") * kept / 0.7)
    torch.testing.assert_close(by_feed(dropped, "hist_exog"), by_feed(plain, "hist_exog") * kept[:, 1:] / 0.7)
    assert abs(kept.float().mean() - 0.7) < 0.06 and abs(kept.all(1).float().mean() - 0.49) < 0.08
    assert torch.equal(dropped["insample_y"], plain["insample_y"])  # the same windows: it has its own generator


@pytest.mark.parametrize("scaler", SCALERS)
def test_a_dropped_feed_looks_like_one_at_its_training_mean(scaler):
    options = {"scaler_type": scaler, "exo_dropout": 0.99, "training_data_availability_threshold": 1.0}
    dropped = first_batch(with_exo_dropout(MLP), DF, **options)["futr_exog"].median()
    history, future = split(DF)
    nf = fitted(tiny(with_exo_dropout(MLP), **options), history)
    seen, means = forward_inputs(nf.models[0]), history[FEEDS].mean().to_dict()
    nf.predict(history.assign(**means), futr_df=future.assign(**means))
    torch.testing.assert_close(seen[0][1]["futr_exog"], dropped.expand(1, L + H, 2))
    assert dropped == (0.5 if scaler == "minmax" else 0)


@pytest.mark.parametrize("scaler", SCALERS)
def test_no_dropout_gives_the_base_models_numbers(scaler):
    t = np.arange(len(DF))
    smooth = DF.assign(load=5e4 + 5e3 * np.sin(t / 3), wind=9e3 + 4e3 * np.cos(t / 2))
    df = STANDARD if scaler == "identity" else smooth
    base, mixed = tiny(NHITS, scaler_type=scaler), tiny(with_exo_dropout(NHITS), scaler_type=scaler, exo_dropout=0)
    future = df[-H:].assign(ds=df["ds"][-H:] + np.timedelta64(H, "h"))
    forecast = fitted([base, mixed], df).predict(futr_df=future)
    np.testing.assert_allclose(forecast["ExoDropoutNHITS"], forecast["NHITS"], rtol=1e-5, atol=1e-6)


def test_statistics_come_from_training_rows_only():
    df = DF.copy()
    df.loc[len(df) - 60 :, "load"] *= 100
    nf = NeuralForecast([tiny(with_exo_dropout(MLP))], "h")
    nf.cross_validation(df, n_windows=None, val_size=30, test_size=30)
    loc, scale = nf.models[0].statistics(torch.zeros(1, L, 3, 1))
    np.testing.assert_allclose(
        [loc[0, 0, 1, 0], scale[0, 0, 1, 0]], [df["load"][:-60].mean(), df["load"][:-60].std(ddof=0)], rtol=1e-5
    )


@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize("wobble", [0, 1e-2])
def test_a_flat_lookback_does_not_blow_up(scaler, wobble):
    history, future = split(DF)
    nf = fitted(tiny(with_exo_dropout(NHITS), scaler_type=scaler), history)
    flat = history.assign(load=0.1 + wobble * np.random.default_rng(0).random(len(history)))
    assert np.abs(values(nf.predict(flat, futr_df=future))).max() < 300


def test_rates_by_feed_exemptions_and_split_masks():
    def lost(**options):
        x = first_batch(with_exo_dropout(MLP), training_data_availability_threshold=1.0, **options)["futr_exog"].cpu()
        return (x[:, :L] == 0).all(1).float(), (x[:, L:] == 0).all(1).float()

    np.testing.assert_allclose(lost(exo_dropout={"load": 0.8, "wind": 0.1})[0].mean(0), [0.8, 0.1], atol=0.07)
    np.testing.assert_allclose(lost(exo_dropout=0.5, exo_exempt=["load"])[0].mean(0), [0, 0.5], atol=0.07)
    history, horizon = lost(exo_dropout=0.5, exo_split_masks=True)
    assert abs((history != horizon).float().mean() - 0.5) < 0.07


def test_a_categoricals_embedding_is_dropped_whole():
    df = STANDARD.assign(day=DF["ds"].dt.day_name())
    options = {"futr_exog_list": ["day", "load"], "cat_exog_list": ["day"], "categorical_cardinalities": {"day": 7}}
    x = first_batch(with_exo_dropout(MLP), df, exo_dropout={"day": 0.5}, **options)["futr_exog"][:, :L]
    zero = (x == 0).all(1)
    assert not zero[:, 0].any() and torch.equal(zero[:, 1:].any(1), zero[:, 1:].all(1))
    assert 0.4 < zero[:, 1].float().mean() < 0.6


def test_fault_training_damages_its_share_with_real_earlier_rows():
    df = DF.assign(load=np.arange(len(DF)) * 1.0)
    options = {"training_data_availability_threshold": 1.0, "exo_exempt": ["wind"], "exo_dropout": 0}
    plain, damaged = (first_batch(with_exo_dropout(MLP), df, exo_faults=share, **options) for share in (False, 0.9))
    change = (damaged["futr_exog"] - plain["futr_exog"])[..., 0] * df["load"].std(ddof=0)
    late = (change.std(1) < 0.01) & (change[:, 0].abs() > 0.5)
    assert torch.equal(damaged["insample_y"], plain["insample_y"])
    assert torch.equal(damaged["futr_exog"][..., 1], plain["futr_exog"][..., 1])
    assert 0.6 < (change != 0).any(1).float().mean() < 0.85
    assert late.sum() > 50 and (change[late] < 0).all() and change[late].min() > -24.1


def test_applies_only_in_training_and_to_a_class_with_its_own_forward():
    history, future = split(DF)
    nf = NeuralForecast([tiny(OwnForward, exo_dropout=0.9, val_check_steps=1)], "h")
    seen = forward_inputs(nf.models[0])
    nf.fit(history, val_size=24)
    nf.predict(futr_df=future)
    assert {(training, bool((batch["futr_exog"] == 0).all(1).any())) for training, batch in seen} == {
        (True, True),
        (False, False),
    }


def test_users_classes_save_and_pickle():
    history, _ = split(DF)
    model = tiny(with_exo_dropout(Custom), exo_dropout=0.2)
    assert type(pickle.loads(pickle.dumps(model))) is with_exo_dropout(Custom)
    fitted([tiny(OwnForward, exo_dropout=0.2), model], history).save("saved")
    code = (
        "from neuralforecast import NeuralForecast; from neuralforecast.models import MLP; import nf_exorobust as nx\n"
        "class OwnForward(nx.ExoDropoutMixin, MLP): ...\nclass Custom(MLP): ...\nnx.with_exo_dropout(Custom)\n"
        "print([(type(m).__name__, m.exo_dropout) for m in NeuralForecast.load('saved').models])"
    )
    assert "[('ExoDropoutCustom', 0.2), ('OwnForward', 0.2)]" in python(code)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: type("Late", (NHITS, ExoDropoutMixin), {}), "must come first"),
        (lambda: type("Blind", (ExoDropoutMixin, PatchTST), {}), "no future or historical covariates"),
        (lambda: type("NHITS", (ExoDropoutMixin, NHITS), {}), "name of a stock model"),
        (lambda: with_exo_dropout(PatchTST), "takes future or historical"),
        (lambda: tiny(with_exo_dropout(MLP), futr_exog_list=None), "no covariates to drop"),
        (lambda: tiny(BoundEx, exo_dropout=1), "exo_dropout must be"),
        (lambda: tiny(BoundEx, exo_faults="yes"), "exo_faults must be"),
        (lambda: tiny(BoundEx, exo_exempt=["hour"]), "hour"),
        (lambda: fitted(tiny(BoundEx), DF.assign(y=np.inf)), "y.*infinite"),
    ],
)
def test_clear_errors(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_dropout_helps_when_feeds_go_missing():
    df = market(120)
    options = {"max_steps": 300, "windows_batch_size": 64, "mlp_units": [[64, 64]] * 3, "scaler_type": "robust"}
    nf = fitted(
        [tiny(with_exo_dropout(NHITS), exo_dropout=rate, alias=f"p{rate}", **options) for rate in (0, 0.3)], df[:-600]
    )
    missing = audit(nf, df, 600, 5).summary()["missing"]
    assert missing["p0.3"] < 0.9 * missing["p0"]


def test_rain_after_a_dry_spell_on_rapel(data_dir):
    small = {"max_steps": 150, "mlp_units": [[64, 64]] * 3}
    models = [
        nhits("none", covariates=False, **small),
        nhits("stock", **small),
        nhits("mixin", exo_dropout=0.3, **small),
    ]
    clean = evaluate_robustness(models, "Rapel", faults="clean", floor="none", backend="local").summary()["clean"]
    assert clean["mixin"] < 1.3 * clean["none"] and clean["stock"] > 100 * clean["none"]
