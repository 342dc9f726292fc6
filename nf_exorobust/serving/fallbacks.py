"""Ways to stand in for lost values. Each works on rows [B, T] of one feed, in which NaN is lost."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from nf_exorobust.data.filling import by_phase, from_other_seasons, last_known, otherwise
from nf_exorobust.detection import rows

MASKED, NEUTRAL, LAST_WEEK = "masked", "neutral", "last_week"
Policy = Mapping[str, Mapping[str, str]]  # feed -> "horizon", "history" or "both" -> fallback


class Loss(IntFlag):
    """How much of a feed's window is gone. Holes in under half of its history count as none."""

    NONE = 0
    HORIZON = 1
    HISTORY = 2
    BOTH = HORIZON | HISTORY

    @property
    def part(self) -> str:
        """Its key in a `Policy`."""
        return str(self.name).lower()


OUTAGES = (Loss.HORIZON, Loss.HISTORY, Loss.BOTH)
LOSSES = (Loss.NONE, *OUTAGES)  # in the order of their values


class Clues(NamedTuple):
    """What a fallback may draw on, besides the window."""

    seasons: Sequence[int]
    h: int
    is_categorical: bool
    ahead: int  # the last rows, which are the horizon
    neutral: np.ndarray  # [B, 1]
    typical: np.ndarray  # the usual value at each row, [B, T]


def _neutral(x: np.ndarray, clues: Clues) -> np.ndarray:
    """Over the whole window, which is what dropout trains a model to expect."""
    return np.broadcast_to(clues.neutral, x.shape)


def _typical(x: np.ndarray, clues: Clues) -> np.ndarray:
    if clues.is_categorical:
        return otherwise(x, clues.typical)
    level = np.nan_to_num(rows.mean(x - clues.typical))
    return otherwise(x, clues.typical + level[:, None])


def _last_week(x: np.ndarray, clues: Clues) -> np.ndarray:
    return otherwise(from_other_seasons(x, clues.seasons), clues.typical)


def _last_season(x: np.ndarray, clues: Clues) -> np.ndarray:
    return otherwise(from_other_seasons(x, clues.seasons[:1]), clues.typical)


def _with_whole_history(x: np.ndarray, clues: Clues) -> np.ndarray:
    return np.concatenate([_last_week(x, clues)[:, : -clues.ahead], x[:, -clues.ahead :]], axis=1)


def _mean_of_seasons(x: np.ndarray, clues: Clues) -> np.ndarray:
    period = clues.seasons[0] if clues.seasons else 1
    folded = by_phase(x, period)
    means = rows.mean(folded.reshape(-1, folded.shape[-1])).reshape(len(x), period)
    return otherwise(means[:, np.arange(x.shape[1]) % period], clues.typical)


def _last_value(x: np.ndarray, clues: Clues) -> np.ndarray:
    last, _ = last_known(_with_whole_history(x, clues))
    return last


def _season_mean(x: np.ndarray, clues: Clues) -> np.ndarray:
    return otherwise(_with_whole_history(x, clues), _mean_of_seasons(x, clues))


def _fade(x: np.ndarray, clues: Clues) -> np.ndarray:
    usual, x = _mean_of_seasons(x, clues), _with_whole_history(x, clues)
    anomaly, age = last_known(x - usual)
    return otherwise(x, usual + anomaly * np.exp(-age / clues.h))


FALLBACKS: dict[str, Callable[[np.ndarray, Clues], np.ndarray]] = {
    MASKED: lambda x, clues: x,
    NEUTRAL: _neutral,
    "typical": _typical,
    "last_season": _last_season,
    LAST_WEEK: _last_week,
    "last_value": _last_value,
    "season_mean": _season_mean,
    "fade": _fade,
}
WORDS = {
    MASKED: "the model's own masking",
    NEUTRAL: "its neutral value",
    "typical": "its typical profile",
    "last_season": "last season",
    LAST_WEEK: "last week",
    "last_value": "its last value",
    "season_mean": "the mean of recent seasons",
    "fade": "its last value, fading to the mean of recent seasons",
}


def candidates(loss: Loss, seasons: Sequence[int], categorical: bool, maskable: bool) -> list[str]:
    """The fallbacks worth trying. A flat history under a live horizon would blow up a window scaler, so none is."""
    names = [MASKED if maskable and not categorical else NEUTRAL]
    if seasons:
        names.append("typical")
    if loss != Loss.BOTH and seasons:
        names += ["last_season", LAST_WEEK] if len(seasons) > 1 else ["last_season"]
    if loss == Loss.HORIZON:
        names += ["last_value"] if categorical else ["last_value", "season_mean", "fade"]
    return names
