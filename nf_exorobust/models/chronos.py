"""Chronos-2 (Ansari et al., 2025) as a neuralforecast model."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from neuralforecast.losses.pytorch import MQLoss
from torch import Tensor

from nf_exorobust._upstream import QUIET_TRAINER, BaseModel, Batch, register_model
from nf_exorobust.training.fitting import refuse_non_finite

DEFAULT_MODEL = "amazon/chronos-2"
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
SERIES_PER_PASS = 64  # targets and covariates together
_DEFAULTS = {
    "valid_loss": None,
    "learning_rate": 0.0,
    "max_steps": 1,
    "val_check_steps": 1,
    "batch_size": 32,
    "valid_batch_size": None,
    "windows_batch_size": 1,
    "inference_windows_batch_size": 256,
    **QUIET_TRAINER,
}


@lru_cache(maxsize=2)
def _pipeline(model_name: str, dtype: str, device: torch.device) -> Any:
    """The pretrained weights. They are kept here, and not in the model, so that copying or saving it is cheap."""
    try:
        from chronos import Chronos2Pipeline
    except ImportError as error:
        raise ImportError('Chronos needs an extra. In the clone, run pip install ".[chronos]".') from error
    with torch.inference_mode(False):
        pipeline = Chronos2Pipeline.from_pretrained(
            model_name, dtype=DTYPES[dtype], use_safetensors=True, trust_remote_code=False
        )
        pipeline.model.to(device).eval()
    return pipeline


class Chronos(BaseModel):
    """A pretrained model: `fit` trains nothing, and `save` keeps its name and not its weights.

    It is told which values are lost: padding, rows with `available_mask=0` and infinite covariates reach it as NaN.

    Args:
        h: Forecast horizon.
        input_size: Rows of history that a forecast reads. A shorter history is padded.
        model_name: A Chronos-2 model on the Hugging Face hub, or a folder that holds one.
        dtype: "float32", or "bfloat16", which is quicker on hardware that has it.
        loss: Only sets the outputs: the quantiles of an `MQLoss`, or the median for a point loss. By default the
            median with the 80% and 90% intervals.
        **kwargs: `futr_exog_list`, `hist_exog_list`, `alias` and other arguments of neuralforecast's models.
    """

    EXOGENOUS_FUTR = True
    EXOGENOUS_HIST = True
    EXOGENOUS_STAT = False
    LEARNS = False
    caller_checks_forecasts = False

    def __init__(
        self,
        h: int,
        input_size: int,
        model_name: str | Path = DEFAULT_MODEL,
        dtype: str = "float32",
        loss: Any = None,
        **kwargs: Any,
    ) -> None:
        loss = MQLoss(level=[80, 90]) if loss is None else loss
        if loss.is_distribution_output or hasattr(loss, "update_quantile"):
            raise ValueError(f"Chronos gives fixed quantiles, so loss must be MQLoss or a point loss, got {loss!r}.")
        if dtype not in DTYPES or kwargs.get("scaler_type", "identity") != "identity":
            raise ValueError(f"Chronos scales its own inputs, so takes no scaler_type, and dtype is in {list(DTYPES)}.")
        # A folder must still be found from another working directory.
        model_name = str(Path(model_name).resolve()) if Path(model_name).is_dir() else str(model_name)
        super().__init__(
            h=h, input_size=input_size, loss=loss, **{**_DEFAULTS, **kwargs, "start_padding_enabled": True}
        )
        self.model_name, self.weights_dtype = model_name, dtype

    def fit(self, dataset: Any, val_size: int = 0, test_size: int = 0, *args: Any, **kwargs: Any) -> Chronos:
        self.val_size, self.test_size = val_size, test_size  # `cross_validation` says here which rows to forecast
        return self

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return refuse_non_finite(self, super().predict(*args, **kwargs))

    def forward(self, windows_batch: Batch) -> Tensor:
        y = windows_batch["insample_y"][..., 0]
        available = windows_batch["insample_mask"][..., 0] > 0
        target = y.masked_fill(~available | y.isinf(), math.nan).float().cpu()
        has_begun = available.cumsum(1) > 0
        past, future = {}, {}
        for stream, names in (("hist_exog", self.hist_exog_list), ("futr_exog", self.futr_exog_list)):
            for channel, name in enumerate(names):
                feed = windows_batch[stream][..., channel].float()
                feed = feed.masked_fill(feed.isinf(), math.nan)
                past[name] = feed[:, : self.input_size].masked_fill(~has_begun, math.nan).cpu()
                if stream == "futr_exog":
                    future[name] = feed[:, self.input_size :].cpu()

        # Padding is left out, so that a short history costs little. A window keeps at least its last row.
        starts = (~has_begun).sum(1).clamp(max=self.input_size - 1).tolist()
        tasks = [
            {
                "target": target[window, start:],
                "past_covariates": {name: values[window, start:] for name, values in past.items()},
                "future_covariates": {name: values[window] for name, values in future.items()},
            }
            for window, start in enumerate(starts)
        ]
        pipeline = _pipeline(self.model_name, self.weights_dtype, y.device)
        quantiles, _ = pipeline.predict_quantiles(tasks, self.h, self._quantile_levels(), batch_size=SERIES_PER_PASS)
        return torch.cat(quantiles).to(y)  # [B, H, outputs]

    def _quantile_levels(self) -> list[float]:
        levels = self.loss.quantiles.tolist() if hasattr(self.loss, "quantiles") else [getattr(self.loss, "q", 0.5)]
        return [round(level, 6) for level in levels]


register_model(Chronos.__name__, Chronos)
