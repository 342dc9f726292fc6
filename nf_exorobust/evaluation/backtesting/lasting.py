"""Write a backtest's episodes into its frames."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.panel import Panel
from nf_exorobust.evaluation.backtesting.schedule import Run, like_the_frame
from nf_exorobust.faults import Context, inject
from nf_exorobust.faults.episodes import Episode
from nf_exorobust.faults.inject import check_aim


class Span(NamedTuple):
    """An episode on the calendar."""

    episode: Episode
    feeds: list[str]  # those that it hits
    first: Any
    last: Any
    h: int
    seed: int


def spans_of(episodes: Sequence[Episode], runs: Sequence[Run], panel: Panel, h: int) -> list[Span]:
    """Each lasts for so many runs' periods, from its start."""
    columns, spans = panel.roster.columns, []
    numeric = [name for name in columns.breakable if name not in columns.categories]
    for seed, episode in enumerate(episodes):
        if not isinstance(episode, Episode) or episode.start is None:
            raise ValueError(f"episodes need a start, as in Episode(Outage(), 3, start='2024-11-05'), got {episode!r}.")
        check_aim(episode.fault, columns.breakable)
        feeds = list(episode.fault.feeds or numeric)
        if not feeds or not set(feeds) <= set(numeric):
            raise ValueError(f"An episode damages feeds that hold numbers and are not trusted. Those are {numeric}.")
        first = like_the_frame(episode.start, panel)
        if not runs[0].start <= first <= runs[-1].end:
            raise ValueError(
                f"The episode {episode.label!r} starts at {episode.start}, outside the backtest: {runs[0].start} to "
                f"{runs[-1].end}. Move it, or raise n_windows."
            )
        hit = [run for run in runs if run.end >= first][: episode.horizons]
        spans.append(Span(episode, feeds, first, hit[-1].end, h, seed))
    return spans


def with_episode(df: pd.DataFrame, span: Span, columns: Columns) -> pd.DataFrame:
    """`df` with the fault in the span's rows."""
    df = df.astype(dict.fromkeys(span.feeds, float))
    so_far = df[df[columns.time] <= span.last].sort_values(columns.time)
    for _, rows in so_far.groupby(columns.id, observed=True):
        df.loc[rows.index, span.feeds] = _damaged(rows.set_index(columns.time)[span.feeds], span).to_numpy()
    return df


def with_episode_as_issued(issued: pd.DataFrame, df: pd.DataFrame, span: Span, columns: Columns) -> pd.DataFrame:
    """`issued` with the fault in the span's rows. Each issue is damaged where it stands in the undamaged `df`."""
    feeds = [name for name in span.feeds if name in issued]
    issued = issued.astype(dict.fromkeys(feeds, float))
    so_far = df[df[columns.time] <= span.last].drop_duplicates([columns.id, columns.time], keep="last")
    by_series = so_far.set_index(columns.time).sort_index().groupby(columns.id, observed=True)[span.feeds]
    timelines = {series: rows.astype(float) for series, rows in by_series}
    hit = issued[issued[columns.time].between(span.first, span.last) & issued[columns.id].isin(timelines)]
    for (series, _), issue in hit.groupby([columns.id, "cutoff"], observed=True):
        timeline = timelines[series].copy()
        issue = issue[issue[columns.time].isin(timeline.index)]
        timeline.loc[issue[columns.time], feeds] = issue[feeds].to_numpy()
        issued.loc[issue.index, feeds] = _damaged(timeline, span).loc[issue[columns.time], feeds].to_numpy()
    return issued


def _damaged(timeline: pd.DataFrame, span: Span) -> pd.DataFrame:
    """One series' feeds by time, up to the span's end. The fault goes by their moments before its start."""
    before = timeline[timeline.index < span.first]
    lasting = len(timeline) - len(before)
    if before.empty or not lasting:
        return timeline
    mean, sd = (torch.tensor(moment.to_numpy())[None, None] for moment in (before.mean(), before.std(ddof=0)))
    newest = min(span.h, lasting)
    context = Context(newest, lasting - newest, span.feeds, mean, sd)
    x = torch.tensor(timeline.to_numpy(np.float64))[None]
    damaged = inject(span.episode.throughout, x, torch.Generator().manual_seed(span.seed), context)
    return pd.DataFrame(damaged[0].numpy(), timeline.index, timeline.columns)
