import numpy as np
import pytest
import torch
from support import FEEDS, H, L, fitted, market, split, tiny, values

from nf_exorobust import BoundEx, gate_diagnostic
from nf_exorobust.models.layers import instance_norm


def model(**options):
    built = tiny(BoundEx, **{"futr_exog_list": ["a", "b", "c"], "hist_exog_list": ["d"], **options}).eval()
    for network in (built.gamma, built.beta):  # far from the identity, as after training
        torch.nn.init.normal_(network[-1].weight)
    return built


def batch(size=1.0):
    rng = torch.Generator().manual_seed(0)
    shapes = {"insample_y": (32, L, 1), "futr_exog": (32, L + H, 3), "hist_exog": (32, L, 1)}
    return {name: torch.randn(shape, generator=rng) * (size if "exog" in name else 5) for name, shape in shapes.items()}


def test_closed_gate_is_exactly_the_backbone():
    built, inputs = model(), batch()
    y, mean, sd = instance_norm(inputs["insample_y"][..., 0])
    backbone = built.head(built.backbone(built.patches(y).mT[:, None])[:, 0].mT.flatten(1)) * sd + mean
    assert not torch.allclose(built(inputs)[..., 0], backbone)
    with built.without_feeds():
        assert torch.equal(built(inputs)[..., 0], backbone)
    torch.nn.init.constant_(built.gate[-1].bias, -1e4)
    assert torch.equal(built(inputs)[..., 0], backbone)


def test_starts_near_the_identity():
    explained = tiny(BoundEx, futr_exog_list=list("abc"), hist_exog_list=["d"]).eval().explain_gates(batch())
    torch.testing.assert_close(explained.forecast, explained.gate_closed, atol=0.05, rtol=0)


def test_channel_order_does_not_matter():
    built, inputs = model(), batch()
    torch.testing.assert_close(built({**inputs, "futr_exog": inputs["futr_exog"][..., [2, 0, 1]]}), built(inputs))


@pytest.mark.parametrize("size", [1e-3, 1, 1e3, 1e9])
@pytest.mark.parametrize("options", [{}, {"fallback": False}, {"film_bound": 0.5}])
def test_proposition_1(size, options):
    built, inputs = model(**options), batch(size)
    explained = built.explain_gates(inputs)
    torch.testing.assert_close(explained.forecast, built(inputs))
    distance = (explained.forecast - explained.gate_closed).flatten(1).norm(dim=1)
    assert distance.max() > 0 and (distance <= explained.bound * 1.001 + 1e-4).all()


def test_only_tanh_film_has_an_absolute_bound():
    free, bounded = (model(film_bound=bound).explain_gates(batch(1e6)).bound.max() for bound in (None, 1.0))
    assert bounded < 1e3 < free


def test_gate_penalty_closes_the_gates():
    df = market()
    fits = [fitted(tiny(BoundEx, max_steps=60, gate_penalty=weight, learning_rate=0.01), df[:-48]) for weight in (0, 5)]
    free, penalised = (gate_diagnostic(nf, df, 48, faults="clean")["gate"].mean() for nf in fits)
    assert penalised < 0.2 * free


@pytest.mark.parametrize("roles", [(FEEDS, []), ([], FEEDS), (["load"], ["wind"]), ([], [])])
def test_any_mix_of_covariates(roles):
    history, future = split(market())
    nf = fitted(tiny(BoundEx, futr_exog_list=roles[0], hist_exog_list=roles[1]), history)
    assert np.isfinite(values(nf.predict(futr_df=future))).all()


def test_gate_diagnostic_matches_cross_validation():
    df = market(n_series=2)
    nf = fitted(tiny(BoundEx, max_steps=20), split(df, 12)[0])
    table = gate_diagnostic(nf, df, 12)
    clean = table[table["fault"] == "clean"]
    opened = nf.cross_validation(df, n_windows=7, use_fitted=True)
    with nf.models[0].without_feeds():
        closed = nf.cross_validation(df, n_windows=7, use_fitted=True)
    np.testing.assert_allclose(
        clean[["forecast", "gate_closed"]], np.c_[opened["BoundEx"], closed["BoundEx"]], rtol=1e-5
    )
    assert (clean[["cutoff", "ds"]].to_numpy() == opened[["cutoff", "ds"]].to_numpy()).all()
    np.testing.assert_allclose(table["gate"], table[["gate_load", "gate_wind"]].mean(axis=1), rtol=1e-5)
    assert table["tightness"].between(0, 1).all()
