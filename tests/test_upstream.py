"""Pins on the private names of neuralforecast and Ray. Their behaviour is pinned where each is used."""

import inspect

import pytest
import torch
from neuralforecast import NeuralForecast, core
from neuralforecast.losses.pytorch import HuberLoss
from neuralforecast.models import MLP
from ray._private import services
from support import ROOT, H, L, fitted, market, split, tiny

from nf_exorobust import _upstream
from nf_exorobust._upstream import BaseModel, ray, seams, support
from nf_exorobust._upstream.seams import SEAMS
from nf_exorobust.training.dropout import STOCK_WITH_DROPOUT


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (
            NeuralForecast._no_refit_cross_validation,
            "self df static_df n_windows step_size val_size test_size use_fitted verbose id_col time_col target_col h "
            "data_kwargs",
        ),
        (_upstream.optuna_config, "ray_config"),
        (_upstream.inv_std_scaler, "z x_mean x_std"),
    ],
)
def test_signatures(function, parameters):
    assert list(inspect.signature(function).parameters) == parameters.split()


def test_no_stock_model_goes_round_a_seam():
    assert len(STOCK_WITH_DROPOUT) == 25
    assert not [
        (name, seam) for name, cls in STOCK_WITH_DROPOUT.items() for seam in SEAMS if seam in vars(cls.__bases__[1])
    ]


def test_the_save_registry():
    assert core.MODEL_FILENAME_DICT["mlp"] is MLP and "steadyex" in core.MODEL_FILENAME_DICT


def test_numeric_channels_come_before_embeddings():
    df = market().assign(day="Monday", load=7.0)
    model = tiny(
        MLP, futr_exog_list=["day", "load"], cat_exog_list=["day"], categorical_cardinalities={"day": 7}, cat_emb_dim=3
    )
    nf, seen = fitted(model, split(df)[0]), []
    nf.models[0].register_forward_pre_hook(lambda _, args: seen.append(args[0]["futr_exog"]))
    nf.predict(futr_df=split(df)[1])
    assert seen[0].shape == (1, L + H, 4) and (seen[0][..., 0] == 7).all()


def test_the_lean_robust_scaler_gives_the_librarys_numbers():
    x, mask = torch.randn(8, 30, 3, 1), (torch.rand(8, 30, 1, 1) > 0.2).float()
    x[0, :, 1], x[1, :25, 2], mask[2] = 5.0, 0.0, 0.0
    stock, lean = tiny(MLP, scaler_type="robust"), tiny(MLP, scaler_type="robust")
    seams.speed_up_scaler(lean)
    assert lean.scaler.compute_statistics is not stock.scaler.compute_statistics
    assert torch.equal(lean.scaler.transform(x, mask), stock.scaler.transform(x, mask))


def test_losses_remember_their_arguments():
    assert _upstream.loss_arguments(HuberLoss(0.5))["delta"] == 0.5


def test_ray_finds_its_address_without_the_network(monkeypatch):
    monkeypatch.setattr(services.ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda *_: pytest.fail("asked the network"))
    with ray.ray_on_loopback():
        assert services.get_node_ip_address() in ("127.0.0.1", "::1")


def test_a_stock_model_with_no_decay_trains_at_a_constant_rate():
    model = MLP(H, L, num_lr_decays=-1, learning_rate=0.01)
    made = model.configure_optimizers()
    for _ in range(3):
        made["optimizer"].step()
        made["lr_scheduler"]["scheduler"].step()
    assert made["lr_scheduler"]["scheduler"].get_last_lr() == [0.01]


def test_a_private_name_that_moved_is_refused_with_the_way_out(monkeypatch):
    monkeypatch.delattr(BaseModel, "_normalization")
    with pytest.raises(ImportError, match='BaseModel._normalization no longer takes.*pip install "neuralforecast>='):
        support.check_signatures("neuralforecast", BaseModel, SEAMS)
    monkeypatch.delattr("ray._raylet.AuthenticationTokenLoader")
    with pytest.raises(ImportError, match='private part of ray.*pip install "ray>='), ray.ray_on_loopback():
        pytest.fail("Ray would have started without its loopback settings")


def test_the_advised_versions_are_the_declared_ones():
    declared = (ROOT / "pyproject.toml").read_text().replace("[tune]", "")
    assert all(f'"{library}{bounds}"' in declared for library, bounds in support.SUPPORTED.items())


@pytest.mark.parametrize("seed", range(5))
def test_the_lean_robust_statistics_are_the_librarys(seed):
    rng = torch.Generator().manual_seed(seed)
    x = torch.randn(20, 7 + seed, 3, 2, generator=rng).round(decimals=seed % 2)
    mask = (torch.rand(20, 7 + seed, 1, 2, generator=rng) < torch.linspace(0, 1, 20)[:, None, None, None]).float()
    x[5, :, 0], x[6, 2, 1] = 3.0, torch.nan
    ours, theirs = (find(x, mask, 1, 1e-6) for find in (seams._lean_robust_statistics, seams.robust_statistics))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
