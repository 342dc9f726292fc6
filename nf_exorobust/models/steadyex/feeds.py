"""What SteadyEx reads from its numeric feeds and its calendar. Nothing here is learned.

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
from nf_exorobust.models.layers import asinh

TRAILING_ROWS = (4, 24)
ROW_FEATURES = 5 + len(TRAILING_ROWS)  # for each feed
WINDOW_FEATURES = 3
RANGE_MARGIN = 0.5  # standard deviations beyond the training values, at which a feed is cut
NEARLY_LINEAR = 2.0  # standard deviations, beyond which a value is compressed
MEDIAN_SHARPNESS = 3.0  # so that a little rain differs clearly from none
CHANGE_GAIN, ROUGHNESS_GAIN = 2.0, 20.0
HARMONICS = {Part.TIME_OF_DAY: 4, Part.TIME_OF_MONTH: 2, Part.TIME_OF_YEAR: 2}
WEEKDAYS = 7
FLAG_GAIN = 1.5


class FeedFeatures(NamedTuple):
    """Of the feeds of some windows."""

    values: Tensor  # cut and compressed, [K, B, T]
    valid: Tensor  # 0 where a value is lost
    rows: Tensor  # [ROW_FEATURES * K, B, T]
    window: Tensor  # each feed's mean, roughness and loss, and the latest row of those of the past, [feature, B]


class FeedReader(nn.Module):
    """Holds the standardised feeds' range in training, so that the network is never asked far outside it."""

    landmarks: Tensor  # the lowest, the median and the highest value, [3, K]

    def __init__(self, known_ahead: Sequence[bool]) -> None:
        super().__init__()
        self.past_only = [feed for feed, is_known in enumerate(known_ahead) if not is_known]
        self.register_buffer("landmarks", torch.zeros(3, len(known_ahead)))

    @property
    def window_features(self) -> int:
        """The channels of `FeedFeatures.window`."""
        return WINDOW_FEATURES * self.landmarks.shape[1] + ROW_FEATURES * len(self.past_only)

    def learn(self, standardised: Tensor) -> None:
        """From all the training rows, [R, K]."""
        for feed, values in enumerate(standardised.T.cpu().numpy()):
            if len(real := values[np.isfinite(values)]):
                self.landmarks[:, feed] = torch.from_numpy(np.quantile(real, [0, 0.5, 1]))

    def forward(self, x: Tensor, h: int) -> FeedFeatures:
        """From the standardised feeds, [K, B, T]."""
        lowest, median, highest = self.landmarks[..., None, None]
        x = self._same_before_and_after_the_origin(x, h)
        valid = 1 - x.isnan().to(x.dtype)
        x = x.nan_to_num(0.0)
        bends = x.diff(n=2).abs().mean(-1)  # noise shows in these, so they are taken before the values are cut
        x = torch.minimum(torch.maximum(x, lowest - RANGE_MARGIN), highest + RANGE_MARGIN) * valid
        side_of_median = torch.tanh(MEDIAN_SHARPNESS * (x - median)) * valid
        x = NEARLY_LINEAR * asinh(x / NEARLY_LINEAR)
        changes = F.pad(CHANGE_GAIN * x.diff() * valid[..., 1:] * valid[..., :-1], (1, 1))
        since_last, to_next = changes[..., :-1], changes[..., 1:]
        rows = torch.cat([x, valid - 1, side_of_median, since_last, to_next, *_trailing_means(x)])

        mean = x[..., :-h].sum(-1) / valid[..., :-h].sum(-1).clamp(min=1)
        roughness = (ROUGHNESS_GAIN * bends.clamp(max=ROUGHNESS_GAIN)).log1p() - 1
        latest = rows[..., -1].unflatten(0, (ROW_FEATURES, len(x)))[:, self.past_only].flatten(0, 1)
        return FeedFeatures(x, valid, rows, torch.cat([mean, roughness, valid[..., -h:].mean(-1) - 1, latest]))

    def _same_before_and_after_the_origin(self, x: Tensor, h: int) -> Tensor:
        """What is fitted on the context must hold over the horizon.

        So a feed that is known only up to now is read `h` rows late, and one that has lost most of its horizon is
        not read at all.
        """
        x = x.clone()
        x[self.past_only] = F.pad(x[self.past_only][..., :-h], (h, 0), value=math.nan)
        is_lost = x[..., -h:].isnan().sum(-1, keepdim=True) > h / 2
        return x.masked_fill_(is_lost, math.nan)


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
