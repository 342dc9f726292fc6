"""A fit that copies only the windows it samples, and ends on its best weights."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nf_exorobust._upstream import Batch, inv_std_scaler
from nf_exorobust._upstream.registry import ORIGIN, check_origin
from nf_exorobust._upstream.seams import Seams, detach_leftovers, speed_up_scaler
from nf_exorobust.training.windows import LazyRows, earlier_rows, gather_windows, usable_windows


def refuse_non_finite(model: Any, forecasts: np.ndarray) -> np.ndarray:
    """`forecasts`, if they are finite or the caller reports those that are not."""
    if not model.caller_checks_forecasts and not np.isfinite(forecasts).all():
        raise ValueError(
            f"{model!r} gave forecasts that are not finite. Look for infinite or huge values in the target, "
            "and repair them with fill_holes(df), or serve through FeedGuard."
        )
    return forecasts


class LeanFit(Seams):
    """Lazy windows and best-weights restore for any `BaseModel`. It leaves every training loss as it was.

    Args:
        full_passes: Visit every training window once before any comes again, as the paper's epochs do. The
            default is the library's fresh draw at every step.
        trained_rows: The rows of earlier fits. A saved model brings them back through this argument.
        defined_in: The module of the class that saved the model. It comes back in the same way.
    """

    caller_checks_forecasts = False  # audits and guards report non-finite forecasts themselves

    def __init__(
        self: Any,
        *args: Any,
        full_passes: bool = False,
        trained_rows: dict[str, list[int]] | None = None,
        defined_in: str | None = None,
        **kwargs: Any,
    ) -> None:
        check_origin(type(self), defined_in)
        super().__init__(*args, **kwargs)
        if not type(self).__module__.startswith("nf_exorobust."):  # ours may move between releases
            self.hparams[ORIGIN] = type(self).__module__
        self.full_passes, self.trained_rows = full_passes, trained_rows
        speed_up_scaler(self)
        if self.RECURRENT:  # the library adds 1 before it records this, so a loaded DeepAR would read one more row
            self.hparams["inference_input_size"] = self.inference_input_size - 1
        self.register_buffer("held_out", torch.zeros(2, dtype=torch.long))  # val_size, test_size; `load` forgets them
        self._best: tuple[float, dict[str, Tensor]] | None = None
        self._unvisited = torch.empty(0, dtype=torch.long)

    def training_windows(self: Any, batch: Batch) -> tuple[Any, ...]:
        """The library's training windows, in its order, without building them."""
        temporal, columns = batch["temporal"], batch["temporal_cols"]  # [N, C, T]
        temporal = self.padder_train(temporal[:, :, : max(temporal.shape[2] - self.val_size - self.test_size, 0)])
        size, step, joint = self.input_size + self.h, self.step_size, self.MULTIVARIATE
        if temporal.shape[2] < size:
            raise ValueError(
                f"The series have fewer training rows than input_size={self.input_size}. "
                "Lower input_size or val_size, or set start_padding_enabled=True."
            )
        weights = None
        if "sample_weight" in columns:
            at = columns.get_loc("sample_weight")
            horizons = temporal[:, at : at + 1].unfold(2, size, step).permute(2, 3, 1, 0)[:, self.input_size :]
            weights = LazyRows(lambda index: gather_windows(horizons, index, joint).mean(1), temporal.device)
            temporal, columns = torch.cat([temporal[:, :at], temporal[:, at + 1 :]], 1), columns.delete(at)
        view = temporal.unfold(2, size, step).permute(2, 3, 1, 0)  # [W, L + H, C, N]

        mask = temporal[:, columns.get_loc("available_mask")]
        minimum = (
            max(1, int(self.input_size * self.min_insample_fraction * self.n_series)),
            max(1, int(self.h * self.min_outsample_fraction * self.n_series)),
        )
        usable = usable_windows(mask.sum(0, keepdim=True) if joint else mask, self.input_size, self.h, step, minimum)
        if not len(usable):
            raise ValueError("No window has enough available rows. Lower training_data_availability_threshold.")

        def gather(index: Tensor, before: int = 0) -> Tensor:
            if before:
                return earlier_rows(temporal, index, len(view), step, before, joint)
            return gather_windows(view, index, joint)

        static, static_cols = self._static(batch, len(view))
        usable = self._next_of_pass(usable, len(temporal)) if self.full_passes else usable
        return LazyRows(gather, temporal.device), static, static_cols, usable, weights, columns

    def inference_windows(self, batch: Batch, view: Tensor) -> tuple[Any, ...]:
        """The library's univariate validation or prediction windows, from their view [W, L + H, C, N]."""
        windows = LazyRows(lambda index: gather_windows(view, index, multivariate=False), view.device)
        every = torch.arange(len(view) * view.shape[3], device=view.device)
        return windows, *self._static(batch, len(view)), every, None, batch["temporal_cols"]

    def _static(self: Any, batch: Batch, per_series: int) -> tuple[Any, Any]:
        static = batch.get("static")
        if static is None or self.MULTIVARIATE:
            return static, batch.get("static_cols")
        return LazyRows(lambda index: static[index // per_series], static.device), batch["static_cols"]

    def _next_of_pass(self: Any, usable: Tensor, n_series: int) -> Tensor:
        if n_series > 1 and not self.MULTIVARIATE:  # the library reshuffles the series at every step
            raise ValueError("full_passes=True needs a single series. Leave it off for a panel.")
        if len(self._unvisited) < self.windows_batch_size:
            self._unvisited = usable[torch.randperm(len(usable))]
        chosen, self._unvisited = self._unvisited[: self.windows_batch_size], self._unvisited[self.windows_batch_size :]
        return chosen

    def scale_windows(self, windows: Batch, y_idx: int) -> Batch:
        """Hook: scale a batch of raw windows."""
        return self.stock_scaling(windows, y_idx)

    def mask_feeds(self, hist: Tensor | None, futr: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        """Hook: change the scaled, embedded covariates."""
        return hist, futr

    def unknown_is_dropped(self, embedding: torch.nn.Embedding) -> bool:
        """Hook: whether an unknown category embeds as zero, in place of the library's mean embedding."""
        return False

    def scale_target(self: Any, windows: Batch, y_idx: int, loc: Tensor, scale: Tensor) -> None:
        """Scale the target by `loc` and `scale` [W, 1, 1, N], and have the library undo that on the way out."""
        target = windows["temporal"][:, :, y_idx : y_idx + 1]
        target.copy_((target - loc) / scale)
        self.scaler.inverse_scaler = inv_std_scaler
        self.scaler.x_shift, self.scaler.x_scale = loc, scale

    def log(self: Any, name: str, value: Any, **options: Any) -> None:
        # On one series every step is an epoch, and rebuilding an epoch's metric costs a millisecond.
        has_readers = self.loggers or self.trainer_kwargs.get("callbacks") or self.val_monitor == "train_loss"
        if name == "train_loss" and not has_readers:
            options["on_epoch"] = False
        super().log(name, value, **options)  # type: ignore[misc]

    def predict(self: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        return refuse_non_finite(self, super().predict(*args, **kwargs))  # type: ignore[misc]

    def on_fit_start(self: Any) -> None:
        super().on_fit_start()  # type: ignore[misc]
        self.train()  # the library does not switch back after `eval()`
        self.held_out.copy_(torch.tensor([self.val_size, self.test_size]))
        self._best, self._unvisited = None, self._unvisited[:0]

    def on_validation_epoch_end(self: Any) -> None:
        super().on_validation_epoch_end()  # type: ignore[misc]
        if self.early_stop_patience_steps > 0 and self.val_size and not self.trainer.sanity_checking:
            loss = self.valid_trajectories[-1][1]
            if loss < (self._best[0] if self._best else math.inf):
                self._best = loss, {name: value.clone() for name, value in self.state_dict().items()}

    def on_fit_end(self: Any) -> None:
        super().on_fit_end()  # type: ignore[misc]
        if self._best:
            self.load_state_dict(self._best[1])
        detach_leftovers(self)
        self._best = None
