"""BoundEx: PatchTST with gated FiLM modulation by the covariates (paper sections 3.1 to 3.4, appendix A)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nf_exorobust._upstream import patchtst
from nf_exorobust.models.base import WithFallback
from nf_exorobust.models.layers import Patches, instance_norm, mlp, restore


class Explanation(NamedTuple):
    """One batch of BoundEx's forecasts, taken apart. Forecasts and `bound` are in the units of the input."""

    forecast: Tensor  # [B, H, outputs]
    gate_closed: Tensor  # [B, H, outputs]
    gates: Tensor  # [B, K], in the order of `BoundEx.gate_names`
    bound: Tensor  # [B], Proposition 1's limit on the L2 distance between the two forecasts


class BoundEx(WithFallback):
    """The paper's bounded model. It trains with `exo_dropout=0.3` unless told otherwise.

    Args:
        h: Forecast horizon.
        input_size: Rows of history that a forecast reads.
        hidden_size: Width of the backbone and of the modulation.
        linear_hidden_size: Width of the backbone's feed-forward layers.
        encoder_layers: Depth of the backbone.
        n_heads: Attention heads.
        patch_len: Rows in a patch.
        stride: Rows between patches.
        dropout: Ordinary dropout in the backbone.
        temperature: The gate's tau.
        fallback: False removes the residual, so the modulated state replaces the backbone's (section 4.4).
        gate_penalty: Weight of the mean gate in the loss (section 3.4).
        film_bound: If set to a, gamma = 1 + a tanh(.) and beta = a tanh(.) (appendix A).
        **kwargs: See `ExoModel`.
    """

    DEFAULTS = {"max_steps": 2000, "learning_rate": 2e-3, "val_check_steps": 500}

    def __init__(
        self,
        h: int,
        input_size: int,
        hidden_size: int = 64,
        linear_hidden_size: int = 128,
        encoder_layers: int = 1,
        n_heads: int = 4,
        patch_len: int = 24,
        stride: int = 24,
        dropout: float = 0.0,
        temperature: float = 1.0,
        fallback: bool = True,
        gate_penalty: float = 0.0,
        film_bound: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(h=h, input_size=input_size, **kwargs)
        if not temperature > 0 or not gate_penalty >= 0 or not (film_bound is None or film_bound > 0):
            raise ValueError(
                "temperature and film_bound must be positive and gate_penalty 0 or more, "
                f"got {temperature}, {film_bound} and {gate_penalty}."
            )
        self.temperature, self.fallback = temperature, fallback
        self.gate_penalty, self.film_bound = gate_penalty, film_bound
        self.gate_names = [*self.futr_exog_list, *self.hist_exog_list]

        self.patches = Patches(self.input_size, patch_len, stride)
        self.backbone = patchtst.TSTiEncoder(
            1,
            self.patches.count,
            self.patches.length,
            n_layers=encoder_layers,
            hidden_size=hidden_size,
            n_heads=n_heads,
            linear_hidden_size=linear_hidden_size,
            dropout=dropout,
        )
        self.head = nn.Linear(self.patches.count * hidden_size, h * self.n_outputs)
        self.embed_futr = nn.Linear(self.input_size + h, hidden_size)
        self.embed_hist = nn.Linear(self.input_size, hidden_size)
        self.gamma, self.beta = (mlp(hidden_size, hidden_size, hidden_size) for _ in range(2))
        self.gate = mlp(hidden_size, max(hidden_size // 2, 1), 1)
        for network in (self.gamma, self.beta):  # near zero, so that the modulation starts near the identity
            weight, bias = network[-1].parameters()
            nn.init.normal_(weight, std=1e-3)
            nn.init.zeros_(bias)

    def states(self, y: Tensor, futr: Tensor, hist: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The backbone's state and the modulated one, [B, patches * width], and the gates [B, K]."""
        endog = self.backbone(self.patches(y).mT[:, None])[:, 0].mT  # [B, patches, width]
        summary = torch.cat([self.embed_futr(futr), self.embed_hist(hist)], 1)  # 3.2: [B, K, width]
        gates = torch.sigmoid(self.gate(summary) / self.temperature)  # 3.3: [B, K, 1]
        gamma, beta = self.gamma(summary), self.beta(summary)
        if self.film_bound is not None:
            gamma, beta = self.film_bound * gamma.tanh(), self.film_bound * beta.tanh()
        weights = gates / (gates.sum(1, keepdim=True) + 1e-8)
        gamma = 1 + (weights * gamma).sum(1, keepdim=True)
        beta = (weights * beta).sum(1, keepdim=True)
        return endog.flatten(1), (gamma * endog + beta).flatten(1), gates[..., 0]

    def _opening(self, gates: Tensor) -> Tensor:  # [B, 1]: the mean gate, or 1 without the fallback
        mean = gates.sum(1, keepdim=True) / max(gates.shape[1], 1)
        return mean if self.fallback else torch.ones_like(mean)

    def forecast(self, y: Tensor, futr: Tensor, hist: Tensor, static: Tensor) -> Tensor:
        y, mean, sd = instance_norm(y)
        endog, modulated, gates = self.states(y, futr, hist)
        if self.training and self.gate_penalty and self.gate_names:
            self.side_loss = self.gate_penalty * gates.mean()
        state = endog if self.feeds_closed else endog + self._opening(gates) * (modulated - endog)
        return restore(self.head(state), mean, sd, self.h)

    def explain_gates(self, windows_batch: dict[str, Any]) -> Explanation:
        """The gates, the gate-closed forecast and Proposition 1's bound for a batch that `forward` takes."""
        y, futr, hist, _ = self.unpack(windows_batch)
        y, mean, sd = instance_norm(y)
        endog, modulated, gates = self.states(y, futr, hist)
        shift = self._opening(gates) * (modulated - endog)
        forecast, closed = (restore(self.head(state), mean, sd, self.h) for state in (endog + shift, endog))
        return Explanation(forecast, closed, gates, sd[:, 0] * self.head_norm * shift.norm(dim=1))

    @property
    def head_norm(self) -> float:
        """The spectral norm of the head, which is its Lipschitz constant."""
        return float(torch.linalg.matrix_norm(self.head.weight.detach(), ord=2))
