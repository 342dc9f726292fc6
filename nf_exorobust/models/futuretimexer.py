"""TimeXer (Wang et al., 2024) on the library's layers, reading covariates over the horizon too."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from nf_exorobust._upstream import AttentionLayer, FullAttention, timexer
from nf_exorobust.models.base import ExoModel
from nf_exorobust.models.layers import instance_norm, pad_to_patches, restore


class FutureTimeXer(ExoModel):
    """Patches of the target, and a global token that attends to one token per covariate.

    Args:
        h: Forecast horizon.
        input_size: Rows of history that a forecast reads.
        hidden_size: Width of the tokens.
        linear_hidden_size: Width of the feed-forward layers.
        encoder_layers: Depth of the encoder.
        n_heads: Attention heads.
        patch_len: Rows in a patch. The oldest patch is padded, so every row of history lies in one.
        dropout: Ordinary dropout.
        **kwargs: See `ExoModel`.
    """

    DEFAULTS = {"exo_dropout": 0.0, "windows_batch_size": 32, "max_steps": 2000, "val_check_steps": 500}

    def __init__(
        self,
        h: int,
        input_size: int,
        hidden_size: int = 256,
        linear_hidden_size: int = 512,
        encoder_layers: int = 1,
        n_heads: int = 8,
        patch_len: int = 24,
        dropout: float = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(h=h, input_size=input_size, **kwargs)
        if not self.feeds:
            raise ValueError("FutureTimeXer needs at least one covariate. Set futr_exog_list or hist_exog_list.")

        def attention() -> nn.Module:
            return AttentionLayer(FullAttention(False, attention_dropout=dropout), hidden_size, n_heads)

        self.patch_len, self.drop = patch_len, nn.Dropout(dropout)
        self.embed_target = timexer.EnEmbedding(1, hidden_size, patch_len, dropout)
        self.embed_futr = nn.Linear(self.input_size + h, hidden_size) if self.futr_exog_size else None
        self.embed_hist = nn.Linear(self.input_size, hidden_size) if self.hist_exog_size else None
        layers = [
            timexer.EncoderLayer(attention(), attention(), hidden_size, linear_hidden_size, dropout, "gelu")
            for _ in range(encoder_layers)
        ]
        self.encoder = timexer.Encoder(layers, nn.LayerNorm(hidden_size))
        tokens = math.ceil(self.input_size / patch_len) + 1
        self.head = timexer.FlattenHead(1, tokens * hidden_size, h * self.n_outputs, dropout)

    def forecast(self, y: Tensor, futr: Tensor, hist: Tensor, static: Tensor) -> Tensor:
        y, mean, sd = instance_norm(y)
        tokens, _ = self.embed_target(pad_to_patches(y, self.patch_len, front=True)[:, None])
        streams = ((self.embed_futr, futr), (self.embed_hist, hist))
        feeds = torch.cat([embed(instance_norm(x)[0]) for embed, x in streams if embed is not None], 1)
        return restore(self.head(self.encoder(tokens, self.drop(feeds))), mean, sd, self.h)
