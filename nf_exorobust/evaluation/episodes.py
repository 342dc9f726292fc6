"""Score faults that last: horizon by horizon, with the delay until the guard reports them."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import rows
from nf_exorobust.evaluation.damage import Damage
from nf_exorobust.faults import Outage
from nf_exorobust.faults.episodes import Episode

HORIZONS_AFTER = 4  # in which trust should return


class Served(NamedTuple):
    """Forecasts of B windows."""

    points: dict[str, np.ndarray]  # each model's, [B, H]
    named: np.ndarray | None  # the columns that a guard reported, [B, 1 + K]


Serve = Callable[[Windows], Served]


class Timeline:
    """Stretches of the test rows, each of an episode's horizons and a few after it."""

    def __init__(self, damage: Damage, horizons: int, behind: int, starts: int, every_series: bool) -> None:
        test = damage.holdout
        self.damage, self.horizons, self.behind = damage, horizons, behind
        self.length = min(horizons + HORIZONS_AFTER, test.test_size // test.h)
        places = test.test_size // test.h - self.length + 1
        rng = np.random.default_rng(damage.seed)
        if every_series:
            shared = rng.permutation(places)[: max(1, starts // test.n_series)]
            chosen = (places * np.arange(test.n_series)[:, None] + shared).ravel()
        else:
            chosen = rng.permutation(test.n_series * places)[:starts]
        self.series, back = np.divmod(np.sort(chosen), places)
        self.starts = test.panel.ends[self.series] - test.h * (back + self.length)

    def windows(self, episode: Episode | None) -> Windows:
        """One for each horizon of each stretch, as it would be seen then."""
        test, h = self.damage.holdout, self.damage.holdout.h
        behind = max(self.behind, episode.fault.reach(h) if episode else 0)
        whole = test.panel.windows(self.series, self.starts + self.length * h, behind + self.length * h, ahead=0)
        whole = whole.with_values(whole.values.copy())
        if episode is not None and whole.columns.breakable:
            lasting = (self.horizons - 1) * h
            to_its_end = whole.around(np.full(len(whole), behind + lasting), behind + lasting, h)
            rng = torch.Generator().manual_seed(zlib.crc32(f"{self.damage.seed} {episode.fault.kind}".encode()))
            self.damage.inject(episode.throughout, to_its_end, rng, lasting)
            hit = [whole.columns.names.index(name) for name in whole.columns.breakable]
            whole.values[:, hit, : behind + lasting + h] = to_its_end.values[:, hit]

        origins = np.tile(behind + h * np.arange(self.length), len(whole))
        windows = whole.take(np.arange(len(whole)).repeat(self.length)).around(origins, self.behind, h)
        windows.values[:, ~windows.columns.known_ahead, self.behind :] = np.nan
        windows.available[:, self.behind :] = True
        return windows

    def without_feeds(self) -> Windows:
        """The clean `windows`, with every feed lost that can be."""
        windows = self.windows(None)
        if windows.columns.breakable:
            self.damage.inject(Outage(), windows, torch.Generator(), windows.behind)
        return windows


class Baselines(NamedTuple):
    """What an episode's errors are set against."""

    clean: Served
    no_feeds: Served


def score_episode(
    episode: Episode, timeline: Timeline, serve: Serve, bare: Serve, baselines: Baselines
) -> dict[str, pd.DataFrame]:
    """For each model, the rows of `Results.episodes`. `bare` is `serve` without its guard."""
    test, windows = timeline.damage.holdout, timeline.windows(episode)
    truth = test.panel.truth(windows.series, windows.origin, test.h)
    horizon = np.tile(np.arange(1, timeline.length + 1), len(timeline.series))
    served = serve(windows)
    table = pd.DataFrame(
        {
            "fault": episode.label,
            "unique_id": windows.roster.labels[windows.series],
            "start": windows.roster.times(timeline.series, timeline.starts).astype(str).repeat(timeline.length),
            "horizon": horizon,
            "is_on": horizon <= episode.horizons,
            "reported": np.nan if served.named is None else _names_a_broken_feed(served.named, episode, windows),
        }
    )
    compared = {"mae": served, "mae_unguarded": served if bare == serve else bare(windows)}
    compared |= {"mae_clean": baselines.clean, "mae_no_feeds": baselines.no_feeds}
    nothing = np.full(truth.shape, np.nan)
    return {
        name: table.assign(
            **{column: rows.mean(np.abs(one.points.get(name, nothing) - truth)) for column, one in compared.items()}
        )
        for name in served.points
    }


def _names_a_broken_feed(named: np.ndarray, episode: Episode, windows: Windows) -> np.ndarray:
    is_hit = np.isin(windows.columns.names, list(episode.fault.feeds or windows.columns.breakable))
    is_hit[TARGET] = False
    return (named & is_hit).any(axis=1).astype(float)


def fitting_in(episode: Episode, test_size: int, h: int) -> Episode:
    """No longer than the test rows."""
    return replace(episode, horizons=min(episode.horizons, test_size // h))
