"""The pipeline's second step: what is wrong in some windows, and how much of each feed that costs."""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.data.filling import SHORT_HOLE, bridge
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Detector, Problem
from nf_exorobust.serving.fallbacks import Loss


@dataclass(frozen=True, eq=False)
class Request:
    """Windows as they came, and what is expected of their rows.

    Attributes:
        windows: The windows.
        asked: How many of the rows ahead are wanted from each, [B].
        closed: Rows on which the series is closed, [B, T].
        unsent: Rows between the end of the history and the period, which no frame has, [B, T].
    """

    windows: Windows
    asked: np.ndarray
    closed: np.ndarray
    unsent: np.ndarray

    @property
    def wanted(self) -> np.ndarray:
        """The rows ahead that were asked for, [B, ahead]."""
        return np.arange(self.windows.ahead) < self.asked[:, None]


@dataclass(frozen=True, eq=False)
class Findings:
    """What was found in B windows, over the T rows that the repairs read.

    Attributes:
        windows: Those rows, with NaN for every broken value.
        closed: See `Request`.
        problems: The `Problem` of each value that the models read, [B, 1 + K, T].
        losses: Each feed's `Loss`, [B, K].
        lag: Rows between the last good target and the first row ahead, [B].
        has_target: Whether there is a good target at all, [B].
    """

    windows: Windows
    closed: np.ndarray
    problems: np.ndarray
    losses: np.ndarray
    lag: np.ndarray
    has_target: np.ndarray


def examine(request: Request, detector: Detector, input_size: int, judge: bool = True) -> Findings:
    """Run the detector, whose series are those of the roster. Without `judge`, only absent values are broken."""
    windows, columns = request.windows, request.windows.columns
    values = _without_fillers(request)
    problems = detector.find(values, windows.series, windows.ahead, columns.is_judged & judge)
    _let_one_stale_delivery_pass(problems, windows, input_size, detector.timing.h)
    lag, has_target = _target_lag(problems[:, TARGET, : windows.behind], request.closed[:, : windows.behind])

    # The detector needed the long history to see where a fault began. The repairs need one season before the lookback.
    windows = windows.last(input_size + detector.timing.reach + int(lag.max()))
    kept = slice(-windows.values.shape[-1], None)
    problems, closed = problems[..., kept], request.closed[:, kept]
    broken = problems > 0
    values = np.where(broken & ~closed[:, None], np.nan, windows.values)
    problems = problems * (broken & _is_reported(problems, request, lag, input_size))
    losses = _losses(problems, windows, request.asked, input_size)
    return Findings(windows.with_values(values), closed, problems, losses, lag, has_target)


def _without_fillers(request: Request) -> np.ndarray:
    """The values, with NaN for those that only fill a row, and for unknown categories."""
    windows = request.windows
    values = windows.values.copy()
    values[:, TARGET][~windows.available] = np.nan
    if request.closed.any():
        values.swapaxes(1, 2)[request.closed] = np.nan
    for column in np.flatnonzero(windows.columns.is_categorical):
        values[:, column][values[:, column] == 0] = np.nan
    return values


def _let_one_stale_delivery_pass(problems: np.ndarray, windows: Windows, input_size: int, h: int) -> None:
    """Once it is history it is as good as any stand-in, and should not raise alarms for a week."""
    copied = problems == np.uint8(Problem.REPEATED)
    if not copied.any():
        return
    history = slice(max(windows.behind - input_size, 0), windows.behind)
    newest = np.where(
        windows.columns.known_ahead, copied[..., windows.behind :].any(axis=2), copied[..., history.stop - 1]
    )
    harmless = ~newest & (copied[..., history].sum(axis=2) <= h + SHORT_HOLE)
    problems[copied & harmless[..., None]] = Problem.NONE


def _target_lag(problems: np.ndarray, closed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the target's problems over the history, [B, L]. A target that is only closed is not late."""
    good = problems == 0
    lag = good[:, ::-1].argmax(axis=1)
    since_last_good = np.arange(good.shape[1]) >= good.shape[1] - lag[:, None]
    return np.where((since_last_good & ~closed).any(axis=1), lag, 0), good.any(axis=1)


def _is_reported(problems: np.ndarray, request: Request, lag: np.ndarray, input_size: int) -> np.ndarray:
    """Whether a problem would be in a value that was expected, and that the models read. [B, 1 + K, T]."""
    windows, kept = request.windows, slice(-problems.shape[-1], None)
    step = np.arange(windows.ahead - problems.shape[-1], windows.ahead)
    is_read = windows.present[:, kept] & ~request.closed[:, kept] & (step >= -(input_size + lag)[:, None])
    expected = np.where(
        windows.columns.known_ahead[:, None],
        (~request.unsent[:, kept] & (step < request.asked[:, None]))[:, None],
        (step < -lag[:, None])[:, None],  # a feed of the past is not blamed for ending with the target
    )
    expected[:, TARGET] = step < 0
    return is_read[:, None] & (expected | (problems != np.uint8(Problem.MISSING)))


def _losses(problems: np.ndarray, windows: Windows, asked: np.ndarray, input_size: int) -> np.ndarray:
    losses = np.zeros((len(windows), len(windows.columns.feeds)), dtype=int)
    window, feed = np.nonzero(problems[:, FEEDS].any(axis=2))
    if not len(window):
        return losses
    broken = problems[:, FEEDS][window, feed] > 0
    holes = np.where(broken, np.float32(np.nan), np.float32(0))
    lost = np.isnan(bridge(holes))  # a hole that is short enough to bridge is no loss
    lookback, horizon = slice(max(windows.behind - input_size, 0), windows.behind), slice(windows.behind, None)
    whole_horizon = broken[:, horizon].sum(axis=1) >= asked[window].clip(min=1)  # however short it is
    horizon_lost = lost[:, horizon].any(axis=1) | whole_horizon
    history_lost = lost[:, lookback].sum(axis=1) > windows.present[window, lookback].sum(axis=1) / 2
    losses[window[horizon_lost], feed[horizon_lost]] |= Loss.HORIZON
    losses[window[history_lost], feed[history_lost]] |= Loss.HISTORY
    return losses
