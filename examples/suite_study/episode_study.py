"""What a guard makes of quiet faults that last seven horizons, in the feed that is worth most and in all feeds."""

from dataclasses import replace

import numpy as np
import pandas as pd
from tasks import Task

from nf_exorobust import FeedGuard, audit
from nf_exorobust.data.holdout import step_for
from nf_exorobust.faults import Episode, Swap
from nf_exorobust.faults.episodes import QUIET
from nf_exorobust.report.episodes import IN_TIME, each_episode

CLEAN_WINDOWS = 300
RATIOS = ["first", "second", "later", "unguarded", "end over clean"]


def episodes_for(guard: FeedGuard) -> dict[Episode, str]:
    """Each episode, and what it is aimed at. A swap takes the two best feeds."""
    worth = guard.fallbacks.groupby("feed")["added_mae_percent"].max().sort_values(ascending=False)
    episodes = {}
    for fault in QUIET:
        best = tuple(worth.index[: 2 if isinstance(fault, Swap) else 1])
        if len(worth) > 1 or not isinstance(fault, Swap):
            episodes[Episode(fault)] = "all feeds"
        if len(worth) > len(best):
            episodes[Episode(replace(fault, feeds=best))] = "one feed"
    return episodes


def score(task: Task, guard: FeedGuard) -> pd.DataFrame:
    """A row for each episode, and one for the clean windows."""
    episodes = episodes_for(guard)
    step = step_for(task.test_size - task.h, len(task.series), CLEAN_WINDOWS, guard.calibration.timing.reach)
    step = task.h * max(1, round(step / task.h)) if "as-issued" in task.about["future_kind"] else step
    results = audit(guard, pd.concat(task.series), task.test_size, step, faults=list(episodes))

    bare, guarded = (row for _, row in results.scores.iterrows())
    table = [{"fault": "clean", "MAE over bare": guarded["mae_std"] / bare["mae_std"]}]
    for (episode, aim), (_, rows) in zip(episodes.items(), results.episodes.groupby("fault", sort=False), strict=True):
        is_later = rows["is_on"] & (rows["horizon"] > 1)
        parts = {"first": rows["horizon"] == 1, "second": rows["horizon"] == 2, "later": is_later}
        row = {name: rows["mae"][part].mean() / rows["mae_no_feeds"][part].mean() for name, part in parts.items()}
        row["unguarded"] = rows["mae_unguarded"][is_later].mean() / rows["mae_no_feeds"][is_later].mean()
        harmful = each_episode(rows).query("is_harmful")
        row |= {"harmful": len(harmful), "in time": (harmful["delay"] < IN_TIME).sum()}
        last = rows[~rows["is_on"] & (rows["horizon"] == rows["horizon"].max())]
        row["end over clean"] = last["mae"].mean() / last["mae_clean"].mean()
        table.append({"fault": episode.fault.kind, "aim": aim, "still named": 100 * last["reported"].mean(), **row})
    return pd.DataFrame(table)


def show(scores: pd.DataFrame) -> None:
    """Geometric means over the tasks of MAE over that with no feeds, and shares of the harmful episodes."""
    is_clean = scores["fault"] == "clean"
    clean = scores[is_clean].groupby("model", sort=False)[["MAE over bare"]].agg(["mean", "max"])
    print("Clean", clean.round(3).to_string(), sep="\n", end="\n\n")
    for keys in (["model", "aim"], ["model", "fault"], ["model"]):
        groups = scores[~is_clean].groupby(keys, sort=False)
        table = groups[RATIOS].agg(lambda ratios: np.exp(np.log(ratios).mean()))
        table["worst task, later"] = groups["later"].max()
        table["harmful"] = groups["harmful"].sum()
        table["named in time, %"] = 100 * groups["in time"].sum() / table["harmful"]
        table["still named at the end, %"] = groups["still named"].mean()
        print(table.round(2).to_string(), end="\n\n")
