"""Chronos-2 with a memory, since one forecast can take seconds."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nf_exorobust import Chronos

CONTEXT = 2048


class CachedChronos(Chronos):
    """Keeps each window's forecast in `FOLDER`, under a hash of all that the model reads."""

    FOLDER = Path("exorobust-results/suite/chronos")
    DTYPE = "float32"

    def __init__(self, h: int, input_size: int, **settings: Any) -> None:
        super().__init__(h, input_size, **settings | {"dtype": self.DTYPE})

    def forward(self, windows_batch: dict[str, Any]) -> Tensor:
        streams = {name: values for name, values in windows_batch.items() if values is not None}
        windows = range(len(windows_batch["insample_y"]))
        return torch.cat([self._one({name: values[[at]] for name, values in streams.items()}) for at in windows])

    def _one(self, window: dict[str, Tensor]) -> Tensor:
        available = window["insample_mask"] > 0
        first = int(available.flatten().float().argmax())
        read = {**window, "insample_y": window["insample_y"].masked_fill(~available, 0)}
        digest = hashlib.sha256(repr((self.h, self.model_name, self.weights_dtype, self.loss.output_names)).encode())
        for name in sorted(read):
            digest.update(read[name][:, first:].float().cpu().numpy().tobytes())
        file = self.FOLDER / f"{digest.hexdigest()}.npy"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            np.save(file, super().forward(window).cpu().numpy())
        return torch.from_numpy(np.load(file)).to(window["insample_y"])
