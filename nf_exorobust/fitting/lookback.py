"""Choose how far back SteadyEx reads. A linear mix of its simple forecasts stands in for a whole training."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.panel import Panel
from nf_exorobust.fitting.plan import Seasons
from nf_exorobust.models.layers import asinh
from nf_exorobust.models.steadyex.history import Rhythm, read_history
from nf_exorobust.models.steadyex.scaling import centre_and_scale

CONTEXT_SEASONS, CONTEXT_HORIZONS = 8, 2
LEAST_CONTEXT, MOST_CONTEXT = 112, 1200  # rows, where the series are long enough
LONG_CYCLES_TRIED = (1, 2, 4)
TARGETS_SAMPLED = 24_000
WORTH_MORE_ROWS = 0.995  # a longer lookback must bring the error under this share of the best so far
RIDGE = 1e-3


def context_size(training: Panel, h: int, seasons: Seasons) -> int:
    """The rows over which the feeds are read: a week and a day of hours, or sixteen weeks of days."""
    wanted = min(max(CONTEXT_SEASONS * (seasons.short or 1), LEAST_CONTEXT), MOST_CONTEXT)
    return max(2, min(max(wanted, CONTEXT_HORIZONS * h), training.typical_length // 2))


def choose_lookback(validation: Holdout, context: int, seasons: Seasons) -> int:
    """The context, or enough rows for some cycles of the longest season, whichever does best on `validation`.

    Where that is shorter than a season, earlier rows make one up, or a peak in December would count for nothing.
    """
    rows_in_a_season = min(seasons.long or seasons.short or 0, int(validation.panel.sizes.min()) - 1)
    scored = replace(validation, test_size=max(validation.test_size, rows_in_a_season))
    best, least_error = context, np.inf
    for rows in _candidates(context, seasons, validation.before.typical_length):
        held = seasons.within(rows)
        short = held.short or min(validation.h, rows)
        rhythm = Rhythm(rows, context, validation.h, short, held.long or short)
        error = _error_of_linear_mix(validation, scored, rhythm)
        if error < WORTH_MORE_ROWS * least_error:
            best, least_error = rows, error
    return best


def _candidates(context: int, seasons: Seasons, length: int) -> list[int]:
    """Shortest first. Each has some rows to spare, so that the last rows too have counterparts in every cycle."""
    longest = seasons.long or seasons.short or 0
    spare = seasons.short if seasons.long and seasons.short else CONTEXT_SEASONS
    lookbacks = [cycles * longest + spare for cycles in LONG_CYCLES_TRIED if (cycles + 0.5) * longest <= length]
    return [context, *(rows for rows in lookbacks if rows > context)]


def _error_of_linear_mix(validation: Holdout, scored: Holdout, rhythm: Rhythm) -> float:
    """Fitted on windows of the training rows, and tried on those of `scored`. It has too few weights to overfit."""
    training, rng, count = validation.before, np.random.default_rng(0), max(1, TARGETS_SAMPLED // rhythm.h)
    rows = rng.permutation(training.sizes.sum())[:count]
    forecasts, truth = _simple_forecasts(training, training.series[rows], training.positions[rows], validation, rhythm)
    gram = forecasts.T @ forecasts + RIDGE * max(len(truth), 1) * torch.eye(forecasts.shape[1])
    weights = torch.linalg.solve(gram, forecasts.T @ truth)

    windows = rng.permutation(scored.origins.size)[:count]
    series, origins = windows // scored.n_windows, scored.origins.ravel()[windows]
    forecasts, truth = _simple_forecasts(validation.panel, series, origins, validation, rhythm)
    return float((forecasts @ weights - truth).abs().mean())


def _simple_forecasts(
    panel: Panel, series: np.ndarray, origins: np.ndarray, validation: Holdout, rhythm: Rhythm
) -> tuple[Tensor, Tensor]:
    """[target, forecast] and [target], on the compressed scale, for the real targets of some windows."""
    rows = panel.truth(series, origins - rhythm.input_size, rhythm.input_size + rhythm.h)
    y = torch.tensor(rows, dtype=torch.float64)
    mean, sd = (torch.tensor(stat[series, TARGET, None]) for stat in validation.moments)
    centre, scale = centre_and_scale(y[:, : rhythm.input_size][:, -rhythm.context :], mean, sd)
    past, ahead = asinh((y - centre) / scale).split([rhythm.input_size, rhythm.h], dim=1)
    history = read_history(past.nan_to_num(0.0), past.isfinite().double(), rhythm)
    is_real = ahead.isfinite() & past[:, -rhythm.context :].isfinite().any(1, keepdim=True)
    return torch.cat([history.seasonal, history.flat, history.trends])[:, is_real].T, ahead[is_real]
