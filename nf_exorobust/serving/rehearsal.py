"""Calibration: lose each feed on rows that the models never saw, and keep what does least harm."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nf_exorobust.data.holdout import Holdout
from nf_exorobust.forecasters import Forecaster, Gaps
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.fallbacks import LOSSES, MASKED, OUTAGES, Loss, Policy, candidates
from nf_exorobust.serving.intervals import ALL_FEEDS, ErrorTable, Intervals
from nf_exorobust.serving.progress import Progress
from nf_exorobust.serving.stage import Errors, Stage

# Every pass costs in proportion to the feeds, so with many only those that matter most have their fallbacks searched.
FEEDS_SEARCHED = 8
SAFE_FALLBACKS = (MASKED, "fade", "typical")  # for the others: the first of these that applies
ENOUGH_WINDOWS = 600
WINDOWS_WITH_MANY_FEEDS = 300
WINDOWS_FOR_AN_ENSEMBLE, ENSEMBLE_SEARCH = 400, 64
FEWEST_TO_SCREEN, FEWEST_TO_SEARCH = 16, 48  # windows


class _Choice(NamedTuple):
    """The fallback for one loss of one feed, and what it left."""

    fallback: str
    errors: Errors
    clean: Errors  # on the same windows

    @property
    def added(self) -> float:
        """Error, as a share of the clean one."""
        return self.errors.cost / max(self.clean.cost, 1e-12) - 1


_Choices = dict[tuple[str, Loss], _Choice]


def rehearse(
    forecaster: Forecaster, known: Calibration, holdout: Holdout, most: int, progress: Progress
) -> Calibration:
    """`known`, with the fallbacks and the intervals that the holdout shows, on at most `most` of its windows."""
    feeds = known.columns.breakable
    known = replace(known, policy=_safe_policy(known, forecaster.needs.gaps))
    has_few_feeds = len(feeds) <= FEEDS_SEARCHED
    feeds_tried = len(feeds) if has_few_feeds else len(feeds) + FEEDS_SEARCHED
    steps, done = feeds_tried + 1, itertools.count()

    def step_done() -> None:
        progress(next(done), steps)

    def stage_of(windows: float) -> Stage:
        return Stage.of(forecaster, known, holdout, min(most, int(windows)))

    step_done()
    is_ensemble = forecaster.needs.ensemble
    if has_few_feeds and is_ensemble:
        stage = stage_of(WINDOWS_FOR_AN_ENSEMBLE)
        choices = _search_feeds(stage_of(ENSEMBLE_SEARCH), feeds, step_done)
    elif has_few_feeds:
        stage = stage_of(most)
        choices = _search_feeds(stage, feeds, step_done)
    else:
        stage = stage_of(WINDOWS_WITH_MANY_FEEDS)
        choices = _screen_then_search(stage_of, feeds, step_done, ENSEMBLE_SEARCH if is_ensemble else ENOUGH_WINDOWS)

    policy = {feed: dict(parts) for feed, parts in known.policy.items()}
    for (feed, loss), choice in choices.items():
        policy[feed][loss.part] = choice.fallback
    intervals = _intervals(stage, choices, policy, on_this_stage=has_few_feeds and not is_ensemble)
    step_done()
    return replace(known, policy=policy, fallbacks=_as_rows(choices), intervals=intervals)


def _search_feeds(stage: Stage, feeds: Sequence[str], step_done: Callable[[], None]) -> _Choices:
    choices: _Choices = {}
    for feed in feeds:
        choices |= {(feed, loss): _search(stage, feed, loss) for loss in _losses_of(stage.known, feed)}
        step_done()
    return choices


def _screen_then_search(
    stage_of: Callable[[float], Stage], feeds: Sequence[str], step_done: Callable[[], None], enough: int
) -> _Choices:
    """Lose each feed once on a few windows, and search only for those that moved the forecasts most."""
    share = FEEDS_SEARCHED / len(feeds)  # a window costs in proportion to the feeds
    search = stage_of(max(FEWEST_TO_SEARCH, share * enough))
    screen = stage_of(max(FEWEST_TO_SCREEN, share * len(search)))  # and so does the number of passes here
    choices: _Choices = {}
    for feed in feeds:
        choices |= _screen(screen, feed)
        step_done()
    ranked = sorted(feeds, key=lambda feed: _moved(choices[feed, Loss.HISTORY]), reverse=True)
    return choices | _search_feeds(search, ranked[:FEEDS_SEARCHED], step_done)


def _losses_of(known: Calibration, feed: str) -> tuple[Loss, ...]:
    return OUTAGES if feed in known.columns.future else (Loss.HISTORY,)


def _search(stage: Stage, feed: str, loss: Loss) -> _Choice:
    """The best of the candidates."""
    known, tried = stage.known, []
    for method in _candidates(known, stage.forecaster.needs.gaps, feed, loss):
        policy = {**known.policy, feed: {**known.policy[feed], loss.part: method}}
        tried.append(_Choice(method, stage.errors([feed], loss, policy), stage.clean))
    return min(tried, key=lambda choice: choice.errors.cost)


def _screen(stage: Stage, feed: str) -> _Choices:
    """The safe fallbacks. Only the loss of the whole feed is tried, and its errors stand for the lesser losses too."""
    policy = stage.known.policy
    errors = stage.errors([feed], Loss.BOTH, policy)
    return {
        (feed, loss): _Choice(policy[feed][loss.part], errors, stage.clean) for loss in _losses_of(stage.known, feed)
    }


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
    clean = choice.clean.scaled
    return float(np.nanmean([np.abs(errors - clean[name]) for name, errors in choice.errors.scaled.items()]))


def _intervals(stage: Stage, choices: _Choices, policy: Policy, on_this_stage: bool) -> dict[str, Intervals]:
    """Unless the choices were made `on_this_stage`, they had too few windows for tables of their own."""
    columns = stage.known.columns
    together = {loss: stage.errors(columns.breakable, loss, policy) for loss in OUTAGES if columns.breakable}
    rolled = stage.rolled_errors(policy)
    intervals = {}
    for name, errors in stage.clean.scaled.items():
        clean = ErrorTable.of(errors)
        tables = [[clean] * len(LOSSES) for _ in range(len(columns.feeds) + 1)]
        for loss, lost in together.items():
            for place in (ALL_FEEDS, *map(columns.feeds.index, columns.trusted)):  # those are never lost on purpose
                tables[place][loss] = ErrorTable.of(lost.scaled[name])
        for (feed, loss), choice in choices.items():
            own = ErrorTable.of(choice.errors.scaled[name]) if on_this_stage else clean.times(1 + choice.added)
            tables[columns.feeds.index(feed)][loss] = own
        growth = clean.growth_to(rolled.scaled.get(name, np.array([np.nan])))
        stacked = ErrorTable.stack([ErrorTable.stack(row) for row in tables])
        intervals[name] = Intervals(stacked, growth, _stretches(name, stage, together, choices))
    return intervals


def _stretches(name: str, stage: Stage, together: dict[Loss, Errors], choices: _Choices) -> np.ndarray | None:
    """See `Intervals.stretch`. One feed's loss widens it by that feed's share of the error that losing all adds."""
    clean, feeds = stage.clean.stretch(name), stage.known.columns.feeds
    if clean is None:
        return None
    stretch = np.full((len(feeds) + 1, len(LOSSES)), clean)
    for loss, lost in together.items():
        stretch[:, loss] = max(lost.stretch(name) or clean, clean)
    for (feed, loss), choice in choices.items():
        all_added = together[loss].cost / max(stage.clean.cost, 1e-12) - 1
        share = np.clip(choice.added / all_added, 0, 1) if all_added > 0 else 0
        stretch[feeds.index(feed), loss] = clean + share * (stretch[ALL_FEEDS, loss] - clean)
    return stretch


def _as_rows(choices: _Choices) -> list[dict[str, Any]]:
    return [
        {"feed": feed, "lost": loss.part, "fallback": choice.fallback, "added_mae_percent": 100 * choice.added}
        for (feed, loss), choice in choices.items()
    ]
