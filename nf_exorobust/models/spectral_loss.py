"""A loss that also weighs the error's spectrum."""

import torch
from neuralforecast import register_loss
from neuralforecast.losses.pytorch import MAE
from torch import Tensor


class SpectralMAE(MAE):
    """MAE, plus the mean size of the error's Fourier coefficients (after FreDF, Wang et al., 2025).

    The second term treats an error that runs through the whole horizon as one error, not as many.
    """

    def __call__(
        self, y: Tensor, y_hat: Tensor, mask: Tensor | None = None, y_insample: Tensor | None = None
    ) -> Tensor:
        weights = torch.ones_like(y) if mask is None else mask
        if self.horizon_weight is not None:
            weights = weights * self.horizon_weight.to(y)[:, None]
        errors = torch.where(weights > 0, (y - y_hat) * weights, 0.0)
        spectrum = torch.fft.rfft(errors.float(), dim=1, norm="ortho").abs()
        return super().__call__(y, y_hat, mask) + spectrum.mean() / weights.mean().clamp(min=1e-12)


register_loss(SpectralMAE)
