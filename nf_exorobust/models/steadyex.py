"""SteadyEx: accurate on clean feeds, and trained for broken ones."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from neuralforecast.losses.pytorch import MAE, MQLoss, QuantileLoss
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust._upstream import Batch
from nf_exorobust.data.columns import FEEDS
from nf_exorobust.data.seasons import find_season
from nf_exorobust.detection import Timing
from nf_exorobust.models import steady_features as features
from nf_exorobust.models.base import WithFallback
from nf_exorobust.models.layers import asinh
from nf_exorobust.models.seasonal import Seasonal, seasonal_filters
from nf_exorobust.models.spectral_loss import SpectralMAE
from nf_exorobust.models.steady_mask import FeedMask, state_from_habits
from nf_exorobust.models.steady_network import Inputs, Network, Reader
from nf_exorobust.training.augment import MENU
from nf_exorobust.training.statistics import Summary, moments

ONLY_TARGET = slice(0, 1)  # of the scaled columns, keeping their axis
SCALE_FLOOR = 0.2  # training standard deviations added to a window's scale
FEED_LIMIT = 1e4  # standard deviations
STATIC_LIMIT = 6  # standard deviations
OUTPUT_LIMIT = 8  # on the compressed scale
MIXED_FEEDS = 3  # the trunk reads this many channels of recent feeds
DECAY_ROWS, LEAST_DECAY, MOST_DECAY = 10_000, 0.05, 5.0  # the weight decay is DECAY_ROWS over the training rows


class Regime(NamedTuple):
    """How a window's target compares with its series' training rows. Each is [B, 1]."""

    offset: Tensor  # of its centre, in standard deviations, compressed
    log_scale: Tensor  # its scale over the standard deviation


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

    checks_feeds = True
    season: Tensor
    seasonal: Tensor
    filters: Tensor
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
        self.mask = FeedMask(len(self.numeric_feeds), steps)
        self.register_buffer("static_moments", torch.tensor([[0.0], [1.0]]).repeat(1, self.n_static))

        size = {"width": hidden_size, "head_width": head_size}
        whole = self.recent + 2 * h + len(Regime._fields) + self.stat_exog_size
        self.read_target = Reader(whole, len(Seasonal), **size, bias=True)
        if self.feeds:
            channels = numeric + embedded
            self.mix = nn.Conv1d(channels, MIXED_FEEDS, 1, bias=False) if channels > MIXED_FEEDS else nn.Identity()
            whole = min(channels, MIXED_FEEDS) * (self.recent_feeds + h) + features.SUMMARY_FEATURES * numeric
            whole += features.FIT_FEATURES * h + features.FIT_SUMMARY
            per_step = features.STEP_FEATURES * numeric + features.FIT_FEATURES + embedded
            self.read_feeds = Reader(whole, per_step, **size, bias=False)
        self.network = Network(h, **size, outputs=self.n_outputs)
        self.skip = nn.Linear(self.recent, h)
        nn.init.zeros_(self.skip.weight)
        # Quantiles survive a monotone transform, so these losses can be taken on the compressed target.
        self.compressed_loss = type(self.loss) in (MAE, SpectralMAE, QuantileLoss, MQLoss)

    @property
    def timing(self) -> Timing:
        """The rhythm that the feed checks go by."""
        return Timing(self.h, (int(self.season),))

    @contextmanager
    def behind_a_guard(self) -> Iterator[None]:
        """Inside this block only NaN is masked. The guard has run the detector, and reports what it found."""
        before, self.checks_feeds = self.checks_feeds, False
        try:
            yield
        finally:
            self.checks_feeds = before

    def learn_statistics(self, series: list[Tensor]) -> None:
        super().learn_statistics(series)
        self._learn_season([rows[:, ONLY_TARGET].flatten().cpu().numpy() for rows in series])
        if self.numeric_feeds:
            self.mask.learn([rows[:, FEEDS] for rows in series], self.timing, relative=not self.statistics.uniform)
        if self.n_static:
            self._learn_static_moments()
        if self.fixed_decay is None and not self.optimizer and "weight_decay" not in self.optimizer_kwargs:
            self._set_weight_decay(training_rows=sum(map(len, series)))

    def _learn_season(self, targets: list[np.ndarray]) -> None:
        season = self.season_length or find_season(targets, self.input_size) or min(self.h, self.input_size)
        seasonal = seasonal_filters(self.input_size, self.h, season)
        self.season.fill_(season)
        self.seasonal.copy_(seasonal)
        self.filters.copy_(features.feed_filters(seasonal))

    def _learn_static_moments(self) -> None:
        data = self.trainer.datamodule.dataset
        names = [name for name in self.stat_exog_list if name not in self.cat_exog_list]
        mean, sd = moments(data.static[:, data.static_cols.get_indexer(names)].double())
        self.static_moments.copy_(torch.stack([mean, torch.where(sd > 0, sd, math.inf)]))

    def _set_weight_decay(self, training_rows: int) -> None:
        optimizer = self.trainer.optimizers[0]
        decay = min(max(DECAY_ROWS / training_rows, LEAST_DECAY), MOST_DECAY)
        for group in optimizer.param_groups:
            group["weight_decay"] = decay if isinstance(optimizer, torch.optim.AdamW) else 0.0

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if (habits := state.pop(f"{prefix}habits", None)) is not None:  # weights saved by version 0.1
            self.statistics.table.copy_(state[f"{prefix}statistics.table"])
            feeds = Summary(*self.statistics.table[:, FEEDS])
            limits = state_from_habits(habits, feeds, relative=not self.statistics.uniform)
            state.update({f"{prefix}mask.{name}": limit for name, limit in limits.items()})
        super()._load_from_state_dict(state, prefix, *args)

    def suspect(self, feeds: Tensor) -> Tensor:
        """Which values of the raw feeds [B, K, L + H] the detector finds broken."""
        judged = np.array([name not in self.exo_exempt for name in self.numeric_feeds])
        return self.mask(feeds, judged, self.timing, relative=not self.statistics.uniform)

    def scale_values(self, windows: Batch, at: list[int], values: Tensor, masked: Tensor, padded: Tensor) -> None:
        feeds = values[:, :, FEEDS]  # [W, L + H, K, 1]
        feeds[:, self.input_size :, self.hist_only] = math.nan
        if self.numeric_feeds and self.checks_feeds and not self.training:
            broken = self.suspect(feeds.squeeze(-1).mT)
            feeds.masked_fill_(broken.mT.unsqueeze(-1), math.nan)
        history = values[:, : self.input_size].masked_fill(masked[:, : self.input_size], math.nan)
        target_column, *feed_columns = at
        windows["temporal"][:, :, feed_columns] = self._standardised(feeds, history[:, :, FEEDS])
        self._scale_by_window(windows, target_column, history[:, :, ONLY_TARGET], masked)

    def _standardised(self, feeds: Tensor, history: Tensor) -> Tensor:
        """The feeds in training standard deviations."""
        if not self.statistics.uniform:  # with no history, only the horizon tells which series' scale this is
            horizon_mean = feeds[:, self.input_size :].nanmean(1, keepdim=True)
            history = torch.where(history.isnan().all(1, keepdim=True), horizon_mean, history)
        mean, sd = self.statistics(history, FEEDS)
        return ((feeds - mean) / sd).clamp(-FEED_LIMIT, FEED_LIMIT)

    def _scale_by_window(self, windows: Batch, column: int, history: Tensor, masked: Tensor) -> None:
        """Centre the target on its recent median, and divide it by the window's scale."""
        mean, sd = self.statistics(history, ONLY_TARGET)
        recent = history[:, -self.recent :]
        centre = recent.nanmedian(1, keepdim=True).values
        centre = torch.where(centre.isnan(), mean, centre)
        deviation = (recent - centre).abs().nanmean(1, keepdim=True).nan_to_num(0.0)
        self.scale_target(windows, column, centre, deviation + SCALE_FLOOR * sd)

        target = windows["temporal"][:, :, column]
        target.masked_fill_(masked.squeeze(2), 0.0)
        target.masked_fill_(target.isinf(), math.nan)  # so that the forecast is refused
        if self.training and self.compressed_loss:
            target[:, self.input_size :] = asinh(target[:, self.input_size :])

    def _regime(self, y: Tensor, available: Tensor) -> Regime:
        """From the scaled lookbacks and their mask, [B, L, 1], and the scaling that the library keeps for them."""
        copies = len(y) // len(self.scaler.x_shift)  # explainers repeat the batch
        centre, scale = (value.repeat(copies, 1, 1, 1) for value in (self.scaler.x_shift, self.scaler.x_scale))
        history = y.detach().unsqueeze(-1)
        if not self.statistics.uniform:
            history = (history * scale + centre).masked_fill(available.unsqueeze(-1) == 0, math.nan)
        mean, sd = self.statistics(history, ONLY_TARGET)
        return Regime(offset=((centre - mean) / sd).asinh().flatten(1), log_scale=(scale / sd).log().flatten(1))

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
        per_step = F.linear(x, self.filters).view(*x.shape[:2], features.FILTERS, self.h)
        per_step[:, : self.n_futr] *= valid[:, : self.n_futr, None, steps:]  # a lost value is no change from last week
        recent = self.mix(torch.cat([stream[..., steps - self.recent_feeds :] for stream in (x, embedded)], 1))
        return self.read_feeds(
            [recent, summary, fits, explained],
            [per_step.flatten(1, 2), valid[..., steps:], realigned, fits, embedded[..., steps:]],
        )

    def _read_target(self, y: Tensor, regime: Regime, static: Tensor) -> Inputs:
        mean, sd = self.static_moments
        numeric, embedded = static[:, : self.n_static], static[:, self.n_static :]
        numeric = ((numeric - mean) / sd).nan_to_num().clamp(-STATIC_LIMIT, STATIC_LIMIT)
        earlier = F.linear(y, self.seasonal.flatten(0, 1)).view(len(y), len(Seasonal), self.h)
        usual = earlier[:, [Seasonal.EVERY_SEVENTH, Seasonal.ALL]]
        return self.read_target([y[:, -self.recent :], usual, *regime, numeric, embedded], [earlier])

    def forward(self, windows_batch: Batch) -> Tensor:
        y, futr, hist, static = self.unpack(windows_batch)
        regime = self._regime(windows_batch["insample_y"], windows_batch["insample_mask"])
        y = asinh(y)
        own = self._read_target(y, regime, static)
        skip = self.skip(y[:, -self.recent :])[..., None]
        if not self.feeds or self.feeds_closed:
            return self._output(self.network(*own), skip)
        feeds = self._read_feeds(y, futr, hist)
        informed = self._output(self.network(own.trunk + feeds.trunk, own.head + feeds.head), skip)
        if self.training:
            return informed
        alone = self._output(self.network(*own), skip)
        reach = self.max_shift * (-regime.log_scale[..., None]).exp().clamp(min=1)  # max(s, sd), in units of s
        return alone + (informed - alone).nan_to_num(0.0).clamp(-reach, reach)

    def _output(self, out: Tensor, skip: Tensor) -> Tensor:
        if self.loss.is_distribution_output:
            return out
        out = out + skip
        if self.training and self.compressed_loss:
            return out
        if hasattr(self.loss, "quantiles") and not self.training:  # quantiles never cross
            out = out.sort(-1).values[..., self.loss.quantiles.argsort().argsort()]
        return out.clamp(-OUTPUT_LIMIT, OUTPUT_LIMIT).sinh()
