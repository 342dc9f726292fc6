"""The models of the paper's study, under each training budget."""

from typing import Any

import torch
from neuralforecast.losses.pytorch import MAE, MSE, HuberLoss
from neuralforecast.models import NHITS, iTransformer

from nf_exorobust.data import EPF_MARKETS
from nf_exorobust.evaluation.grid import floor_spec
from nf_exorobust.evaluation.spec import ModelSpec
from nf_exorobust.faults import PAPER, Gaussian, UnitChange
from nf_exorobust.models import DAG, BoundEx, CrossLinear, FutureTimeXer, SteadyEx
from nf_exorobust.training import with_exo_dropout

EPF_TRAINING_WINDOWS = 36_499
RATE = 0.3
RATES = (0.0, 0.1, RATE, 0.5, 0.7)
PENALTIES = (1e-4, 1e-3, 1e-2)
STUDY_FAULTS = (*PAPER, Gaussian(5.0), UnitChange())  # the last two are out of range

_EPOCHS = {"full_passes": True, "training_data_availability_threshold": 1.0, "num_lr_decays": -1}
_ADAM = {"optimizer": torch.optim.Adam, "optimizer_kwargs": {"fused": True}}
BUDGETS: dict[str, dict[str, Any]] = {
    "paper": {"epochs": 50, "early_stop_patience_steps": 5, "learning_rate": 1e-4, **_EPOCHS, **_ADAM},
    "quick": {"max_steps": 600, "val_check_steps": 200, "early_stop_patience_steps": 5, "learning_rate": 1e-3},
}


def variant(architecture: str, rate: float) -> str:
    """A model's name in the study: `DAG`, `DAG+dropout`, `DAG+dropout(0.5)`."""
    return architecture + ("" if not rate else "+dropout" if rate == RATE else f"+dropout({rate})")


def nhits(name: str, **options: Any) -> ModelSpec:
    """The reference NHITS: 1,000 steps of 128 windows with the robust scaler. Any `exo_` option adds the mixin."""
    cls = with_exo_dropout(NHITS) if any(key.startswith("exo_") for key in options) else NHITS
    settings = {"max_steps": 1000, "val_check_steps": 1000, "windows_batch_size": 128, "scaler_type": "robust"}
    return ModelSpec(cls, name, **{**settings, "inference_windows_batch_size": 1024, **options})


def study_models(budget: str) -> list[ModelSpec]:
    """The floor, then every model of sections 4.2 to 4.5 and 5, then SteadyEx and NHITS on their own recipes."""
    shared = {"budget": budget, "loss": MSE(), "windows_batch_size": 64, **BUDGETS[budget]}
    wide = {"hidden_size": 512, "d_ff": 2048} if budget == "paper" else {"hidden_size": 128, "d_ff": 256}

    def cell(cls: type, name: str, rate: float, **options: Any) -> ModelSpec:
        return ModelSpec(cls, variant(name, rate), exo_dropout=rate, **shared, **options)

    specs = [floor_spec(**shared)]
    specs += [cell(cls, cls.__name__, rate) for cls in (DAG, BoundEx) for rate in RATES]
    for rate in (0.0, RATE):
        specs += [
            cell(CrossLinear, "CrossLinear", rate),
            cell(FutureTimeXer, "TimeXer", rate),
            cell(with_exo_dropout(iTransformer), "iTransformer", rate, inference_windows_batch_size=512, **wide),
            cell(BoundEx, "BoundEx(no fallback)", rate, fallback=False),
            cell(BoundEx, "BoundEx(tanh)", rate, film_bound=1.0),
        ]
    specs += [cell(BoundEx, f"BoundEx(penalty {weight:g})", 0.0, gate_penalty=weight) for weight in PENALTIES]
    own: dict[str, Any] = {"budget": "own"}
    return [*specs, ModelSpec(SteadyEx, **own), nhits("NHITS", **own), nhits("NHITS+dropout", exo_dropout=RATE, **own)]


class EpochDecay(torch.optim.lr_scheduler.LambdaLR):
    """The TFB benchmark's schedules: the rate of epoch j, counted from 1, is times `factor ** max(0, j - after)`."""

    def __init__(self, optimizer: torch.optim.Optimizer, steps_per_epoch: int, factor: float, after: int) -> None:
        super().__init__(optimizer, lambda step: factor ** max(0, step // steps_per_epoch + 1 - after))


def published_models() -> list[ModelSpec]:
    """Each model with its authors' settings for each EPF market, to check against their published scores."""
    halving, slow = {"factor": 0.5, "after": 2}, {"factor": 0.9, "after": 4}

    def settings(
        *, batch: int, epochs: int, patience: int, schedules: list[Any], **columns: list[Any]
    ) -> dict[str, Any]:
        """Each list has one value for each market."""
        rows = {
            market: {name: values[i] for name, values in columns.items()}
            | {"lr_scheduler_kwargs": {"steps_per_epoch": EPF_TRAINING_WINDOWS // batch, **schedules[i]}}
            for i, market in enumerate(EPF_MARKETS)
        }
        fit = {"windows_batch_size": batch, "epochs": epochs, "early_stop_patience_steps": patience}
        return {"budget": "published", "by_dataset": rows, "lr_scheduler": EpochDecay, **fit, **_EPOCHS, **_ADAM}

    patchtst = settings(
        batch=32,
        epochs=10,
        patience=3,
        schedules=[halving] * 5,
        hidden_size=[128, 256, 128, 128, 128],
        linear_hidden_size=[1024, 2048, 2048, 1024, 512],
        encoder_layers=[1, 1, 2, 1, 1],
        n_heads=[2, 2, 8, 2, 2],
    )
    dag = settings(
        batch=64,
        epochs=50,
        patience=5,
        schedules=[slow, halving, slow, slow, slow],
        hidden_size=[64, 64, 64, 64, 128],
        linear_hidden_size=[128, 256, 256, 256, 64],
        patch_len=[48, 48, 8, 48, 48],
        alpha=[0.9, 0.7, 0.7, 0.5, 0.7],
        learning_rate=[1e-3, 1e-3, 1e-4, 1e-4, 1e-3],
    )
    crosslinear = settings(
        batch=16,
        epochs=10,
        patience=3,
        schedules=[halving] * 5,
        hidden_size=[256, 128, 64, 64, 64],
        linear_hidden_size=[1024, 512, 256, 512, 256],
        alpha=[0.5, 0.5, 1.0, 1.0, 0.5],
        fusion_size=[128, 64, 256, 64, 128],
    )
    timexer = settings(
        batch=32,
        epochs=100,
        patience=10,
        schedules=[slow] * 5,
        hidden_size=[256, 256, 256, 512, 256],
        learning_rate=[1e-3, 1e-4, 1e-3, 1e-5, 1e-4],
    )
    return [
        floor_spec(**patchtst, patch_len=16, stride=8, dropout=0.1, learning_rate=1e-4),
        ModelSpec(DAG, loss=MAE(), **dag),
        ModelSpec(CrossLinear, loss=MSE(), learning_rate=1e-4, **crosslinear),
        ModelSpec(FutureTimeXer, "TimeXer", loss=HuberLoss(0.5), **timexer),
    ]
