"""One table of scores, and what can be read from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from nf_exorobust.data.frames import TEXT
from nf_exorobust.data.storage import versions
from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.episodes import summarise

DIVERGENT = 2.0
_TEXT = ["dataset", "model", "fault", "kind", "feeds", "part", "architecture", "budget", "error"]
_FLAGS = ["uses_feeds", "ignores_feeds", "ignores_horizon", "divergent", "guarded"]
METRICS = ["mse", "mae", "mse_std", "mae_std", "vs_floor", "coverage", "width"]
_NUMBERS = [*METRICS, "level", "alarms", "severity", "exo_dropout", "exo_faults", "fit_seconds"]


def strict_mean(values: pd.Series) -> float:
    """A mean from which a failed trial cannot vanish."""
    return values.mean(skipna=False)


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One under another. Empty parts have no say on the columns' types."""
    return pd.concat([part for part in parts if len(part)] or [*parts[:1]] or [pd.DataFrame()], ignore_index=True)


def _tidy(scores: pd.DataFrame, floor: str | None) -> pd.DataFrame:
    first = ["dataset", "model", "seed", "fault", *METRICS]
    scores = scores.reindex(columns=list(dict.fromkeys([*first, *_NUMBERS, *_FLAGS, *_TEXT, *scores.columns])))
    scores = scores.astype(dict.fromkeys(_NUMBERS, float) | dict.fromkeys(_TEXT, TEXT))
    scores[_FLAGS] = scores[_FLAGS].eq(True)
    clean = scores[scores["fault"] == CLEAN]
    reference = scores["dataset"].map(clean[clean["model"] == floor].groupby("dataset")["mse_std"].agg(strict_mean))
    scores["vs_floor"] = 100 * (scores["mse_std"] / reference.astype(float) - 1)
    diverged = (scores["kind"] == CLEAN) & (scores["vs_floor"] > 100 * (DIVERGENT - 1))
    scores["divergent"] = diverged.groupby([scores["dataset"], scores["model"], scores["seed"]]).transform("any")
    return scores


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """The tables that statistics and reports read. `print` it for the robustness table.

    Attributes:
        scores: One row per data set, model, seed and fault. docs/api.md lists the columns.
        worst: For each of those, the window in which the fault added the most error.
        blocks: Clean `mse_std` over consecutive stretches of the test rows.
        meta: The floor's name, package versions, and each data set's fingerprint and split.
        forecasts: One row for each series, cutoff and time, with `y` and a column for each forecast.
        status: In a backtest, what the guard reported at each cutoff.
        episodes: One row for each model, lasting fault, start and horizon.
    """

    scores: pd.DataFrame
    worst: pd.DataFrame
    blocks: pd.DataFrame
    meta: dict[str, Any]
    forecasts: pd.DataFrame = field(default_factory=pd.DataFrame)
    status: pd.DataFrame = field(default_factory=pd.DataFrame)
    episodes: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def combine(
        cls,
        scores: Sequence[pd.DataFrame],
        worst: Sequence[pd.DataFrame],
        blocks: Sequence[pd.DataFrame],
        meta: dict[str, Any],
    ) -> Self:
        """Join pieces of the three tables, and compare each score with the floor that `meta` names."""
        all_scores = _tidy(joined(scores), meta.get("floor"))
        return cls(all_scores, joined(worst), joined(blocks), {"versions": versions(), **meta})

    def with_tables(self, **pieces: Sequence[pd.DataFrame]) -> Self:
        """With `forecasts`, `status` or `episodes`, each joined from its pieces."""
        tables: dict[str, Any] = {name: joined(parts) for name, parts in pieces.items()}
        return replace(self, **tables)

    @property
    def has_paired_faults(self) -> bool:
        """Whether every fault was scored on the same windows. In a backtest each has its own days."""
        return "fault" not in self.forecasts

    def episode_summary(self) -> pd.DataFrame:
        """For each model and lasting fault, its MAE over that without feeds, and how soon the fault was reported.

        The MAE is of the `first` horizon, the `later` ones and those `after` the end. `harmful` is the percent of
        episodes that would do harm unguarded, and `reported_in_time` the percent of those in whose first three
        horizons a broken feed was named. `delay` is the median number of horizons before a report.
        """
        return summarise(self.episodes)

    def summary(self, metric: str = "mse_std") -> pd.DataFrame:
        """Models by faults: the mean of `metric` over seeds, then over data sets. A failed trial makes it NaN."""
        if metric not in self.scores or self.scores[metric].dtype != float:
            raise ValueError(f"metric must be one of {METRICS}, got {metric!r}.")
        by_dataset = self.scores.groupby(["model", "fault", "dataset"], sort=False)[metric].agg(strict_mean)
        table = by_dataset.groupby(["model", "fault"], sort=False).agg(strict_mean).unstack("fault")
        return table.reindex(index=self.scores["model"].unique(), columns=self.scores["fault"].unique())

    def flags(self) -> pd.Series:
        """For each model, in words: failed trials, divergent seeds, and whether it ignores its feeds."""
        notes = {}
        for model, rows in self.scores.groupby("model", sort=False):
            trials = rows.groupby(["dataset", "seed"]).agg(
                {"error": "first", "divergent": "any", "ignores_feeds": "any", "ignores_horizon": "any"}
            )
            errors, divergent = trials["error"].dropna(), trials["divergent"].sum()
            found = [f"{len(errors)} of {len(trials)} failed: {errors.iloc[0]}"] if len(errors) else []
            found += [f"{divergent} of {len(trials)} divergent"] if divergent else []
            if trials["ignores_feeds"].any():
                found.append("ignores its feeds")
            if trials["ignores_horizon"].any():
                found.append("reads no feed over the horizon")
            notes[model] = "; ".join(found)
        return pd.Series(notes, name="flags")

    def ranking(self, metric: str = "mse_std") -> pd.Series:
        """Mean `metric` over the faults, best first. Models that ignore or lack feeds are left out."""
        rows = self.scores
        left_out = set(rows.loc[rows["ignores_feeds"] | (~rows["uses_feeds"] & rows["error"].isna()), "model"])
        return self.summary(metric).drop(index=list(left_out), columns=CLEAN).mean(axis=1, skipna=False).sort_values()

    def feed_ranking(self) -> pd.DataFrame:
        """The MAE that losing each feed adds, largest first. It needs `faults="feeds"` in the audit."""
        rows = self.scores
        aimed = rows[(rows["kind"] == "outage") & (rows["part"] == "both") & rows["feeds"].notna() & rows["uses_feeds"]]
        keys = ["dataset", "model"]
        lost = aimed.groupby([*keys, "feeds"], sort=False)["mae"].agg(strict_mean).reset_index()
        clean = rows[rows["fault"] == CLEAN].groupby(keys)["mae"].agg(strict_mean).rename("clean_mae")
        table = lost.join(clean, on=keys).rename(columns={"feeds": "feed"})
        table["added_percent"] = 100 * (table["mae"] / table["clean_mae"] - 1)
        return table.sort_values([*keys, "added_percent"], ascending=[True, True, False], ignore_index=True)

    def table(self, metric: str = "mse_std") -> pd.DataFrame:
        """`summary` as text, with the percentage against the floor and each model's flags."""
        cells = self.summary(metric).map(
            lambda value: "failed" if np.isnan(value) else f"{value:.3g}" if value >= 1000 else f"{value:.3f}"
        )
        if metric == "mse_std" and self.meta.get("floor") and self.has_paired_faults:
            cells += self.summary("vs_floor").map(lambda value: f" ({value:+.0f}%)" if abs(value) < 1e4 else "")
        flags = self.flags()
        return cells.assign(flags=flags) if flags.str.len().any() else cells

    def __repr__(self) -> str:
        metric = "mse_std" if self.has_paired_faults else "mae"
        return self.table(metric).rename_axis(index=None, columns=metric).to_string()
