"""How unlike itself a feed looks. That is never an alarm alone, since weather breaks records too."""

from typing import NamedTuple

import numpy as np

from nf_exorobust.detection import rows

USUAL_SHARE = 0.97  # of the healthy horizons
LEAST_USUAL = 0.02  # standard deviations
NEWEST_SHARE, OFTEN_OUTSIDE = 0.2, 0.05  # of the rows, and then of those
STRAY_WEIGHT = 1.5
MOST_ODDNESS = 1.0


class Usual(NamedTuple):
    """How far feeds go in a healthy horizon. Their steps are those that the season does not explain."""

    mean_step: np.ndarray
    largest_step: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    sd: np.ndarray


def nothing_usual(shape: tuple[int, ...]) -> np.ndarray:
    """For feeds of which nothing is known. They never look odd."""
    return np.full((*shape, len(Usual._fields)), np.nan)


def learn_usual(values: np.ndarray, typical: np.ndarray, h: int) -> np.ndarray:
    """The fields of `Usual` along the last axis, [K, 5], from one series' healthy feeds and typical values [K, T]."""
    if not values.size:
        return nothing_usual(values.shape[:1])
    sd = np.sqrt(rows.mean(np.square(values - rows.mean(values)[:, None])))
    steps = rows.blocks(np.abs(rows.steps(values - typical)), h)
    mean_step, largest_step = (
        rows.quantile(by_horizon, USUAL_SHARE) + LEAST_USUAL * sd for by_horizon in _mean_and_largest(steps)
    )
    lowest, highest = (np.where(_trends(values), np.nan, end(values)) for end in (rows.lowest, rows.highest))
    return np.stack(Usual(mean_step, largest_step, lowest, highest, sd), axis=-1)


def _trends(values: np.ndarray) -> np.ndarray:
    """Whether a feed's newest rows often left the range of the older ones, as a price index does. It has no range."""
    older, newest = np.split(values, [max(1, round((1 - NEWEST_SHARE) * values.shape[1]))], axis=1)
    is_outside = (newest < rows.lowest(older)[:, None]) | (newest > rows.highest(older)[:, None])
    return rows.share(is_outside, ~np.isnan(newest)) > OFTEN_OUTSIDE


def oddness(values: np.ndarray, typical: np.ndarray, usual: np.ndarray, h: int) -> np.ndarray:
    """From 0 to `MOST_ODDNESS` for each of R horizons, the latest first: [B, K, R].

    Args:
        values: The feeds over those horizons and one row before them, [B, K, 1 + R * h].
        typical: Their typical values there.
        usual: From `learn_usual`, [B, K, 5].
        h: Rows in a horizon.
    """
    limit = Usual(*np.moveaxis(usual, -1, 0)[..., None])
    by_horizon = (*values.shape[:2], -1, h)
    with np.errstate(all="ignore"):
        mean_step, largest_step = _mean_and_largest(np.abs(np.diff(values - typical)).reshape(by_horizon))
        beyond = np.maximum(limit.lowest - values, values - limit.highest).clip(min=0) / limit.sd
        stray, _ = _mean_and_largest(beyond[..., 1:].reshape(by_horizon))
        signs = np.log(mean_step / limit.mean_step), np.log(largest_step / limit.largest_step)
        oddest = np.fmax.reduce([*signs, STRAY_WEIGHT * np.sqrt(stray)])
    return np.nan_to_num(oddest).clip(0, MOST_ODDNESS)[..., ::-1]


def _mean_and_largest(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis."""
    flat, shape = sizes.reshape(-1, sizes.shape[-1]), sizes.shape[:-1]
    return rows.mean(flat).reshape(shape), rows.highest(flat).reshape(shape)
