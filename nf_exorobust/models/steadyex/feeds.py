"""What SteadyEx reads from its numeric feeds and its calendar. Nothing here has weights.

K counts feeds, B windows, and T the rows of context and horizon. A lost value is NaN.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nf_exorobust.data.calendar import Part
from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.models.layers import asinh
from nf_exorobust.models.steadyex import delays
from nf_exorobust.models.steadyex.history import Rhythm
from nf_exorobust.models.steadyex.noise import Denoiser
from nf_exorobust.models.steadyex.scaling import centre_and_scale

TRAILING_ROWS = (4, 24)
ROW_FEATURES = 5 + len(TRAILING_ROWS)  # for each feed
WINDOW_FEATURES = 3
RANGE_MARGIN = 0.5  # standard deviations beyond the training values, at which a feed is cut
TRUSTED_MARGIN = 8.0  # a planned price may go where none has gone before
NEARLY_LINEAR = 2.0  # standard deviations, beyond which a value is compressed
MEDIAN_SHARPNESS = 3.0  # so that a little rain differs clearly from none
CHANGE_GAIN, ROUGHNESS_GAIN = 2.0, 20.0
HARMONICS = {Part.TIME_OF_DAY: 4, Part.TIME_OF_MONTH: 2, Part.TIME_OF_YEAR: 2}
WEEKDAYS = 7
FLAG_GAIN = 1.5
WINDOWS_STUDIED = 400


class FeedFeatures(NamedTuple):
    """Of the feeds of some windows."""

    rows: Tensor  # [ROW_FEATURES * K, B, T]
    window: Tensor  # each feed's mean, roughness and loss, its lateness, and the latest of past feeds, [feature, B]
    reached: Tensor  # see `Realigned`


class FeedReader(nn.Module):
    """Smooths noisy feeds, cuts them near their range in training, moves late ones back, and describes each row.

    Args:
        known_ahead: For each feed, whether it has values over the horizon.
        breakable: For each feed, whether it may be smoothed and moved.
        rows: Of context and horizon.
    """

    landmarks: Tensor  # the lowest, the median and the highest value, [3, K]

    def __init__(self, known_ahead: Sequence[bool], breakable: Sequence[bool], rows: int) -> None:
        super().__init__()
        self.past_only = [feed for feed, is_known in enumerate(known_ahead) if not is_known]
        self.breakable = [feed for feed, can_break in enumerate(breakable) if can_break]
        self.movable = [feed for feed in self.breakable if known_ahead[feed]]  # the others are read late on purpose
        self.register_buffer("landmarks", torch.zeros(3, len(known_ahead)))
        self.denoise = Denoiser(len(self.breakable), rows)
        self.realign = delays.Realigner()

    @property
    def window_features(self) -> int:
        """The channels of `FeedFeatures.window`."""
        of_each = WINDOW_FEATURES * self.landmarks.shape[1]
        return of_each + delays.SUMMARY_FEATURES + ROW_FEATURES * len(self.past_only)

    def learn(self, series: Sequence[Tensor], rhythm: Rhythm) -> None:
        """From each series' standardised training rows of the target and the feeds, [rows, 1 + K]."""
        for feed, values in enumerate(torch.cat(list(series))[:, FEEDS].T.cpu().numpy()):
            if len(real := values[np.isfinite(values)]):
                self.landmarks[:, feed] = torch.from_numpy(np.quantile(real, [0, 0.5, 1]))

        wanted = math.ceil(WINDOWS_STUDIED / len(series))
        by_series = [_spread_windows(rows, rhythm.context + rhythm.h, wanted) for rows in series]
        windows = torch.cat(by_series, dim=1).to(self.landmarks)
        x = self._same_before_and_after_the_origin(windows[FEEDS], rhythm.h)
        self.denoise.learn(x[self.breakable], [part.shape[1] for part in by_series])

        some = slice(None, None, max(1, x.shape[1] // WINDOWS_STUDIED))
        y = windows[TARGET, some, : rhythm.context]
        centre, scale = centre_and_scale(y, y.new_zeros(1), y.new_ones(1))
        y = asinh((y - centre) / scale)
        x, valid = (part[self.movable] for part in self._cut_and_compressed(x[:, some]))
        self.realign.learn(x, valid, y.nan_to_num(0.0), y.isfinite().to(y), rhythm)

    def forward(self, x: Tensor, y: Tensor, known: Tensor, rhythm: Rhythm) -> FeedFeatures:
        """From the standardised feeds [K, B, T], and the compressed target and its mask [B, C]."""
        h, breakable, movable = rhythm.h, self.breakable, self.movable
        x = self._same_before_and_after_the_origin(x, h)
        bends = x.nan_to_num(0.0).diff(n=2).abs().mean(-1)  # taken first, so that the network knows of the noise
        x[breakable] = self.denoise(x[breakable])
        x, valid = self._cut_and_compressed(x)
        realigned = self.realign(x[movable], valid[movable], y, known, rhythm)
        x[movable], valid[movable] = realigned.values, realigned.valid
        rows = self._describe_rows(x, valid)

        mean = x[..., :-h].sum(-1) / valid[..., :-h].sum(-1).clamp(min=1)
        roughness = (ROUGHNESS_GAIN * bends.clamp(max=ROUGHNESS_GAIN)).log1p() - 1
        lost_ahead = valid[..., -h:].mean(-1) - 1
        latest = rows[..., -1].unflatten(0, (ROW_FEATURES, len(x)))[:, self.past_only].flatten(0, 1)
        return FeedFeatures(
            rows, torch.cat([mean, roughness, lost_ahead, realigned.summary, latest]), realigned.reached
        )

    def _cut_and_compressed(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The values, with 0 for those that are lost, and their validity."""
        lowest, _, highest = self.landmarks[..., None, None]
        valid = 1 - x.isnan().to(x.dtype)
        margin = torch.full_like(lowest, TRUSTED_MARGIN)
        margin[self.breakable] = RANGE_MARGIN
        return _compress(x.nan_to_num(0.0).clamp(lowest - margin, highest + margin)) * valid, valid

    def _describe_rows(self, x: Tensor, valid: Tensor) -> Tensor:
        _, median, _ = _compress(self.landmarks[..., None, None])
        side_of_median = torch.tanh(MEDIAN_SHARPNESS * (x - median)) * valid
        changes = F.pad(CHANGE_GAIN * x.diff() * valid[..., 1:] * valid[..., :-1], (1, 1))
        since_last, to_next = changes[..., :-1], changes[..., 1:]
        return torch.cat([x, valid - 1, side_of_median, since_last, to_next, *_trailing_means(x)])

    def _same_before_and_after_the_origin(self, x: Tensor, h: int) -> Tensor:
        """What is fitted on the context must hold over the horizon.

        So a feed that is known only up to now is read `h` rows late, and one that has lost most of its horizon is
        not read at all.
        """
        x = x.clone()
        x[self.past_only] = F.pad(x[self.past_only][..., :-h], (h, 0), value=math.nan)
        is_lost = x[..., -h:].isnan().sum(-1, keepdim=True) > h / 2
        return x.masked_fill_(is_lost, math.nan)


def _compress(x: Tensor) -> Tensor:
    return NEARLY_LINEAR * asinh(x / NEARLY_LINEAR)


def _spread_windows(table: Tensor, rows: int, wanted: int) -> Tensor:
    """About so many windows from all over the `table` [R, column], as [column, B, rows]. A short table is padded."""
    padded = F.pad(table.T, (max(0, rows - len(table)), 0), value=math.nan)
    return padded.unfold(1, rows, max(1, len(table) // wanted))


def _trailing_means(x: Tensor) -> list[Tensor]:
    steps, longest = x.shape[-1], max(TRAILING_ROWS)
    totals = F.pad(x, (longest, 0)).cumsum(-1)
    seen = torch.arange(1, steps + 1, device=x.device, dtype=x.dtype)
    return [
        (totals[..., longest:] - totals[..., longest - rows : -rows]) / seen.clamp(max=rows) for rows in TRAILING_ROWS
    ]


def calendar_width(parts: Sequence[Part]) -> int:
    """How many channels `read_calendar` gives."""
    return sum(2 * HARMONICS[part] if part in HARMONICS else WEEKDAYS if part is Part.WEEKDAY else 1 for part in parts)


def read_calendar(values: Tensor, parts: Sequence[Part]) -> list[Tensor]:
    """Calendar columns [part, B, T] as waves and flags. A lost value gives zeros."""
    channels = []
    for column, part in zip(values, parts, strict=True):
        if part in HARMONICS:
            angles = 2 * math.pi * torch.arange(1, HARMONICS[part] + 1).to(column)[:, None, None] * column
            channels += [angles.sin().nan_to_num_(), angles.cos().nan_to_num_()]
        elif part is Part.WEEKDAY:
            days = torch.arange(WEEKDAYS).to(column)[:, None, None]
            channels.append(FLAG_GAIN * (1 - (column * WEEKDAYS - days).abs()).clamp(min=0).nan_to_num_())
        else:
            channels.append(2 * FLAG_GAIN * column[None].nan_to_num())
    return channels
