"""An audit's episodes, for its bare models and its guard."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import pandas as pd

from nf_exorobust.evaluation.bare import BareModels
from nf_exorobust.evaluation.episodes import Baselines, Timeline, fitting_in, score_episode
from nf_exorobust.evaluation.guarded import GUARDED, GuardedModels
from nf_exorobust.faults import Episode

STARTS, STARTS_IF_COSTLY = 20, 2  # of each episode, over all series


def episode_tables(
    episodes: Sequence[Episode], bare: BareModels, guarded: GuardedModels | None, step_done: Callable[[], None]
) -> Iterator[pd.DataFrame]:
    """The pieces of `Results.episodes`. With a guard, only its forecasts are scored, beside the bare ones."""
    test, needs = bare.damage.holdout, bare.forecaster.needs
    serve = guarded.serve if guarded else bare.serve
    behind = guarded.known.rows_remembered if guarded else test.input_size

    @cache
    def prepared(horizons: int) -> tuple[Timeline, Baselines]:
        timeline = Timeline(bare.damage, horizons, behind, STARTS_IF_COSTLY if needs.costly else STARTS, needs.joint)
        return timeline, Baselines(serve(timeline.windows(None)), serve(timeline.without_feeds()))

    for episode in (fitting_in(one, test.test_size, test.h) for one in episodes):
        timeline, baselines = prepared(episode.horizons)
        for name, rows in score_episode(episode, timeline, serve, bare.serve, baselines).items():
            yield rows.assign(model=name + GUARDED if guarded else name)
        step_done()
