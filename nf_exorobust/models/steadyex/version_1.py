"""SteadyEx's network as version 0.1 saved it. Only `SteadyEx.load` comes here, and nothing here trains.

It must forecast as it always did, so change nothing that it computes.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust._upstream import Batch
from nf_exorobust.data.columns import FEEDS
from nf_exorobust.detection import Timing
from nf_exorobust.detection.habits import Habits, detector_from_habits
from nf_exorobust.models.layers import asinh, mlp
from nf_exorobust.models.spectral_loss import SpectralMAE
from nf_exorobust.models.steadyex.checked import ChecksFeeds
from nf_exorobust.models.steadyex.delays import regress
from nf_exorobust.models.steadyex.mask import FeedMask, mask_state
from nf_exorobust.training.statistics import Summary

ITS_OWN_WEIGHT = "skip.weight"  # no later network has one of this name

ONLY_TARGET = slice(0, 1)  # of the scaled columns, keeping their axis
SCALE_FLOOR = 0.2  # training standard deviations added to a window's scale
FEED_LIMIT = 1e4  # standard deviations
STATIC_LIMIT = 6  # standard deviations
OUTPUT_LIMIT = 8  # on the compressed scale
MIXED_FEEDS = 3  # the trunk reads this many channels of recent feeds
MAX_DELAY = 24  # rows by which a late feed can be moved back
SAVED_FLOOR = 0.1  # `Habits.floor` is this share of the smallest value
WEEK = 7  # seasons
STEP_FEATURES, SUMMARY_FEATURES = 9, 5  # for each feed
FILTERS = 6  # of the step features, those that `feed_filters` gives
FIT_FEATURES, FIT_SUMMARY = 7, 5
_LIMIT = 6.0
_STEP_CODE = 8


def load(saved_as: type, path: Any, *args: Any, **kwargs: Any) -> Any:
    """The model in `path`, under the name of the class that saved it, so that its columns keep theirs."""
    namesake: Any = SteadyEx
    if saved_as.__name__ != SteadyEx.__name__:
        namesake = type(saved_as.__name__, (SteadyEx,), {"__module__": saved_as.__module__}, loadable=False)
    return namesake.load(path, *args, **kwargs)


class Seasonal(IntEnum):
    """The filters, each of which gives a horizon step its counterpart in earlier seasons."""

    LAST = 0
    LAST_BUT_ONE = 1
    EVERY_SEVENTH = 2  # the same weekday, for hourly data
    LAST_SEVEN = 3
    ALL = 4


def seasonal_filters(input_size: int, h: int, season: int) -> Tensor:
    """Weights [Seasonal, H, L]. Each filter is the mean over its seasons."""
    count = input_size // season
    seasons_back = torch.arange(1, count + 1)[:, None]
    rows = input_size + torch.arange(h) % season - season * seasons_back  # [count, H]
    week = min(WEEK, count)
    chosen = {
        Seasonal.LAST: rows[:1],
        Seasonal.LAST_BUT_ONE: rows[:2][-1:],
        Seasonal.EVERY_SEVENTH: rows[week - 1 :: week],
        Seasonal.LAST_SEVEN: rows[:week],
        Seasonal.ALL: rows,
    }
    filters = torch.zeros(len(Seasonal), h, input_size)
    for name, counterparts in chosen.items():
        filters[name].scatter_(1, counterparts.T, 1 / len(counterparts))
    return filters


def normalise(x: Tensor, history: slice) -> tuple[Tensor, Tensor, Tensor]:
    """Centre and scale standardised feeds [B, K, T] on `history`. Returns them, their validity and a summary."""
    valid = 1 - x.isnan().float()
    x = x.nan_to_num(0.0)
    count = valid[..., history].sum(-1, keepdim=True).clamp(min=1)
    level = x[..., history].sum(-1, keepdim=True) / count
    x = (x - level) * valid
    spread = x[..., history].abs().sum(-1, keepdim=True) / count
    x = (x / (0.5 * spread + 0.4)).clamp(-_LIMIT, _LIMIT)  # half the window's scale, half the training rows'
    rough = (x[..., 2:] + x[..., :-2] - 2 * x[..., 1:-1]).abs().sum(-1, keepdim=True) / x.shape[-1]  # shows noise
    alive = [valid[..., part].mean(-1, keepdim=True) for part in (history, slice(history.stop, None))]
    summary = [level.asinh(), (10 * spread).log1p(), (20 * rough).log1p(), *alive]
    return x, valid, torch.cat(summary, -1).flatten(1)


def feed_filters(seasonal: Tensor) -> Tensor:
    """Weights [6 * H, L + H]: each horizon value, less its seasonal counterparts, smoothed, and less the last one."""
    _, h, input_size = seasonal.shape
    distance = torch.arange(input_size + h) - torch.arange(input_size, input_size + h)[:, None]
    now, near = (distance == 0).float(), (distance.abs() <= 3).float()
    last = (torch.arange(input_size + h) == input_size - 1).float()
    changes = now - F.pad(seasonal[[Seasonal.LAST, Seasonal.EVERY_SEVENTH, Seasonal.ALL]], (0, h))
    return torch.cat([now, *changes, near / near.sum(1, keepdim=True), now - last])


def _changes(x: Tensor, lag: int, valid: Tensor | None = None) -> Tensor:
    change = x[..., lag:] - x[..., :-lag]
    return F.pad(change if valid is None else change * valid[..., lag:] * valid[..., :-lag], (lag, 0))


def local_fits(
    x: Tensor, valid: Tensor, y: Tensor, seasonal: Tensor, season: int, max_delay: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Regress each window's target on its own feeds, as they came and moved back by their likeliest delay.

    A noisy or late feed explains the lookback less well, so the network learns to trust it less over the horizon.

    Returns:
        The fits over the horizon [B, FIT_FEATURES, H], the realigned feeds [B, 2 K, H], and [B, FIT_SUMMARY].
    """
    _, h, steps = seasonal.shape
    if not x.shape[1]:
        return y.new_zeros(len(y), FIT_FEATURES, h), y.new_zeros(len(y), 0, h), y.new_zeros(len(y), FIT_SUMMARY)
    x = x * valid[..., steps:].amax(-1, keepdim=True)  # a feed with no horizon cannot carry the fit forward
    lag = season if 2 * season <= steps else 1
    views = torch.stack([x, _changes(x, lag, valid), 2 * _changes(x, 1, valid)], 1)  # [B, view, K, T]
    targets = torch.stack([y - y.mean(1, keepdim=True), _changes(y, lag), 2 * _changes(y, 1)], 1)
    weights, explained = regress(views.float(), targets.float(), min(max_delay, steps // 2) + 1)
    best, delay = explained.sum(1).max(1, keepdim=True)

    rows = torch.arange(steps + h, device=x.device) + delay
    known = (rows[:, None, steps:] < steps + h) * (best[..., None] > 0)
    views, weights = views[:, :2], weights[:, :2]
    moved = views.gather(3, rows.clamp(max=steps + h - 1)[:, None, None].expand_as(views))
    moved = moved[..., steps:] - F.pad(F.linear(moved[:, :1, :, :steps], seasonal[Seasonal.ALL]), (0, 0, 0, 0, 0, 1))
    moved = moved * known[:, None]
    realigned = (weights.gather(3, delay[:, None, None].expand(*weights.shape[:3], 1)) * moved).sum(2)

    fit = (weights[..., :1] * views).sum(2)  # [B, view, T]
    earlier = F.linear(fit[:, 0, :steps], seasonal[[Seasonal.LAST, Seasonal.ALL]].flatten(0, 1)).view(-1, 2, h)
    fits = torch.cat([fit[..., steps:], fit[:, :1, steps:] - earlier, realigned, known], 1)
    gain = best - explained[..., 0].sum(1, keepdim=True)
    return fits, moved.flatten(1, 2), torch.cat([explained[..., 0], 2 * delay / max(max_delay, 1), 3 * gain], 1)


class Inputs(NamedTuple):
    """What one source, the target or the feeds, adds to the first layer of the trunk and of the head."""

    trunk: Tensor  # [B, width]
    head: Tensor  # [B, H, head width]


class Reader(nn.Module):
    """The first layers for one source. With no bias, all-zero features add nothing."""

    def __init__(self, whole: int, per_step: int, width: int, head_width: int, bias: bool) -> None:
        super().__init__()
        self.whole, self.per_step = nn.Linear(whole, width, bias), nn.Linear(per_step, head_width, bias)

    def forward(self, whole: list[Tensor], per_step: list[Tensor]) -> Inputs:  # [B, ...] and [B, features, H]
        return Inputs(self.whole(torch.cat([x.flatten(1) for x in whole], 1)), self.per_step(torch.cat(per_step, 1).mT))


class Network(nn.Module):
    """`Inputs` -> [B, H, outputs]."""

    def __init__(self, h: int, width: int, head_width: int, outputs: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.LayerNorm(width), mlp(width, width, width)) for _ in range(2))
        self.codes, self.context = nn.Linear(width, h * _STEP_CODE), nn.Linear(width, head_width)
        self.read_codes = nn.Linear(_STEP_CODE, head_width, bias=False)
        self.hidden, self.out = nn.Linear(head_width, head_width), nn.Linear(head_width, outputs)

    def forward(self, trunk: Tensor, head: Tensor) -> Tensor:
        for block in self.blocks:
            trunk = trunk + block(trunk)
        codes = self.codes(trunk).view(len(trunk), -1, _STEP_CODE)
        head = F.silu(head + self.read_codes(codes) + self.context(trunk)[:, None])
        return self.out(head + F.silu(self.hidden(head)))


def state_from_habits(saved: Tensor, feeds: Summary, relative: bool) -> dict[str, Tensor]:
    """A `FeedMask`'s state, from the `habits` [field, 1, K] that version 0.1 saved in its place."""
    habits = Habits(*saved.cpu().numpy())
    mean, sd = feeds.mean.cpu().numpy()[None], feeds.highest_sd.cpu().numpy()[None]
    if relative:
        mean, sd = np.ones_like(mean), feeds.sd_per_level.cpu().numpy()[None]
        off = np.full_like(mean, np.inf)  # steps and caps were saved in raw units, which mean nothing here
        habits = habits._replace(jump=off, cap=off, flat=np.where(np.isinf(habits.cap), habits.flat, off))
    level = np.abs(mean)
    low = np.where(habits.floor > 0, habits.floor / SAVED_FLOOR * level, mean - habits.span * sd)
    high = np.where(habits.floor > 0, low, mean) + habits.span * sd
    is_target = np.zeros(mean.shape[1], dtype=bool)
    return mask_state(detector_from_habits(habits, low, high, level, is_target, Timing(h=1)))


class Regime(NamedTuple):
    """How a window's target compares with its series' training rows. Each is [B, 1]."""

    offset: Tensor  # of its centre, in standard deviations, compressed
    log_scale: Tensor  # its scale over the standard deviation


class SteadyEx(ChecksFeeds, loadable=False):
    """It takes the arguments that version 0.1 saved. Its name is that of the class which loads it."""

    EXOGENOUS_STAT = True
    EXOGENOUS_CAT = True
    DEFAULT_LOSS = SpectralMAE
    DEFAULTS = {"exo_faults": 0.6}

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
        self.max_shift = max_shift
        self.recent, self.recent_feeds = min(steps, max(7 * h, 168)), min(steps, max(2 * h, 48))
        self.hist_only = [i for i, name in enumerate(self.numeric_feeds) if name not in self.futr_exog_list]
        self.n_futr = len(self.futr_exog_list) - len(self.futr_cat_exog_list)
        self.n_hist = len(self.hist_exog_list) - len(self.hist_cat_exog_list)
        self.n_static = len(self.stat_exog_list) - len(self.stat_cat_exog_list)
        numeric = self.n_futr + self.n_hist
        embedded = self.futr_exog_size + self.hist_exog_size - numeric

        self.register_buffer("season", torch.tensor(1))
        self.register_buffer("seasonal", seasonal_filters(steps, h, 1))
        self.register_buffer("filters", feed_filters(self.seasonal))
        self.mask = FeedMask(len(self.numeric_feeds), steps)
        self.register_buffer("static_moments", torch.tensor([[0.0], [1.0]]).repeat(1, self.n_static))

        size = {"width": hidden_size, "head_width": head_size}
        whole = self.recent + 2 * h + len(Regime._fields) + self.stat_exog_size
        self.read_target = Reader(whole, len(Seasonal), **size, bias=True)
        if self.feeds:
            channels = numeric + embedded
            self.mix = nn.Conv1d(channels, MIXED_FEEDS, 1, bias=False) if channels > MIXED_FEEDS else nn.Identity()
            whole = min(channels, MIXED_FEEDS) * (self.recent_feeds + h) + SUMMARY_FEATURES * numeric
            whole += FIT_FEATURES * h + FIT_SUMMARY
            per_step = STEP_FEATURES * numeric + FIT_FEATURES + embedded
            self.read_feeds = Reader(whole, per_step, **size, bias=False)
        self.network = Network(h, **size, outputs=self.n_outputs)
        self.skip = nn.Linear(self.recent, h)
        nn.init.zeros_(self.skip.weight)

    @property
    def timing(self) -> Timing:
        """The rhythm that the feed checks go by."""
        return Timing(self.h, (int(self.season),))

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        raise ValueError(
            "This SteadyEx was saved by version 0.1. It forecasts as it did, but cannot train further. "
            "Fit a new SteadyEx, or call nf_exorobust.fit."
        )

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if (habits := state.pop(f"{prefix}habits", None)) is not None:  # saved again, they have the mask's own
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
        if self.numeric_feeds and self.checks_feeds:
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

    def _regime(self, y: Tensor, available: Tensor) -> Regime:
        """From the scaled lookbacks and their mask, [B, L, 1], and the scaling that the library keeps for them."""
        copies = len(y) // len(self.scaler.x_shift)  # explainers repeat the batch
        centre, scale = (value.repeat(copies, 1, 1, 1) for value in (self.scaler.x_shift, self.scaler.x_scale))
        history = y.detach().unsqueeze(-1)
        if not self.statistics.uniform:
            history = (history * scale + centre).masked_fill(available.unsqueeze(-1) == 0, math.nan)
        mean, sd = self.statistics(history, ONLY_TARGET)
        return Regime(offset=((centre - mean) / sd).asinh().flatten(1), log_scale=(scale / sd).log().flatten(1))

    def _read_feeds(self, y: Tensor, futr: Tensor, hist: Tensor) -> Inputs:
        steps = self.input_size
        numeric = torch.cat([futr[:, : self.n_futr], F.pad(hist[:, : self.n_hist], (0, self.h), value=math.nan)], 1)
        embedded = torch.cat([futr[:, self.n_futr :], F.pad(hist[:, self.n_hist :], (0, self.h))], 1)
        x, valid, summary = normalise(numeric.detach(), slice(steps - self.recent, steps))
        fits, realigned, explained = local_fits(x, valid, y, self.seasonal, int(self.season), MAX_DELAY)
        per_step = F.linear(x, self.filters).view(*x.shape[:2], FILTERS, self.h)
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
        alone = self._output(self.network(*own), skip)
        reach = self.max_shift * (-regime.log_scale[..., None]).exp().clamp(min=1)  # max(s, sd), in units of s
        return alone + (informed - alone).nan_to_num(0.0).clamp(-reach, reach)

    def _output(self, out: Tensor, skip: Tensor) -> Tensor:
        if self.loss.is_distribution_output:
            return out
        out = out + skip
        if hasattr(self.loss, "quantiles"):  # quantiles never cross
            out = out.sort(-1).values[..., self.loss.quantiles.argsort().argsort()]
        return out.clamp(-OUTPUT_LIMIT, OUTPUT_LIMIT).sinh()
