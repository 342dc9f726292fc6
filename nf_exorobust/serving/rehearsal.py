"""Calibration: lose each feed on rows that the models never saw, keep what does least harm, and measure that."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nf_exorobust.data.holdout import Holdout
from nf_exorobust.forecasters import Forecaster, Gaps
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.evidence import Evidence
from nf_exorobust.serving.fallbacks import MASKED, OUTAGES, Loss, Policy, candidates
from nf_exorobust.serving.intervals.widening import HORIZONS_LATE
from nf_exorobust.serving.measuring import Trial, Trials, healthy_intervals, late_trials, short_trials, with_widening
from nf_exorobust.serving.progress import Progress
from nf_exorobust.serving.stage import Half, Stage

# Every pass costs in proportion to the feeds, so with many only those that matter most have their fallbacks searched.
FEEDS_SEARCHED = 8
SAFE_FALLBACKS = (MASKED, "fade", "typical")  # for the others: the first of these that applies
ENOUGH_WINDOWS = 600
FEWEST_TO_SCREEN, FEWEST_TO_SEARCH = 16, 48  # windows

_ByFeed = dict[tuple[str, Loss], Trial]


class Budget(NamedTuple):
    """How many windows each kind of trial gets."""

    clean: int
    one_feed: int  # to choose its fallbacks, and as many to measure them
    all_feeds: int
    target: int  # late or short

    @classmethod
    def of(cls, forecaster: Forecaster, feeds: int, most: int) -> Budget:
        """None is above `most`."""
        if forecaster.needs.costly:
            return cls(most, most // 2, most // 2, most // 5)
        budget = cls(most, most // 4, most // 2, 300)
        if forecaster.needs.ensemble:
            budget = cls(clean=500, one_feed=48, all_feeds=200, target=100)
        if feeds > FEEDS_SEARCHED:
            share = FEEDS_SEARCHED / feeds
            one_feed = max(FEWEST_TO_SEARCH, int(share * min(budget.one_feed, ENOUGH_WINDOWS // 2)))
            budget = cls(clean=400, one_feed=one_feed, all_feeds=200, target=100)
        return cls(*(min(windows, most) for windows in budget))


def rehearse(
    forecaster: Forecaster, known: Calibration, holdout: Holdout, most: int, progress: Progress
) -> Calibration:
    """`known`, with the fallbacks and the intervals that the holdout shows, on at most `most` of its windows."""
    feeds = known.columns.breakable
    known = replace(known, policy=_safe_policy(known, forecaster.needs.gaps))
    budget = Budget.of(forecaster, len(feeds), most)
    has_many = len(feeds) > FEEDS_SEARCHED
    steps, done = len(feeds) + has_many * FEEDS_SEARCHED + 1, itertools.count()

    def step_done() -> None:
        progress(next(done), steps)

    def stage_of(windows: int, half: Half, extra: int = 0) -> Stage:
        return Stage.of(forecaster, known, holdout, windows, half, extra)

    step_done()
    whole = stage_of(budget.clean, Half.BOTH)
    healthy = {name: healthy_intervals(name, whole.clean, whole) for name in whole.clean.answers}
    alone: _ByFeed = {}
    searched: Sequence[str] = feeds
    if has_many:
        windows = max(FEWEST_TO_SCREEN, budget.one_feed * FEEDS_SEARCHED // len(feeds))
        alone = _screen(stage_of(windows, Half.LATER), step_done)
        searched = sorted(feeds, key=lambda feed: _moved(alone[feed, Loss.HISTORY]), reverse=True)[:FEEDS_SEARCHED]
    search, measure = (stage_of(budget.one_feed, half) for half in (Half.EARLIER, Half.LATER))
    policy = dict(known.policy)
    for feed in searched:
        losses = _losses_of(known, feed)
        policy[feed] = {**policy[feed], **{loss.part: _best_fallback(search, feed, loss) for loss in losses}}
        alone |= {(feed, loss): Trial(measure.errors([feed], loss, policy), measure.clean) for loss in losses}
        step_done()

    later = stage_of(budget.all_feeds, Half.LATER)
    together = {loss: Trial(later.errors(feeds, loss, policy), later.clean) for loss in OUTAGES if feeds}
    target = stage_of(budget.target, Half.BOTH, extra=max(HORIZONS_LATE) * known.timing.h)
    trials = Trials(alone, together, late_trials(target), short_trials(target))
    step_done()
    return replace(
        known,
        policy=policy,
        fallbacks=_as_rows(alone, policy),
        intervals={name: with_widening(name, own, trials, whole) for name, own in healthy.items()},
        evidence=Evidence.learn(later.clean.signed, together[Loss.BOTH].broken.signed) if feeds else None,
    )


def _screen(stage: Stage, step_done: Callable[[], None]) -> _ByFeed:
    """Lose each feed once, with its safe fallback. The errors of that stand for its lesser losses too."""
    trials: _ByFeed = {}
    for feed in stage.known.columns.breakable:
        trial = Trial(stage.errors([feed], Loss.BOTH, stage.known.policy), stage.clean)
        trials |= {(feed, loss): trial for loss in _losses_of(stage.known, feed)}
        step_done()
    return trials


def _losses_of(known: Calibration, feed: str) -> tuple[Loss, ...]:
    return OUTAGES if feed in known.columns.future else (Loss.HISTORY,)


def _best_fallback(stage: Stage, feed: str, loss: Loss) -> str:
    policy = stage.known.policy

    def cost(fallback: str) -> float:
        return stage.errors([feed], loss, {**policy, feed: {**policy[feed], loss.part: fallback}}).cost

    options = _candidates(stage.known, stage.forecaster.needs.gaps, feed, loss)
    return options[0] if len(options) == 1 else min(options, key=cost)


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


def _moved(trial: Trial) -> float:
    """How much a loss changed the errors, either way. On few windows that is steadier than what it added."""
    clean = trial.clean.signed
    return float(np.nanmean([np.abs(errors - clean[name]) for name, errors in trial.broken.signed.items()]))


def _as_rows(trials: _ByFeed, policy: Policy) -> list[dict[str, Any]]:
    return [
        {"feed": feed, "lost": loss.part, "fallback": policy[feed][loss.part], "added_mae_percent": 100 * trial.added}
        for (feed, loss), trial in trials.items()
    ]
