"""Calibration: lose each feed on rows that the models never saw, and keep what does least harm."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.forecasters import Forecaster, Gaps
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import MASKED, OUTAGES, Loss, Policy, candidates
from nf_exorobust.serving.findings import Request
from nf_exorobust.serving.intervals import ALL_FEEDS, ErrorTable, Intervals
from nf_exorobust.serving.pipeline import backtest_request, run

Progress = Callable[[int, int], None]
# Every pass costs in proportion to the feeds, so with many only those that matter most have their fallbacks searched.
FEEDS_SEARCHED = 8
SAFE_FALLBACKS = (MASKED, "fade", "typical")  # for the others: the first of these that applies
ENOUGH_WINDOWS = 600
FEWEST_TO_SCREEN, FEWEST_TO_SEARCH, FEWEST_FOR_INTERVALS = 16, 48, 200  # windows


class Errors(NamedTuple):
    """Of one pass over some windows."""

    scaled: dict[str, np.ndarray]  # each model's absolute errors over volatility, [B, H]; NaN where not known
    cost: float  # the mean absolute error of the models, in standard deviations


@dataclass(frozen=True, eq=False)
class Stage:
    """Windows to rehearse on.

    Attributes:
        forecaster: The models.
        known: A calibration with no fallbacks or intervals yet, which has not seen these windows' rows.
        request: The windows, untouched.
        truth: Their targets, [B, H].
    """

    forecaster: Forecaster
    known: Calibration
    request: Request
    truth: np.ndarray

    @classmethod
    def of(cls, forecaster: Forecaster, known: Calibration, holdout: Holdout, most: int) -> "Stage":
        """At most about `most` of the holdout's windows."""
        panel, shape = holdout.panel, holdout.origins.shape
        chosen = _spread(shape, most, forecaster.needs.joint)
        series, origins = chosen // holdout.n_windows, holdout.origins.ravel()[chosen]
        windows = panel.windows(series, origins, known.rows_read, holdout.h)
        truth = panel.truth(series, origins, holdout.h)
        if np.isnan(truth).all():
            raise ValueError("The rows to calibrate on have no real target. Add rows, or raise test_size.")
        return cls(forecaster, known, backtest_request(panel, windows, known, known.profile), truth)

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def clean(self) -> Errors:
        """With nothing lost."""
        errors = self.errors([], Loss.NONE, self.known.policy)
        if not errors.scaled:
            raise ValueError("No window to calibrate on has a target in its history. Add rows, or raise test_size.")
        return errors

    def errors(self, lost: Sequence[str], loss: Loss, policy: Policy) -> Errors:
        """When the `lost` feeds suffer `loss`, and `policy` stands in."""
        windows = self.request.windows
        lookback, horizon = slice(windows.behind - self.known.input_size, windows.behind), slice(windows.behind, None)
        rows = {Loss.HORIZON: horizon, Loss.HISTORY: lookback}.get(loss, slice(None))
        values = windows.values.copy()
        values[:, [windows.columns.names.index(name) for name in lost], rows] = np.nan
        return self._score(values, policy)

    def rolled_errors(self, policy: Policy) -> Errors:
        """When the target is one horizon late."""
        windows = self.request.windows
        values = windows.values.copy()
        values[:, TARGET, max(windows.behind - windows.ahead, 0) :] = np.nan
        return self._score(values, policy)

    def _score(self, values: np.ndarray, policy: Policy) -> Errors:
        profile, windows = self.known.profile, self.request.windows
        request = replace(self.request, windows=windows.with_values(values))
        outcome = run(self.forecaster, replace(self.known, policy=policy), profile, request, judge=False)
        truth = np.where(outcome.served[:, None], self.truth, np.nan)
        errors = {name: np.abs(answer.forecast.point - truth) for name, answer in outcome.answers.items()}
        sd = profile.target_sd[windows.series, None]
        cost = np.nanmean([error / np.where(sd > 0, sd, 1) for error in errors.values()]) if errors else math.nan
        return Errors({name: error / outcome.volatility[:, None] for name, error in errors.items()}, float(cost))


