"""DAG (Qiu et al., arXiv 2509.14933): a temporal and a channel branch, each guided by a teacher's attention."""

from typing import Any

import torch
from neuralforecast.losses.pytorch import MSE
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust._upstream import PositionalEmbedding
from nf_exorobust.models.base import ExoModel
from nf_exorobust.models.layers import Patches, instance_norm, mlp, restore
from nf_exorobust.training.scaled_feeds import SCALED_LIMIT

_FEW_TOKENS = 4  # up to here, broadcasting is faster than a batch of tiny matrix products


class _Summary(nn.Module):
    """[B, C, T] -> [B, outputs]: mix the channels, then two dense layers."""

    def __init__(self, channels: int, steps: int, outputs: int) -> None:
        super().__init__()
        self.mix, self.dense = nn.Linear(channels, 1), mlp(steps, 2 * steps, outputs, nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        return self.dense(self.mix(x.mT)[..., 0])


class _Layer(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key, self.value = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.out, self.feed_forward = nn.Linear(width, width), mlp(width, hidden, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def attention(self, x: Tensor) -> Tensor:
        """[B, n, width] -> [B, queries, keys, heads] for few tokens, and [B, heads, keys, queries] for more."""
        query, key = self.query_key(x).unflatten(2, (2, self.heads, -1)).unbind(2)
        if x.shape[1] <= _FEW_TOKENS:
            scores = (query[:, :, None] * key[:, None]).sum(-1)
        else:
            scores = key.transpose(1, 2) @ query.permute(0, 2, 3, 1)
        return (scores / query.shape[-1] ** 0.5).softmax(2)

    def forward(self, x: Tensor, attention: Tensor) -> Tensor:
        value = self.value(x).unflatten(2, (self.heads, -1))
        if x.shape[1] <= _FEW_TOKENS:
            mixed = (attention[..., None] * value[:, None]).sum(2)
        else:
            mixed = (attention.mT @ value.transpose(1, 2)).transpose(1, 2)
        x = self.norm1(x + self.out(mixed.flatten(2)))
        return self.norm2(x + self.feed_forward(x))


class _Encoder(nn.Module):
    """Post-norm Transformer layers that can lend their attention maps, or borrow another encoder's."""

    def __init__(self, width: int, hidden: int, heads: int, layers: int) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(_Layer(width, hidden, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def maps(self, x: Tensor) -> list[Tensor]:
        maps = [self.layers[0].attention(x)]
        for layer, following in zip(self.layers[:-1], self.layers[1:], strict=True):
            x = layer(x, maps[-1])
            maps.append(following.attention(x))
        return maps

    def forward(self, x: Tensor, teacher: _Encoder | None = None, gate: Tensor | None = None) -> Tensor:
        lent = teacher.maps(x) if teacher else []
        for i, layer in enumerate(self.layers):
            attention = layer.attention(x)
            if gate is not None:  # a second softmax, on probabilities, as in the authors' model
                attention = (attention + gate[:, None, None, None] * lent[i]).softmax(2)
            x = layer(x, attention)
        return self.norm(x)


class _FeedTokens(nn.Module):
    """[B, K, T] -> [B, K, width]: each feed's series, joined with a summary of them all."""

    def __init__(self, feeds: int, steps: int, width: int) -> None:
        super().__init__()
        self.context, self.series = _Summary(feeds, steps, width // 4), nn.Linear(steps, width)
        self.join = nn.Linear(width + width // 4, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.series(x), self.context(x)[:, None].expand(-1, x.shape[1], -1)], -1))


class _ReadOut(nn.Module):
    """[B, K, width] -> [B, outputs]."""

    def __init__(self, feeds: int, width: int, outputs: int) -> None:
        super().__init__()
        self.mix, self.dense = nn.Linear(feeds, 1), nn.Linear(width, outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.dense(self.mix(tokens.mT)[..., 0])


class DAG(ExoModel):
    """The paper's strongest model. It needs at least one future covariate, and takes no other kind.

    Args:
        h: Forecast horizon.
        input_size: Rows of history that a forecast reads.
        hidden_size: Width of the tokens.
        linear_hidden_size: Width of the feed-forward layers.
        encoder_layers: Depth of each of the four encoders.
        n_heads: Attention heads.
        patch_len: Rows in a patch, and between patches.
        alpha: Weight of the temporal branch in the forecast.
        beta: Weight of the two side tasks in the loss.
        **kwargs: See `ExoModel`.
    """

    EXOGENOUS_HIST = False
    DEFAULTS = {"exo_dropout": 0.0, "windows_batch_size": 64, "max_steps": 2000, "val_check_steps": 500}

    def __init__(
        self,
        h: int,
        input_size: int,
        hidden_size: int = 64,
        linear_hidden_size: int = 256,
        encoder_layers: int = 1,
        n_heads: int = 4,
        patch_len: int = 48,
        alpha: float = 0.7,
        beta: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(h=h, input_size=input_size, **kwargs)
        feeds, steps, width, outputs = self.futr_exog_size, self.input_size, hidden_size, h * self.n_outputs
        if not feeds:
            raise ValueError("DAG needs at least one future covariate. Set futr_exog_list.")
        if width % n_heads or width % 4 or not 0 <= alpha <= 1:
            raise ValueError(
                f"hidden_size must divide by 4 and by n_heads, and alpha lie in [0, 1]; got {width}, {alpha}."
            )
        self.alpha, self.beta = alpha, beta
        self.time_teacher, self.time_student, self.feed_teacher, self.feed_student = (
            _Encoder(width, linear_hidden_size, n_heads, encoder_layers) for _ in range(4)
        )
        self.patches = Patches(steps, patch_len, patch_len)
        self.position = PositionalEmbedding(width, self.patches.count)
        self.embed_y, self.embed_x = (nn.Linear(self.patches.length, width, bias=False) for _ in range(2))
        self.head_y, self.head_x = (nn.Linear(self.patches.count * width, size) for size in (outputs, h))
        self.summary_y, self.summary_x = _Summary(1, steps, width), _Summary(feeds, steps, width)
        self.tokens_past, self.tokens_futr = _FeedTokens(feeds, steps, width), _FeedTokens(feeds, h, width)
        self.summary_past, self.summary_futr = _Summary(feeds, steps, width), _Summary(feeds, h, width)
        self.read_past, self.read_futr = _ReadOut(feeds, width, steps), _ReadOut(feeds, width, outputs)

    def _embed(self, x: Tensor, embedding: nn.Module) -> Tensor:  # [B, L] -> [B, patches, width]
        tokens = embedding(self.patches(x))
        return tokens + self.position(tokens)

    def forecast(self, y: Tensor, futr: Tensor, hist: Tensor, static: Tensor) -> Tensor:
        y_norm, y_mean, y_sd = instance_norm(y)
        past, ahead = futr.split([self.input_size, self.h], -1)
        x_norm, x_mean, x_sd = instance_norm(past)

        gate = (self.summary_y(y_norm[:, None]) * self.summary_x(x_norm)).sum(1).sigmoid()
        tokens = self.time_student(self._embed(y_norm, self.embed_y), self.time_teacher, gate)
        by_time = restore(self.head_y(tokens.flatten(1)), y_mean, y_sd, self.h)

        # The feeds move to the target's level and scale. A flat lookback would magnify the horizon 316 times.
        ahead_norm = ((ahead - x_mean) / x_sd).clamp(-SCALED_LIMIT, SCALED_LIMIT)
        moved_past, moved_ahead = (x * y_sd[..., None] + y_mean[..., None] for x in (x_norm, ahead_norm))
        gate = (self.summary_past(moved_past) * self.summary_futr(moved_ahead)).sum(1).sigmoid()
        by_feed = self.read_futr(self.feed_student(self.tokens_futr(moved_ahead), self.feed_teacher, gate))

        if self.training and self.beta:  # each feed's future from its past, and the target's past from the feeds'
            tokens = self.time_teacher(self._embed(x_norm.flatten(0, 1), self.embed_x))
            guessed_ahead = self.head_x(tokens.flatten(1)).view_as(ahead) * x_sd + x_mean
            guessed_y = self.read_past(self.feed_teacher(self.tokens_past(moved_past)))
            error = F.mse_loss if isinstance(self.loss, MSE) else F.l1_loss
            self.side_loss = self.beta * (error(guessed_ahead, ahead) + error(guessed_y, y))
        return self.alpha * by_time + (1 - self.alpha) * by_feed.view_as(by_time)
