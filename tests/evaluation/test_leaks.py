"""Rows that any fit trained on are never scored or calibrated on."""

import pytest
from neuralforecast import NeuralForecast
from neuralforecast.models import MLP
from support import fitted, market, split, tiny

from nf_exorobust import BoundEx, FeedGuard, ModelSpec, audit, gate_diagnostic, synthetic_market

DF = market(10, n_series=2)
EARLIER = split(DF, 60)[0]
both_kinds = pytest.mark.parametrize("cls", [MLP, BoundEx])


def assert_unseen(nf, df, rows):
    """Exactly the last `rows` may be scored."""
    calls = [lambda size: audit(nf, df, size, faults="clean"), lambda size: FeedGuard(nf).calibrate(df, test_size=size)]
    if isinstance(nf.models[0], BoundEx):
        calls.append(lambda size: gate_diagnostic(nf, df, size, faults="clean"))
    for call in calls:
        if rows:
            call(rows)
        with pytest.raises(ValueError, match="trained on"):
            call(rows + 1 if rows else 30)


@both_kinds
def test_ids_are_the_same_as_numbers_and_as_text(cls):
    numbered = DF.assign(unique_id=DF["unique_id"].str[-1].astype(int))
    nf = fitted(tiny(cls), numbered, val_size=40)
    for padding in ("", "00"):
        assert_unseen(nf, numbered.assign(unique_id=padding + numbered["unique_id"].astype(str)), 40)


def test_held_out_does_not_overrule_the_record():
    nf = fitted(tiny(MLP), DF)
    nf.fit(DF, val_size=40)
    with pytest.raises(ValueError, match="trained on"):
        audit(nf, DF, 40, held_out=40)


@both_kinds
@pytest.mark.parametrize(
    ("first", "then", "unseen"),
    [
        (0, lambda nf: nf.fit(DF, val_size=40), 0),
        (0, lambda nf: nf.fit(EARLIER), 0),
        (0, lambda nf: nf.cross_validation(DF, n_windows=None, test_size=40), 0),
        (40, lambda nf: nf.fit(DF, val_size=50), 40),
        (60, lambda nf: nf.cross_validation(DF, n_windows=None, test_size=40), 40),
        (40, lambda nf: nf.cross_validation(DF, n_windows=1, use_fitted=True), 40),
        (0, lambda nf: nf.fit(DF, val_size=40, use_init_models=True), 40),
    ],
)
def test_trained_rows_add_up_over_fits(cls, first, then, unseen):
    nf = fitted(tiny(cls), DF, val_size=first)
    then(nf)
    assert_unseen(nf, DF, unseen)


@pytest.mark.parametrize("save_dataset", [True, False])
def test_our_models_remember_them_when_saved(save_dataset):
    nf = fitted(tiny(BoundEx), DF, val_size=40)
    nf.fit(EARLIER)
    nf.save("saved", save_dataset=save_dataset)
    assert_unseen(NeuralForecast.load("saved"), DF, 40)


def test_a_loaded_stock_model_that_is_fitted_again_keeps_its_earlier_rows():
    fitted(tiny(MLP), DF).save("saved")
    nf = NeuralForecast.load("saved")
    nf.fit(EARLIER)
    assert_unseen(nf, DF, 0)


def test_a_recipe_from_a_fitted_model_starts_afresh():
    assert ModelSpec.of(fitted(tiny(BoundEx), DF).models[0]).build(synthetic_market(10), 0).trained_rows is None
