"""The small base of our own models."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from neuralforecast.losses.pytorch import MAE
from pytorch_lightning import Trainer
from torch import Tensor

from nf_exorobust._upstream import QUIET_TRAINER, BaseModel, Batch
from nf_exorobust.training.feeds import FeedTraining
from nf_exorobust.training.statistics import moments

_WARM_UP = 0.1


class ExoModel(FeedTraining, BaseModel):
    """A `BaseModel` that takes raw units. A subclass writes `forecast` and overrides entries of `DEFAULTS`.

    It takes every argument of neuralforecast's models and of `ExoDropoutMixin`. Unless `optimizer`,
    `lr_scheduler` or `num_lr_decays` is given, it trains with AdamW, a short warm-up and a linear decay.

    Args:
        h: Forecast horizon.
        input_size: Rows of history that a forecast reads.
        weight_decay: AdamW's decay.
    """

    EXOGENOUS_FUTR = True
    EXOGENOUS_HIST = True
    EXOGENOUS_STAT = False
    DEFAULTS: ClassVar[dict[str, Any]] = {}
    DEFAULT_LOSS: ClassVar[type] = MAE

    def __init__(self, h: int, input_size: int, weight_decay: float = 0.05, **kwargs: Any) -> None:
        kwargs = {
            "learning_rate": 1e-3,
            "max_steps": 1000,
            "val_check_steps": 250,
            "batch_size": 32,
            "valid_batch_size": None,
            "valid_loss": None,
            "windows_batch_size": 128,
            "inference_windows_batch_size": 512,
            "start_padding_enabled": False,
            "num_sanity_val_steps": 0,
            **QUIET_TRAINER,
            **self.DEFAULTS,
            **kwargs,
        }
        if kwargs.get("loss") is None:
            kwargs["loss"] = self.DEFAULT_LOSS()
        kwargs["val_check_steps"] = min(kwargs["val_check_steps"], max(kwargs["max_steps"], 1))
        if not isinstance(h, int) or h < 1:
            raise ValueError(f"h must be a whole number, 1 or more, got {h!r}.")
        super().__init__(h=h, input_size=input_size, **kwargs)
        if unknown := sorted(set(self.trainer_kwargs) - set(inspect.signature(Trainer).parameters)):
            raise TypeError(f"{type(self).__name__} has no argument {unknown}. Check the spelling.")
        self.weight_decay = weight_decay
        self.n_outputs: int = self.loss.outputsize_multiplier
        self.side_loss: Tensor | None = None

    def forecast(self, y: Tensor, futr: Tensor, hist: Tensor, static: Tensor) -> Tensor:
        """[B, L], [B, F, L + H], [B, X, L], [B, S] -> [B, H, outputs]. An unused stream has no channels."""
        raise NotImplementedError

    def unpack(self, windows_batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The arguments of `forecast`."""
        y = windows_batch["insample_y"][..., 0]
        futr, hist, static = (windows_batch.get(f"{stream}_exog") for stream in ("futr", "hist", "stat"))
        return (
            y,
            y.new_zeros(len(y), 0, self.input_size + self.h) if futr is None else futr.mT,
            y.new_zeros(len(y), 0, self.input_size) if hist is None else hist.mT,
            y.new_zeros(len(y), 0) if static is None else static,
        )

    def forward(self, windows_batch: Batch) -> Tensor:
        return self.in_order(self.forecast(*self.unpack(windows_batch)))

    def in_order(self, outputs: Tensor) -> Tensor:
        """The outputs [B, H, outputs], sorted outside training if they are quantiles, so that those never cross."""
        quantiles = getattr(self.loss, "quantiles", None)
        if self.training or self.loss.is_distribution_output or quantiles is None or self.n_outputs == 1:
            return outputs
        return outputs.sort(-1).values[..., quantiles.argsort().argsort()]

    def scale_plain_target(self, windows: Batch, y_idx: int, history: Tensor, loc: Tensor, scale: Tensor) -> None:
        """Standardise the target too, as the paper does."""
        if self.loss.is_distribution_output:  # only the library knows which parameters carry the level and scale
            mean, sd = (stat.unsqueeze(1) for stat in moments(history, dim=1))
            loc, scale = torch.where(mean.isnan(), loc, mean), sd.nan_to_num(0.0) + 0.01 * scale
        self.scale_target(windows, y_idx, loc, scale)
        target = windows["temporal"][:, :, y_idx]
        mask = windows["temporal"][:, :, windows["temporal_cols"].get_loc("available_mask")]
        level = ((history.nanmean(1) - loc[:, 0]) / scale[:, 0]).nan_to_num(0.0)
        target.copy_(torch.where(mask == 0, level, target))  # padding is not a price of zero

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = super().training_step(batch, batch_idx)
        side, self.side_loss = self.side_loss, None
        return loss if side is None else loss + side

    @property
    def brings_its_optimizer(self) -> bool:
        """Whether the user has chosen the optimizer or its schedule."""
        return bool(self.optimizer or self.lr_scheduler or self.num_lr_decays > 0)

    def configure_optimizers(self) -> Any:
        if self.brings_its_optimizer:
            return super().configure_optimizers()
        can_fuse = not self.trainer.gradient_clip_val  # Lightning cannot clip for a fused optimizer in mixed precision
        options = {"betas": (0.9, 0.98), "weight_decay": self.weight_decay, "fused": can_fuse, **self.optimizer_kwargs}
        optimizer = torch.optim.AdamW(self.parameters(), self.learning_rate, **options)
        steps = max(self.trainer.max_steps, 1)  # the Trainer does not follow later changes to `self.max_steps`

        def share_of_the_rate(step: int) -> float:
            rising = (step + 1) / (_WARM_UP * steps)
            falling = (1 - step / steps) / (1 - _WARM_UP)
            return min(1, rising, falling)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_the_rate)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class WithFallback(ExoModel):
    """A model that also has a forecast without its feeds."""

    feeds_closed = False

    @contextmanager
    def without_feeds(self) -> Iterator[None]:
        """Inside this block, `predict` and `cross_validation` give the model's own no-covariate forecast."""
        before, self.feeds_closed = self.feeds_closed, True
        try:
            yield
        finally:
            self.feeds_closed = before
