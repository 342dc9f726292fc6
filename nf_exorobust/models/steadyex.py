"""SteadyEx: accurate on clean feeds, and no worse than having none when they break."""

import math
from typing import Any

import torch
from neuralforecast.losses.pytorch import MAE, MQLoss, QuantileLoss
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust._upstream import Batch
from nf_exorobust.faults.detect import Habits, find_absurd, find_jumps, find_stuck, learn_habits
from nf_exorobust.models import steady_features as features
from nf_exorobust.models.base import WithFallback
from nf_exorobust.models.layers import asinh
from nf_exorobust.models.seasonal import find_season, seasonal_filters
from nf_exorobust.models.spectral_loss import SpectralMAE
from nf_exorobust.models.steady_network import Inputs, Network, Reader
from nf_exorobust.training.augment import MENU
from nf_exorobust.training.statistics import moments

_SCALE_FLOOR = 0.2  # training standard deviations added to a window's scale
_MIXED_FEEDS = 3
_MEDIAN_ROWS = 24


class SteadyEx(WithFallback):
    """The model to pick by default. It takes raw units, trains on faults, and masks dead or absurd values.

    Whatever the feeds hold, each forecast lies within `max_shift * max(s, sd)` of the one that `without_feeds`
    gives, where sd is the target's training standard deviation and s the window's scale (docs/models.md).

    Args:
        h: Forecast horizon.
        input_size: Rows of history that a forecast reads.
        hidden_size: Width of the trunk.
        head_size: Width of the head that the horizon steps share.
        season_length: Rows in the main season. By default it is found in the training rows.
        max_shift: How far the feeds may move a forecast.
        weight_decay: AdamW's decay. By default it is stronger the fewer the training rows.
        **kwargs: See `ExoModel`.
    """

    EXOGENOUS_STAT = True
    EXOGENOUS_CAT = True
    MAX_DELAY = 24  # rows by which a late feed can be moved back
    DEFAULT_LOSS = SpectralMAE
    DEFAULTS = {
        "exo_faults": 0.6,
        "learning_rate": 4e-3,
        "max_steps": 800,
        "val_check_steps": 800,
        "windows_batch_size": 256,
    }
    # Stale and frozen stretches are masked before the network sees them, so it only has to know outages.
    FAULT_MENU = tuple((fault, weight) for fault, weight in MENU if fault.kind not in ("stale", "frozen"))

    season: Tensor
    seasonal: Tensor
    filters: Tensor
    habits: Tensor
    static_moments: Tensor

    def __init__(
        self,
        h: int,
        input_size: int,
        hidden_size: int = 128,
        head_size: int = 48,
        season_length: int | None = None,
        max_shift: float = 8.0,
        weight_decay: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(h=h, input_size=input_size, weight_decay=weight_decay or 0.0, **kwargs)
        steps = self.input_size
        if steps < 2 or not max_shift > 0 or not (season_length is None or 1 <= season_length <= steps):
            raise ValueError(
                "input_size must be 2 or more, max_shift positive and season_length between 1 and input_size; "
                f"got {steps}, {max_shift} and {season_length}."
            )
        self.season_length, self.max_shift, self.fixed_decay = season_length, max_shift, weight_decay
        self.recent, self.recent_feeds = min(steps, max(7 * h, 168)), min(steps, max(2 * h, 48))
        self.hist_only = [i for i, name in enumerate(self.numeric_feeds) if name not in self.futr_exog_list]
        self.n_futr = len(self.futr_exog_list) - len(self.futr_cat_exog_list)
        self.n_hist = len(self.hist_exog_list) - len(self.hist_cat_exog_list)
        self.n_static = len(self.stat_exog_list) - len(self.stat_cat_exog_list)
        numeric = self.n_futr + self.n_hist
        embedded = self.futr_exog_size + self.hist_exog_size - numeric

        self.register_buffer("season", torch.tensor(1))
        self.register_buffer("seasonal", seasonal_filters(steps, h, 1))
        self.register_buffer("filters", features.feed_filters(self.seasonal))
        self.register_buffer("habits", torch.zeros(len(Habits._fields), 1, len(self.numeric_feeds)))
        self.register_buffer("static_moments", torch.tensor([[0.0], [1.0]]).repeat(1, self.n_static))

        size = {"width": hidden_size, "head_width": head_size}
        self.read_target = Reader(self.recent + 2 * h + 2 + self.stat_exog_size, 5, **size, bias=True)
        if self.feeds:
            channels = numeric + embedded
            self.mix = nn.Conv1d(channels, _MIXED_FEEDS, 1, bias=False) if channels > _MIXED_FEEDS else nn.Identity()
            whole = min(channels, _MIXED_FEEDS) * (self.recent_feeds + h) + features.SUMMARY_FEATURES * numeric
            whole += features.FIT_FEATURES * h + features.FIT_SUMMARY
            per_step = features.STEP_FEATURES * numeric + features.FIT_FEATURES + embedded
            self.read_feeds = Reader(whole, per_step, **size, bias=False)
        self.network = Network(h, **size, outputs=self.n_outputs)
        self.skip = nn.Linear(self.recent, h)
        nn.init.zeros_(self.skip.weight)
        # Quantiles survive a monotone transform, so these losses can be taken on the compressed target.
        self.compressed_loss = type(self.loss) in (MAE, SpectralMAE, QuantileLoss, MQLoss)

    @property
    def lags(self) -> list[int]:
        """Distances at which a stale feed would copy itself."""
        return sorted({self.h, int(self.season)})

    def learn_statistics(self, series: list[Tensor]) -> None:
        super().learn_statistics(series)
        season = self.season_length or find_season([rows[:, 0] for rows in series], self.input_size)
        self.season.fill_(season or min(self.h, self.input_size))
        self.seasonal.copy_(seasonal_filters(self.input_size, self.h, int(self.season)))
        self.filters.copy_(features.feed_filters(self.seasonal.cpu()))
        if self.numeric_feeds:  # the model cannot tell series apart, so it keeps the most lenient habits
            each = torch.stack(learn_habits([rows[:, 1:] for rows in series], self.lags, self.h))  # [field, N, K]
            runs = each[:3].quantile(0.9, 1, interpolation="higher")
            self.habits[:, 0] = torch.cat([runs, each[3:5].amin(1), each[5:].amax(1)])
        if self.n_static:
            data = self.trainer.datamodule.dataset
            names = [name for name in self.stat_exog_list if name not in self.cat_exog_list]
            mean, sd = moments(data.static[:, data.static_cols.get_indexer(names)].double())
            self.static_moments.copy_(torch.stack([mean, torch.where(sd > 0, sd, math.inf)]))
        if self.fixed_decay is None and not (self.optimizer or "weight_decay" in self.optimizer_kwargs):
            decay = min(max(10_000 / sum(map(len, series)), 0.05), 5.0)
            for group in self.trainer.optimizers[0].param_groups:
                group["weight_decay"] = decay if isinstance(self.trainer.optimizers[0], torch.optim.AdamW) else 0.0

    def suspect(self, feeds: Tensor) -> Tensor:
        """Which values of the raw feeds [B, K, L + H] are dead or absurd, judged against each window's own level."""
        habits = Habits(*self.habits)
        stuck = find_stuck(feeds, habits, self.lags) > 0
        feeds = feeds.masked_fill(stuck, math.nan)
        sample = feeds[..., : self.input_size : max(1, self.input_size // _MEDIAN_ROWS) | 1]
        level = sample.nanmedian(-1).values
        mean, *_, widest, _ = self.statistics.table[:, 1:]
        level = torch.where(level.isnan(), mean if self.statistics.uniform else feeds.nanmedian(-1).values, level)
        spread = widest
        if not self.statistics.uniform:
            spread = self.statistics(F.pad(level, (1, 0))[:, None, :, None])[1][:, 0, 1:, 0]
            own = 1.5 * (sample - level[..., None]).abs().nanmedian(-1).values.nan_to_num(0.0)
            spread = torch.where(level == 0, widest, torch.maximum(spread, own))
        reach = 2 * habits.span.clamp(min=4) * spread
        absurd = find_absurd(feeds, habits, level.abs(), level - reach, level + reach, self.h) > 0
        return stuck | absurd | (find_jumps(feeds.masked_fill(absurd, math.nan), habits, spread, self.h) > 0)

    def scale_values(self, windows: Batch, at: list[int], values: Tensor, masked: Tensor, padded: Tensor) -> None:
        steps = self.input_size
        feeds = values[:, :, 1:]
        feeds[:, steps:, self.hist_only] = math.nan
        if self.numeric_feeds and not self.training:
            feeds.masked_fill_(self.suspect(feeds[..., 0].mT.contiguous()).mT[..., None], math.nan)
        history = values[:, :steps].masked_fill(masked[:, :steps], math.nan)
        if not self.statistics.uniform:  # with no history, only the horizon tells which series' scale this is
            ahead = F.pad(feeds[:, steps:].nanmean(1, keepdim=True), (0, 0, 1, 0), value=math.nan)
            history = torch.where(history.isnan().all(1, keepdim=True), ahead, history)
        loc, sd = self.statistics(history)
        windows["temporal"][:, :, at[1:]] = ((feeds - loc[:, :, 1:]) / sd[:, :, 1:]).clamp(-1e4, 1e4)

        y, loc, sd = history[:, -self.recent :, :1], loc[:, :, :1], sd[:, :, :1]
        centre = y.nanmedian(1, keepdim=True).values
        centre = torch.where(centre.isnan(), loc, centre)
        scale = (y - centre).abs().nanmean(1, keepdim=True).nan_to_num(0.0) + _SCALE_FLOOR * sd
        self.scale_target(windows, at[0], centre, scale)
        target = windows["temporal"][:, :, at[0]]
        target.masked_fill_(masked[:, :, 0], 0.0).masked_fill_(target.isinf(), math.nan)
        if self.training and self.compressed_loss:
            target[:, steps:] = asinh(target[:, steps:])
        self.regime = torch.cat([((centre - loc) / sd).asinh(), (scale / sd).log()], 1).flatten(1)

    def drop_numeric(self, x: Tensor, factor: Tensor) -> Tensor:
        return x.masked_fill(factor == 0, math.nan)  # the network is told that a feed is gone, so nothing is rescaled

    def local_fits(self, x: Tensor, valid: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        """Each window's own regression of the target on the feeds."""
        return features.local_fits(x, valid, y, self.seasonal, int(self.season), self.MAX_DELAY)

    def _read_feeds(self, y: Tensor, futr: Tensor, hist: Tensor) -> Inputs:
        steps = self.input_size
        numeric = torch.cat([futr[:, : self.n_futr], F.pad(hist[:, : self.n_hist], (0, self.h), value=math.nan)], 1)
        embedded = torch.cat([futr[:, self.n_futr :], F.pad(hist[:, self.n_hist :], (0, self.h))], 1)
        x, valid, summary = features.normalise(numeric.detach(), slice(steps - self.recent, steps))
        fits, realigned, explained = self.local_fits(x, valid, y)
        per_step = F.linear(x, self.filters).view(*x.shape[:2], 6, self.h)
        per_step[:, : self.n_futr] *= valid[:, : self.n_futr, None, steps:]  # a lost value is no change from last week
        recent = self.mix(torch.cat([stream[..., steps - self.recent_feeds :] for stream in (x, embedded)], 1))
        return self.read_feeds(
            [recent, summary, fits, explained],
            [per_step.flatten(1, 2), valid[..., steps:], realigned, fits, embedded[..., steps:]],
        )

    def forecast(self, y: Tensor, futr: Tensor, hist: Tensor, static: Tensor) -> Tensor:
        y = asinh(y)
        regime = self.regime.repeat(len(y) // len(self.regime), 1)  # explainers repeat the batch
        mean, sd = self.static_moments
        static = torch.cat(
            [((static[:, : self.n_static] - mean) / sd).nan_to_num().clamp(-6, 6), static[:, self.n_static :]], 1
        )
        earlier = F.linear(y, self.seasonal.flatten(0, 1)).view(len(y), -1, self.h)
        own = self.read_target([y[:, -self.recent :], earlier[:, 2::2], regime, static], [earlier])
        skip = self.skip(y[:, -self.recent :])[..., None]
        if not self.feeds or self.feeds_closed:
            return self._output(self.network(*own), skip)
        feeds = self._read_feeds(y, futr, hist)
        informed = self._output(self.network(own.trunk + feeds.trunk, own.head + feeds.head), skip)
        if self.training:
            return informed
        alone = self._output(self.network(*own), skip)
        reach = self.max_shift * (-regime[:, 1, None, None]).exp().clamp(min=1)  # max(s, sd), in units of s
        return alone + (informed - alone).nan_to_num(0.0).clamp(-reach, reach)

    def _output(self, out: Tensor, skip: Tensor) -> Tensor:
        if self.loss.is_distribution_output:
            return out
        out = out + skip
        if self.training and self.compressed_loss:
            return out
        if hasattr(self.loss, "quantiles") and not self.training:  # quantiles never cross
            out = out.sort(-1).values[..., self.loss.quantiles.argsort().argsort()]
        return out.clamp(-8, 8).sinh()
