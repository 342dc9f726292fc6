"""A season as fixed linear filters."""

from enum import IntEnum

import torch
from torch import Tensor

WEEK = 7  # seasons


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
