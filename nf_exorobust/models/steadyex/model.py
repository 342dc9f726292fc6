"""SteadyEx as a neuralforecast model: from the library's windows to its members, and back."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from neuralforecast.losses.pytorch import MAE, MQLoss, QuantileLoss
from torch import Tensor, nn

from nf_exorobust._upstream import Batch, saved_tensor_names
from nf_exorobust.data.calendar import SERIES
from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.data.frames import listed
from nf_exorobust.data.seasons import find_season
from nf_exorobust.detection import Timing
from nf_exorobust.models.layers import asinh
from nf_exorobust.models.spectral_loss import SpectralMAE
from nf_exorobust.models.steadyex import feeds as feed_features
from nf_exorobust.models.steadyex import identity, variation, version_1
from nf_exorobust.models.steadyex.history import Rhythm, read_history
from nf_exorobust.models.steadyex.layout import Layout, Streams
from nf_exorobust.models.steadyex.mask import FeedMask
from nf_exorobust.models.steadyex.network import Covariates, Member, Target
from nf_exorobust.models.steadyex.scaling import Moments, StaticScaler, centre_and_scale, learn_moments, series_moments
from nf_exorobust.models.steadyex.shutdowns import Shutdowns
from nf_exorobust.models.steadyex.training import SteadyTraining, damaged, rows_before_context, windows_per_member
from nf_exorobust.training.statistics import ColumnStatistics, TrainingRows

CONTEXT_HORIZONS, LEAST_CONTEXT = 8, 192  # the default context
DAYS_IN_A_WEEK = 7
DEFAULT_BATCH_FACTOR = 2  # over the batch of `fit`, whose calendar makes the forecast without feeds easier to learn
HORIZONS_WITH_A_CALENDAR, HORIZONS_WITHOUT = 2, 7  # that the trunk reads; with no calendar they must show the weekday
OUTPUT_LIMIT = 8  # on the compressed scale
INITIAL_SPREAD = 0.33  # of the quantiles, on the compressed scale
RESPONSE_LOSS_WEIGHT = 0.2
# Quantiles survive a monotone transform, so these losses can be taken on the compressed target.
QUANTILE_LOSSES = (MAE, QuantileLoss, MQLoss)


class Scaled(NamedTuple):
    """The lookbacks of some windows, as the library hands them over."""

    y: Tensor  # less the centre and over the scale, [B, L]
    known: Tensor  # [B, L]
    centre: Tensor  # [B, 1]
    scale: Tensor  # [B, 1]


class SteadyEx(SteadyTraining):
    """The model to pick by default. It takes raw units, trains on faults, and masks dead or absurd values.

    Whatever the feeds hold, each forecast lies within `max_shift * max(s, sd)` of the one that `without_feeds`
    gives, where sd is the target's training standard deviation and s the window's scale (docs/models.md).
    `nf_exorobust.fit` sets all of these for you, and adds a calendar.

    Args:
        h: Forecast horizon.
        input_size: Rows of the target's history that a forecast reads.
        hidden_size: Width of the trunk.
        head_size: Width of the head that the horizon steps share.
        season_length: Rows in the main season. By default it is found in the training rows.
        max_shift: How far the feeds may move a forecast.
        weight_decay: The optimizer's decay.
        long_season: Rows in a second season. By default seven main seasons, if the lookback holds them.
        context_size: The last rows of the lookback, over which the feeds are read. By default 8 h, and at least 192.
        n_members: Networks whose forecasts are averaged. Each trains on its own share of every batch.
        non_negative: Whether forecasts stop at zero. By default they do if the target has never been below it.
        variation: How strongly training windows are varied, from 0 to 1. By default more, the fewer the rows.
        series: The names of the series, if the static column "@series" holds each one's place here, from 1.
        muted: Numeric feeds that are accepted but not read.
        **kwargs: See `ExoModel`.
    """

    EXOGENOUS_STAT = True
    EXOGENOUS_CAT = True
    DEFAULT_LOSS = SpectralMAE
    DEFAULTS = {"exo_faults": 0.5, "learning_rate": 4e-3, "max_steps": 500, "inference_windows_batch_size": 128}

    seasons: Tensor
    seen_negative: Tensor

    def __init__(
        self,
        h: int,
        input_size: int,
        hidden_size: int = 96,
        head_size: int = 64,
        season_length: int | None = None,
        max_shift: float = 8.0,
        weight_decay: float | None = None,
        long_season: int | None = None,
        context_size: int | None = None,
        n_members: int = 2,
        non_negative: bool | None = None,
        variation: float | None = None,
        series: Sequence[str] | None = None,
        muted: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(h, int) and h > 0:  # the base class reports any other
            kwargs.setdefault("windows_batch_size", n_members * DEFAULT_BATCH_FACTOR * windows_per_member(h))
        super().__init__(h=h, input_size=input_size, weight_decay=weight_decay, **kwargs)
        self.season_length, self.long_season, self.max_shift = season_length, long_season, max_shift
        self.non_negative, self.variation, self.series = non_negative, variation, list(series or [])
        self.context = min(self.input_size, context_size or max(CONTEXT_HORIZONS * h, LEAST_CONTEXT))
        self.muted = listed(muted)
        self.layout = layout = Layout.of(self)
        self._check_arguments(n_members)

        self.numeric_feeds = layout.feeds  # the calendar needs no statistics, faults or checks
        self.breakable = [name for name in layout.feeds if name not in self.exo_exempt]
        self.statistics = ColumnStatistics(1 + len(layout.feeds))
        self.identities = identity.Identities(len(self.series), 1 + len(layout.feeds))
        self.static_scaler = StaticScaler(len(layout.plain_static))
        known_ahead = [name in layout.future for name in layout.feeds]
        self.read_feeds = feed_features.FeedReader(known_ahead, self._is_breakable, self.context + h)
        self.shutdowns = Shutdowns(len(layout.feeds))
        self.mask = FeedMask(len(self.breakable), self.context)
        self.register_buffer("seasons", torch.tensor([1, 1]))
        self.register_buffer("seen_negative", torch.tensor(True))
        self.members = nn.ModuleList(self._new_member((hidden_size, head_size)) for _ in range(n_members))
        self.compressed_loss = isinstance(self.loss, QUANTILE_LOSSES)

    def _check_arguments(self, n_members: int) -> None:
        seasons = [rows for rows in (self.season_length, self.long_season) if rows is not None]
        if self.context < 2 or not all(1 <= rows <= self.input_size for rows in seasons):
            raise ValueError(
                "input_size and context_size must be 2 or more, and season_length and long_season between 1 and "
                f"input_size; got {self.input_size}, {self.context}, {self.season_length} and {self.long_season}."
            )
        if not self.max_shift > 0 or n_members < 1 or not 0 <= (self.variation or 0) <= 1:
            raise ValueError(
                "max_shift and n_members must be positive, and variation between 0 and 1; "
                f"got {self.max_shift}, {n_members} and {self.variation}."
            )
        numeric = [name for name in [*self.layout.future, *self.layout.past] if name not in self.layout.calendar]
        if unknown := [name for name in self.muted if name not in numeric]:
            raise ValueError(f"muted names {unknown}, but the numeric feeds are {numeric}.")
        if bool(self.series) != (SERIES in self.layout.static):
            raise ValueError(f"series and the static column {SERIES!r} go together. Give both, or neither.")

    def _new_member(self, widths: tuple[int, int]) -> Member:
        layout = self.layout
        row_features = feed_features.ROW_FEATURES * len(layout.feeds) + len(layout.embedded)
        row_features += feed_features.calendar_width(list(layout.calendar.values()))
        static_features = self.stat_exog_size - (SERIES in layout.static) + identity.WIDTH
        window_features = self.read_feeds.window_features + static_features
        if self.loss.is_distribution_output:
            offsets = None
        elif isinstance(self.loss, MQLoss):
            offsets = INITIAL_SPREAD * torch.special.ndtri(self.loss.quantiles.detach())
        else:
            offsets = torch.zeros(self.n_outputs)
        horizons_read = HORIZONS_WITH_A_CALENDAR if layout.calendar else HORIZONS_WITHOUT
        return Member(self.rhythm, (row_features, window_features), widths, offsets, self.n_outputs, horizons_read)

    @classmethod
    def load(cls, path: Any, *args: Any, **kwargs: Any) -> Any:
        """As in neuralforecast. Weights that version 0.1 saved come back in that version's network."""
        if version_1.ITS_OWN_WEIGHT in saved_tensor_names(path):
            return version_1.load(cls, path, *args, **kwargs)
        return super().load(path, *args, **kwargs)

    @property
    def rhythm(self) -> Rhythm:
        """The sizes of a window and of its seasons."""
        return Rhythm(self.input_size, self.context, self.h, *self.seasons.tolist())

    @property
    def timing(self) -> Timing:
        """What the feed checks go by."""
        return Timing(self.h, (min(self.rhythm.short, self.context),))

    def meet_training_rows(self, rows: TrainingRows) -> None:
        super().meet_training_rows(rows)
        self.seen_negative |= any(bool((values[:, TARGET] < 0).any()) for values in rows.series)

    def learn_statistics(self, rows: TrainingRows) -> None:
        static = rows.static(self.layout.static)
        codes = self.layout.codes(static, self.layout.static).long().tolist()
        standardised = learn_moments(rows.series, codes, self.statistics, self.identities)
        self.static_scaler.learn(rows.static(self.layout.plain_static))
        together = torch.cat(rows.series)
        self.shutdowns.learn(together[:, TARGET], together[:, FEEDS])
        self.seen_negative.fill_(False)  # `meet_training_rows` then looks at these rows

        targets = [values[:, TARGET].cpu().numpy() for values in rows.series]
        short = self.season_length or find_season(targets, self.input_size) or min(self.h, self.input_size)
        week = DAYS_IN_A_WEEK * short
        self.seasons.copy_(torch.tensor([short, self.long_season or (week if week <= self.input_size else short)]))
        self.read_feeds.learn(standardised, self.rhythm)
        if self.breakable:
            at = [self.numeric_feeds.index(name) for name in self.breakable]
            feeds = [values[:, FEEDS][:, at] for values in rows.series]
            self.mask.learn(feeds, self.timing, relative=not self.statistics.uniform)

    def suspect(self, feeds: Tensor) -> Tensor:
        """Which raw values [B, K, C + H] of the feeds that are not trusted the detector finds broken."""
        return self.mask(feeds, np.ones(feeds.shape[1], dtype=bool), self.timing, not self.statistics.uniform)

    def scale_windows(self, windows: Batch, y_idx: int) -> Batch:
        """Centre and scale the target. The feeds stay in raw units, with NaN for what is lost or broken."""
        table, columns = windows["temporal"].squeeze(-1), windows["temporal_cols"]  # [W, L + H, column]
        masked = table[..., columns.get_loc("available_mask")] == 0
        y = table[..., y_idx].masked_fill(masked, math.nan)
        at = [columns.get_loc(name) for name in self.numeric_feeds]
        last = slice(-self.context - self.h - rows_before_context(self), None)  # older feed values are not read
        feeds = self._with_nan_where_lost(table[:, last, at], masked[:, last])

        context, rows = slice(self.input_size - self.context, self.input_size), slice(-self.context - self.h, None)
        codes = y.new_zeros(len(y))
        if self.series:
            codes = self.layout.codes(windows["static"], list(windows["static_cols"]))
        moments = self._moments(y[:, context], feeds[:, rows].permute(2, 0, 1), codes)
        if self.training:
            y = self._vary(windows, y, feeds, moments)
        elif self.checks_feeds and self.breakable:
            checked = feeds[:, rows, self._is_breakable]
            feeds[:, rows, self._is_breakable] = checked.masked_fill(self.suspect(checked.mT).mT, math.nan)
        table[:, last, at] = feeds

        self._scale_by_window(windows, y_idx, y, masked, centre_and_scale(y[:, context], *moments.of_target))
        return windows

    def _with_nan_where_lost(self, feeds: Tensor, masked: Tensor) -> Tensor:
        """For the last rows of the raw feeds [W, T, K], and which of them [W, T] have a masked target."""
        is_padding = masked[..., None] & (feeds == 0)
        feeds = feeds.masked_fill(feeds.isinf() | is_padding, math.nan)
        feeds[:, -self.h :, self.read_feeds.past_only] = math.nan
        return feeds

    def _scale_by_window(
        self, windows: Batch, y_idx: int, y: Tensor, masked: Tensor, scaling: tuple[Tensor, Tensor]
    ) -> None:
        """Write `y` into the windows, scaled. In training, its horizon is compressed too where the loss allows."""
        centre, scale = scaling
        target = windows["temporal"][:, :, y_idx, 0]
        target.copy_(torch.where(masked, centre, y))
        self.scale_target(windows, y_idx, centre[..., None, None], scale[..., None, None])
        target.masked_fill_(target.isinf(), math.nan)  # so that the forecast is refused
        if self.training and self.compressed_loss:
            target[:, self.input_size :] = asinh(target[:, self.input_size :])

    @property
    def _is_breakable(self) -> list[bool]:
        return [name in self.breakable for name in self.numeric_feeds]

    def _moments(self, y: Tensor, feeds: Tensor, codes: Tensor) -> Moments:
        return series_moments(y, feeds, self.identities.checked(codes), self.statistics, self.identities)

    def _vary(self, windows: Batch, y: Tensor, feeds: Tensor, moments: Moments) -> Tensor:
        """For training: damage the `feeds` [W, T, K] in place, and return a varied target."""
        strength = variation.strengths_by_member(self.variation_strength, len(y), len(self.members)).to(y)
        if self.breakable and self.fault_share:
            mean, sd = (stat[:, None, FEEDS][..., self._is_breakable] for stat in moments)
            rows = self.context + self.h
            broken = damaged(feeds[..., self._is_breakable], mean, sd, self)
            feeds[:, -rows:, self._is_breakable] = variation.lose_feeds(broken, strength, self._rng)
        if self.series:
            self.hide_some_identities(windows)
        if self.loss.is_distribution_output:  # the library takes that loss on the target as it came
            return y
        return variation.vary_target(y, *moments.of_target, self.h, strength, self._rng)

    def drop_numeric(self, x: Tensor, factor: Tensor) -> Tensor:
        return x.masked_fill(factor == 0, math.nan)  # the network is told that a feed is gone, so nothing is rescaled

    def unknown_is_dropped(self, embedding: nn.Embedding) -> bool:
        return all(embedding is not table for table in self.stat_cat_embeddings)

    def forward(self, windows_batch: Batch) -> Tensor:
        y, futr, hist, static = self.unpack(windows_batch)
        known = windows_batch["insample_mask"][..., 0]
        copies = len(y) // len(self.scaler.x_shift)  # explainers repeat the batch
        centre, scale = (stat.flatten(1).repeat(copies, 1) for stat in (self.scaler.x_shift, self.scaler.x_scale))
        target = Scaled(y, known, centre, scale)
        with torch.autocast(y.device.type, enabled=False):  # the regression's solve needs full precision
            if self.training:
                return self._each_member_its_share(target, (futr, hist, static))
            return self._bounded(target, self.layout.split(futr, hist, static))

    def _each_member_its_share(self, target: Scaled, streams: Sequence[Tensor]) -> Tensor:
        forecasts, response_errors = [], []
        for number, member in enumerate(self.members[: len(target.y)]):
            own_target, own_streams = (
                [tensor.tensor_split(len(self.members))[number] for tensor in group] for group in (target, streams)
            )
            read, covariates, closed = self._read(Scaled(*own_target), self.layout.split(*own_streams))
            forecast, response = member(read, covariates, self.rhythm)
            forecasts.append(self._finished(forecast, read, closed))
            standardised = (read.y.sinh() - read.mean) / read.sd
            errors = (response[:, : self.context] - standardised).abs() * read.known
            response_errors.append(errors[:, -self.h :].mean())
        self.side_loss = RESPONSE_LOSS_WEIGHT * torch.stack(response_errors).mean()
        return torch.cat(forecasts)

    def _bounded(self, target: Scaled, streams: Streams) -> Tensor:
        """The forecast without feeds, moved towards the one with them by at most `max_shift`."""
        is_lost = streams.feeds.new_tensor(self._is_breakable).bool()[:, None, None]
        is_kept = streams.embedded.new_tensor([name in self.exo_exempt for name in self.layout.embedded])
        bare = streams._replace(
            feeds=streams.feeds.masked_fill(is_lost, math.nan), embedded=streams.embedded * is_kept[:, None, None]
        )
        alone, sd = self._mean_of_members(target, bare)
        if self.feeds_closed or set(self.feeds) <= {*self.exo_exempt, *self.layout.calendar}:
            return alone
        has_numbers = not streams.feeds[self._is_breakable].isnan().all()
        if not has_numbers and torch.equal(streams.embedded, bare.embedded):  # as in a guard's look back without feeds
            return alone
        informed, _ = self._mean_of_members(target, streams)
        reach = self.max_shift * sd[..., None].clamp(min=1)  # max(s, sd), in units of s
        return torch.where(informed.isnan(), alone, informed).clamp(alone - reach, alone + reach)

    def _mean_of_members(self, target: Scaled, streams: Streams) -> tuple[Tensor, Tensor]:
        """The forecast, and the series' standard deviation, in units of the window's scale."""
        read, covariates, closed = self._read(target, streams)
        forecast = torch.stack([member(read, covariates, self.rhythm).forecast for member in self.members]).mean(0)
        forecast = self.in_order(self._finished(forecast, read, closed))
        if not self.loss.is_distribution_output:
            forecast = forecast.maximum(self._lowest(target, read.zero)[..., None])
        return forecast, read.sd

    def _lowest(self, target: Scaled, zero: Tensor) -> Tensor:
        """Zero, or minus infinity for a target that can be below it. [B, 1]."""
        if self.non_negative is None:
            can_be_negative = self.seen_negative | ((target.y < zero) & (target.known > 0)).any(1, keepdim=True)
            return zero.masked_fill(can_be_negative, -math.inf)
        return zero if self.non_negative else torch.full_like(zero, -math.inf)

    def _read(self, target: Scaled, streams: Streams) -> tuple[Target, Covariates, Tensor]:
        """What the members read, and which steps of the horizon a flag closes, [B, H]."""
        y, known, centre, scale = target
        zero, context, rows = -centre / scale, slice(-self.context, None), slice(-self.context - self.h, None)
        raw_y = (y[:, context].detach() * scale + centre).masked_fill(known[:, context] == 0, math.nan)
        codes = self.identities.checked(streams.codes)
        moments = self._moments(raw_y, streams.feeds[..., rows], codes)
        was_closed, closed = self.shutdowns(streams.feeds, (y != zero) & (known > 0)).split(
            [self.input_size, self.h], 1
        )
        known = known * ~was_closed
        y = asinh(y) * known

        mean, sd = moments.of_target
        history = read_history(y, known, self.rhythm)
        read = Target(y[:, context], known[:, context], history, (mean - centre) / scale, sd / scale, zero)
        standardised = moments.standardised(streams.feeds[..., rows])
        feeds = self.read_feeds(standardised, read.y.detach(), read.known, self.rhythm)
        calendar = feed_features.read_calendar(streams.calendar[..., rows], list(self.layout.calendar.values()))
        static = [self.static_scaler(streams.static), streams.embedded_static, self.identities.vectors[codes]]
        covariates = Covariates(
            rows=torch.cat([feeds.rows, *calendar, streams.embedded[..., rows]]),
            window=torch.cat([feeds.window, torch.cat(static, dim=1).T]),
            reached=feeds.reached,
        )
        return read, covariates, closed

    def _finished(self, forecast: Tensor, read: Target, closed: Tensor) -> Tensor:
        """From the compressed scale to that of the loss, with zeros on the closed steps."""
        if self.loss.is_distribution_output:
            return forecast
        zero = read.zero[..., None]
        if self.training and self.compressed_loss:
            return torch.where(closed[..., None], asinh(zero), forecast)
        return torch.where(closed[..., None], zero, forecast.clamp(-OUTPUT_LIMIT, OUTPUT_LIMIT).sinh())