def _spread(shape: tuple[int, ...], most: int, every_series: bool) -> np.ndarray:
    """At most about `most` places in a flattened [N, W], the same ones each time."""
    series, windows = shape
    rng = np.random.default_rng(0)
    if not every_series:
        return np.sort(rng.permutation(series * windows)[:most])
    origins = np.sort(rng.permutation(windows)[: max(1, most // series)])
    return (windows * np.arange(series)[:, None] + origins).ravel()


class _Choice(NamedTuple):
    """The fallback for one loss of one feed, and what it left."""

    fallback: str
    errors: Errors
    stage: Stage

    @property
    def added(self) -> float:
        """Error, as a share of the clean one."""
        return self.errors.cost / max(self.stage.clean.cost, 1e-12) - 1


def rehearse(
    forecaster: Forecaster, known: Calibration, holdout: Holdout, most: int, progress: Progress
) -> Calibration:
    """`known`, with the fallbacks and the intervals that the holdout shows, on at most `most` of its windows."""
    feeds = known.columns.breakable
    known = replace(known, policy=_safe_policy(known, forecaster.needs.gaps))
    is_crowded = len(feeds) > FEEDS_SEARCHED
    steps = len(feeds) * is_crowded + min(len(feeds), FEEDS_SEARCHED) + 1
    done = itertools.count(1)
    progress(0, steps)

    def stage(share: float, fewest: int) -> Stage:
        return Stage.of(forecaster, known, holdout, min(most, max(fewest, int(share * ENOUGH_WINDOWS))))

    choices: dict[tuple[str, Loss], _Choice] = {}
    if is_crowded:
        share = FEEDS_SEARCHED / len(feeds)
        whole, search = stage(share, FEWEST_FOR_INTERVALS), stage(share, FEWEST_TO_SEARCH)
        screen, moved = stage(share**2, FEWEST_TO_SCREEN), {}
        for feed in feeds:
            choices |= _screen(screen, feed)
            moved[feed] = _moved(choices[feed, Loss.HISTORY])
            progress(next(done), steps)
        feeds = sorted(feeds, key=lambda feed: -moved[feed])[:FEEDS_SEARCHED]
    else:
        whole = search = Stage.of(forecaster, known, holdout, most)
    for feed in feeds:
        choices |= {(feed, loss): _search(search, feed, loss) for loss in _losses_of(known, feed)}
        progress(next(done), steps)

    policy = {feed: dict(parts) for feed, parts in known.policy.items()}
    for (feed, loss), choice in choices.items():
        policy[feed][loss.part] = choice.fallback
    intervals = _intervals(whole, choices, policy)
    progress(steps, steps)
    return replace(known, policy=policy, fallbacks=_as_rows(choices), intervals=intervals)


def _losses_of(known: Calibration, feed: str) -> tuple[Loss, ...]:
    return OUTAGES if feed in known.columns.future else (Loss.HISTORY,)


def _search(stage: Stage, feed: str, loss: Loss) -> _Choice:
    """The best of the candidates."""
    known, tried = stage.known, []
    for method in _candidates(known, stage.forecaster.needs.gaps, feed, loss):
        policy = {**known.policy, feed: {**known.policy[feed], loss.part: method}}
        tried.append(_Choice(method, stage.errors([feed], loss, policy), stage))
    return min(tried, key=lambda choice: choice.errors.cost)


def _screen(stage: Stage, feed: str) -> dict[tuple[str, Loss], _Choice]:
    """The safe fallbacks. Only the loss of the whole feed is tried, and its errors stand for the lesser losses too."""
    policy = stage.known.policy
    errors = stage.errors([feed], Loss.BOTH, policy)
    return {(feed, loss): _Choice(policy[feed][loss.part], errors, stage) for loss in _losses_of(stage.known, feed)}


def _candidates(known: Calibration, gaps: Gaps, feed: str, loss: Loss) -> list[str]:
    if gaps == Gaps.ALL:
        return [MASKED]
    return candidates(loss, known.timing.seasons, feed in known.columns.categories, maskable=gaps == Gaps.FEEDS)


def _safe_policy(known: Calibration, gaps: Gaps) -> Policy:
    """Fallbacks that are seldom far from the best. They serve until better ones are found."""

    def safe(feed: str, loss: Loss) -> str:
        options = _candidates(known, gaps, feed, loss)
        return next(name for name in (*SAFE_FALLBACKS, options[0]) if name in options)

    return {feed: {loss.part: safe(feed, loss) for loss in OUTAGES} for feed in known.columns.breakable}


def _moved(choice: _Choice) -> float:
    """How much a loss changed the errors, either way. On few windows that is steadier than what it added."""
    clean = choice.stage.clean.scaled
    return float(np.nanmean([np.abs(errors - clean[name]) for name, errors in choice.errors.scaled.items()]))


def _intervals(whole: Stage, choices: dict[tuple[str, Loss], _Choice], policy: Policy) -> dict[str, Intervals]:
    columns = whole.known.columns
    together = {loss: whole.errors(columns.breakable, loss, policy) for loss in OUTAGES if columns.breakable}
    rolled = whole.rolled_errors(policy)
    intervals = {}
    for name, errors in whole.clean.scaled.items():
        clean = ErrorTable.of(errors)
        tables = [[clean] * len(Loss) for _ in range(len(columns.feeds) + 1)]
        for loss, lost in together.items():
            for place in (ALL_FEEDS, *map(columns.feeds.index, columns.trusted)):  # those are never lost on purpose
                tables[place][loss] = ErrorTable.of(lost.scaled[name])
        for (feed, loss), choice in choices.items():
            own = ErrorTable.of(choice.errors.scaled[name]) if choice.stage is whole else clean.times(1 + choice.added)
            tables[columns.feeds.index(feed)][loss] = own
        steps = np.array([[table.steps for table in row] for row in tables])
        quantiles = np.array([[table.quantiles for table in row] for row in tables])
        growth = clean.growth_to(rolled.scaled.get(name, np.array([np.nan])))
        intervals[name] = Intervals(ErrorTable(steps, quantiles), growth)
    return intervals


def _as_rows(choices: dict[tuple[str, Loss], _Choice]) -> list[dict[str, Any]]:
    return [
        {"feed": feed, "lost": loss.part, "fallback": choice.fallback, "added_mae_percent": 100 * choice.added}
        for (feed, loss), choice in choices.items()
    ]
