"""The table that says what was wrong and what was done."""

from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.faults.detect import Problem
from nf_exorobust.serving.fallbacks import Loss
from nf_exorobust.serving.repair import Layout, Policy, Repair

NO_FORECAST = "no forecast"
PATCHED = "patched from nearby rows"


class Status:
    """Collects one row per series, feed and problem."""

    def __init__(self, id_col: str, uids: pd.Index, times: pd.Index) -> None:
        self.columns = [id_col, "feed", "problem", "action", "steps", "first", "last"]
        self.uids, self.times = uids, times
        self.rows: list[tuple[Any, ...]] = []

    def add(self, where: np.ndarray, feed: str, problem: str, action: Any) -> None:
        """Add a row for each series with any of `where` [N, the last rows]. `action` is a text, or one per series."""
        series = np.flatnonzero(where.any(1))
        if not len(series):
            return
        where, ends = where[series], (series + 1) * (len(self.times) // len(self.uids))
        first, last = ends - where.shape[1] + where.argmax(1), ends - 1 - where[:, ::-1].argmax(1)
        actions = np.broadcast_to(np.asarray(action, dtype=object), len(self.uids))[series]
        found = zip(self.uids[series], actions, where.sum(1), self.times[first], self.times[last], strict=True)
        self.rows += [(uid, feed, problem, *rest) for uid, *rest in found]

    def add_series(self, uids: Any, feed: str, problem: str, action: str) -> None:
        """Add a row about each of `uids` as a whole."""
        self.rows += [(uid, feed, problem, action, 0, None, None) for uid in uids]

    def add_feeds(self, done: Repair, layout: Layout, policy: Policy) -> None:
        """Add what `repair` found."""
        problems = done.problems.numpy()
        for k in np.flatnonzero(problems.any((0, 2))):
            feed = layout.feeds[k]
            actions = np.array([policy[feed][loss.name.lower()] if loss else PATCHED for loss in Loss], dtype=object)
            for problem in list(Problem)[1:]:
                self.add(problems[:, k] == problem, feed, problem.name.lower(), actions[done.losses[:, k].numpy()])

    def table(self) -> pd.DataFrame:
        """The rows, by series."""
        table = pd.DataFrame(self.rows, columns=self.columns)
        return (
            table.sort_values(self.columns[0], key=lambda ids: ids.astype(str), kind="stable", ignore_index=True)
            if self.rows
            else table
        )
