"""The pipeline's second step: what is wrong in some windows, and how much of each feed that costs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nf_exorobust.data.columns import FEEDS, TARGET
from nf_exorobust.data.filling import SHORT_HOLE, bridge
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Detector, Problem, Timing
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
class Examined:
    """A request, and the `Problem` of each of its values, [B, 1 + K, T]."""

    request: Request
    problems: np.ndarray

    @cached_property
    def lag(self) -> np.ndarray:
        """Rows between the last good target and the first row ahead, [B]. A target that is only closed is not late."""
        behind = self.request.windows.behind
        good = self.problems[:, TARGET, :behind] == 0
        lag = good[:, ::-1].argmax(axis=1)
        since_last_good = np.arange(behind) >= behind - lag[:, None]
        return np.where((since_last_good & ~self.request.closed[:, :behind]).any(axis=1), lag, 0)

    @property
    def set_aside(self) -> np.ndarray:
        """The feeds that were found unhelpful, [B, K]."""
        return np.asarray((self.problems[:, FEEDS] == Problem.UNHELPFUL).any(axis=2))

    @property
    def lost_ahead(self) -> np.ndarray:
        """The feeds that are broken on most of the rows that are asked for, [B, K]."""
        request, columns = self.request, self.request.windows.columns
        ahead = slice(request.windows.behind, None)
        is_wanted = (request.wanted & ~request.closed[:, ahead])[:, None]
        is_broken = self.problems[:, FEEDS, ahead] > 0
        is_mostly_broken = 2 * (is_broken & is_wanted).sum(axis=2) > is_wanted.sum(axis=2)
        return is_mostly_broken & columns.known_ahead[FEEDS] & np.isin(columns.feeds, columns.breakable)

    def without(self, feeds: np.ndarray) -> Examined:
        """With these feeds [B, K] set aside as unhelpful."""
        problems = self.problems.copy()
        of_feeds = problems[:, FEEDS]
        of_feeds[feeds[..., None] & (of_feeds == 0)] = Problem.UNHELPFUL
        return Examined(self.request, problems)

    def earlier(self, window: np.ndarray, row: np.ndarray, behind: int, h: int) -> tuple[Examined, np.ndarray]:
        """Requests for the horizon at each `row` of each `window`, and the targets that came then, [windows, h]."""
        windows = self.request.windows

        def cut(array: np.ndarray, outside: Any) -> np.ndarray:
            padding = max(behind - int(row.min()), 0)
            if padding:
                array = np.concatenate([np.full((*array.shape[:-1], padding), outside, array.dtype), array], axis=-1)
            return sliding_window_view(array, behind + h, axis=-1)[window, ..., row + padding - behind, :]

        values, problems = cut(windows.values, np.nan), cut(self.problems, Problem.MISSING)
        available, closed = cut(windows.available, False), cut(self.request.closed, False)
        truth = np.where(problems[:, TARGET, behind:] == 0, values[:, TARGET, behind:], np.nan)
        values[:, ~windows.columns.known_ahead, behind:] = np.nan
        problems[:, ~windows.columns.known_ahead, behind:] = Problem.MISSING
        available[:, behind:] = True
        origin = windows.origin[window] + row - windows.behind
        then = Windows(
            windows.roster, windows.series[window], origin, values, available, cut(windows.present, False), h
        )
        return Examined(Request(then, np.full(len(window), h), closed, np.zeros_like(closed)), problems), truth


class Lost(NamedTuple):
    """How much of K feeds is gone in B windows. A hole that is short enough to bridge is no loss."""

    kinds: np.ndarray  # the `Loss`, [B, K]
    behind: np.ndarray  # the share of the lookback, [B, K]
    ahead: np.ndarray  # which of the rows ahead, [B, K, ahead]
    asked: np.ndarray  # how many of those are wanted, [B]
    is_breakable: np.ndarray  # [K]


@dataclass(frozen=True, eq=False)
class Findings:
    """What was found in B windows, over the T rows that the repairs read.

    Attributes:
        windows: Those rows, with NaN for every broken value.
        asked: See `Request`, as for `closed`.
        problems: The `Problem` of each value that the models read, [B, 1 + K, T].
        lost: What that leaves of each feed.
        lag: See `Examined`.
        has_target: Whether there is a good target at all, [B].
    """

    windows: Windows
    asked: np.ndarray
    closed: np.ndarray
    problems: np.ndarray
    lost: Lost
    lag: np.ndarray
    has_target: np.ndarray


def examine(request: Request, detector: Detector, input_size: int, judge: bool = True) -> Examined:
    """Run the detector, whose series are those of the roster. Without `judge`, only absent values are broken."""
    windows = request.windows
    values = _without_fillers(request)
    problems = detector.find(values, windows.series, windows.ahead, windows.columns.is_judged & judge)
    _let_one_stale_delivery_pass(problems, windows, input_size, detector.timing.h)
    return Examined(request, problems)


def findings_of(examined: Examined, input_size: int, timing: Timing) -> Findings:
    """What the problems mean for models that read `input_size` rows."""
    request, lag = examined.request, examined.lag
    has_target = (examined.problems[:, TARGET, : request.windows.behind] == 0).any(axis=1)

    # The detector needed the long history to see where a fault began. The repairs need one season before the lookback.
    windows = request.windows.last(input_size + timing.reach + int(lag.max()))
    kept = slice(-windows.values.shape[-1], None)
    problems, closed = examined.problems[..., kept], request.closed[:, kept]
    broken = problems > 0
    values = np.where(broken & ~closed[:, None], np.nan, windows.values)
    problems = problems * (broken & _is_reported(problems, request, lag, input_size))
    lost = _lost(problems, windows, request.asked, input_size)
    return Findings(windows.with_values(values), request.asked, closed, problems, lost, lag, has_target)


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


def _lost(problems: np.ndarray, windows: Windows, asked: np.ndarray, input_size: int) -> Lost:
    columns = windows.columns
    shape = (len(windows), len(columns.feeds))
    is_breakable = np.isin(columns.feeds, columns.breakable)
    lost = Lost(np.zeros(shape, int), np.zeros(shape), np.zeros((*shape, windows.ahead), bool), asked, is_breakable)
    window, feed = np.nonzero(problems[:, FEEDS].any(axis=2))
    if not len(window):
        return lost
    broken = problems[:, FEEDS][window, feed] > 0
    is_gone = np.isnan(bridge(np.where(broken, np.float32(np.nan), np.float32(0))))
    lookback, horizon = slice(max(windows.behind - input_size, 0), windows.behind), slice(windows.behind, None)
    is_whole = broken[:, horizon].sum(axis=1) >= asked[window].clip(min=1)  # however short the horizon is
    ahead = np.where(is_whole[:, None], broken[:, horizon], is_gone[:, horizon])
    behind = is_gone[:, lookback].sum(axis=1) / windows.present[window, lookback].sum(axis=1).clip(min=1)
    lost.ahead[window, feed], lost.behind[window, feed] = ahead, behind
    lost.kinds[window, feed] = Loss.HORIZON * ahead.any(axis=1) + Loss.HISTORY * (behind > 1 / 2)
    return lost
