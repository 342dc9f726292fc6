"""Write a backtest's episodes into its frames."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.panel import Panel
from nf_exorobust.evaluation.backtesting.schedule import Run, like_the_frame
from nf_exorobust.faults import corrupt
from nf_exorobust.faults.episodes import Episode
from nf_exorobust.faults.inject import check_aim


class Span(NamedTuple):
    """An episode on the calendar."""

    episode: Episode
    first: Any
    last: Any


def spans_of(episodes: Sequence[Episode], runs: Sequence[Run], panel: Panel) -> list[Span]:
    """Each lasts for so many runs' periods, from its start."""
    spans = []
    for episode in episodes:
        if not isinstance(episode, Episode) or episode.start is None:
            raise ValueError(f"episodes need a start, as in Episode(Outage(), 3, start='2024-11-05'), got {episode!r}.")
        check_aim(episode.fault, panel.roster.columns.breakable)
        first = like_the_frame(episode.start, panel)
        if not runs[0].start <= first <= runs[-1].end:
            raise ValueError(
                f"The episode {episode.label!r} starts at {episode.start}, outside the backtest: {runs[0].start} to "
                f"{runs[-1].end}. Move it, or raise n_windows."
            )
        hit = [run for run in runs if run.end >= first][: episode.horizons]
        spans.append(Span(episode, first, hit[-1].end))
    return spans


def with_episode(df: pd.DataFrame, span: Span, columns: Columns, h: int, seed: int) -> pd.DataFrame:
    """`df` with the fault in the span's rows."""
    fault = span.episode.throughout
    feeds = [name for name in fault.feeds or columns.breakable if name not in columns.categories]
    if text := [name for name in fault.feeds or () if name in columns.categories]:
        raise ValueError(f"An episode damages numbers, and {text} hold text. Aim it at other feeds.")
    df = df.astype(dict.fromkeys(feeds, float))
    rows = df[[columns.id, columns.time, *feeds]].set_axis(["unique_id", "ds", *feeds], axis=1)
    for _, series in rows[rows["ds"] <= span.last].sort_values("ds").groupby("unique_id", observed=True):
        lasting = int((series["ds"] >= span.first).sum())
        newest = min(h, lasting)
        if 0 < lasting < len(series):
            damaged = corrupt(fault, series[:-newest], series[-newest:], lasting - newest, seed)
            df.loc[series.index, feeds] = np.concatenate([part[feeds] for part in damaged])
    return df


def with_episode_as_issued(issued: pd.DataFrame, df: pd.DataFrame, span: Span, columns: Columns) -> pd.DataFrame:
    """`issued`, whose broken feeds take the values of the damaged `df` over the span."""
    keys = [columns.id, columns.time]
    feeds = [name for name in span.episode.fault.feeds or columns.breakable if name in issued]
    damaged = issued[keys].join(df.drop_duplicates(keys, keep="last").set_index(keys)[feeds], on=keys)
    is_hit = issued[columns.time].between(span.first, span.last)
    return issued.assign(**{name: issued[name].mask(is_hit, damaged[name]) for name in feeds})
