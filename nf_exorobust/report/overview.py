"""The figures about one model that a forecaster asks for first. All errors are MAE."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.scores import Scores

NAIVE = "SeasonalNaive"


@dataclass(frozen=True, eq=False)
class Overview:
    """From `Results.forecasts`.

    Attributes:
        results: Those of an audit or a backtest.
        model: The column of the forecast that would be published.
        no_feeds: That of the forecast without feeds, if there is one.
        level: Of the model's interval, if it has one.
        timezone: In which times without a zone are shown. They are then UTC.
        refused: How often a series that had an outcome got no forecast.
    """

    results: Scores
    model: str
    no_feeds: str | None
    level: float | None
    timezone: str | None
    refused: int = 0

    @classmethod
    def of(cls, results: Scores) -> Overview | None:
        """None for results that hold no forecasts, such as a grid's."""
        return cls(results, **results.meta["overview"]) if len(results.forecasts) else None

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The forecasts under plain names, on the local clock."""
        table = self.results.forecasts
        names = {"y": "y", "forecast": self.model, "naive": NAIVE, "no_feeds": self.no_feeds}
        if self.level is not None:
            names |= {"low": f"{self.model}-lo-{self.level:g}", "high": f"{self.model}-hi-{self.level:g}"}
        rows = pd.DataFrame({plain: table[name].astype(float) for plain, name in names.items() if name})
        rows = rows.replace([np.inf, -np.inf], np.nan)
        if self.level is not None:
            rows["covered"] = 100 * rows["y"].between(rows["low"], rows["high"]).where(rows["y"].notna()).astype(float)
        rest = {"alarm": table.get("alarm", False), "fault": table.get("fault", CLEAN)}
        return rows.assign(**table[["unique_id", "cutoff"]], time=local_times(table["ds"], self.timezone), **rest)

    @cached_property
    def clean(self) -> pd.DataFrame:
        """The `rows` that have an outcome and no fault, or all that have an outcome if none is without."""
        known = self.rows.dropna(subset="y")
        return known[known["fault"] == CLEAN] if (known["fault"] == CLEAN).any() else known

    @cached_property
    def errors(self) -> pd.DataFrame:
        """The absolute errors on the clean rows, of `forecast`, `naive` and any `no_feeds`."""
        return self.clean.filter(["forecast", "naive", "no_feeds"]).sub(self.clean["y"], axis=0).abs()

    @property
    def mae(self) -> pd.Series:
        """The mean of `errors`."""
        return self.errors.mean()

    @property
    def runs(self) -> pd.DataFrame:
        """One clean row for each series and forecast."""
        return self.clean.drop_duplicates(["unique_id", "cutoff"])

    @property
    def coverage(self) -> float | None:
        """Percent of the clean rows in the interval."""
        return None if self.level is None else float(self.clean["covered"].mean())

    @property
    def alarm_rate(self) -> float | None:
        """Percent of the clean forecasts that came with an alarm. None without a guard."""
        return float(100 * self.runs["alarm"].mean()) if "alarm" in self.results.forecasts else None

    def by(self, period: str) -> pd.DataFrame | None:
        """`errors` and coverage by "hour" or "month". None if the rows are all in one."""
        times = self.clean["time"]
        if times.dtype.kind != "M":
            return None
        groups = times.dt.hour if period == "hour" else times.dt.strftime("%Y-%m")
        table = self.errors.join(self.clean.filter(["covered"])).groupby(groups).mean()
        return table if len(table) > 1 else None

    def feed_worth(self) -> pd.Series:
        """The percent that losing each feed adds to the MAE: on these rows if it was tried, or else in calibration."""
        tried = self.results.feed_ranking()
        tried = tried[tried["model"] == self.model]
        if len(tried):
            return tried.set_index("feed")["added_percent"]
        worth = {row["feed"]: row["added_mae_percent"] for row in self.results.meta.get("fallbacks", [])}
        return pd.Series(worth, dtype=float).sort_values(ascending=False)  # a feed's last row is its whole loss

    def under_faults(self) -> pd.Series:
        """The MAE under each fault, over that without feeds or, if there is none, over the clean one. Worst first."""
        scores = self.results.scores
        own = scores[(scores["model"] == self.model) & (scores["kind"].notna())].set_index("fault")["mae"]
        ratios = pd.Series(dtype=float)
        if CLEAN in own and own[CLEAN] > 0:
            to_no_feeds = self.mae["forecast"] / self.mae["no_feeds"] if self.no_feeds else 1
            ratios = own.drop(CLEAN).fillna(np.inf) / own[CLEAN] * to_no_feeds
        episodes = self.results.episodes
        if len(episodes) and self.no_feeds:
            is_scored = (episodes["model"] == self.model) & episodes["is_on"] & episodes["mae_no_feeds"].notna()
            lasting = episodes[is_scored].fillna({"mae": np.inf}).groupby("fault")
            ratios = pd.concat([ratios, lasting["mae"].sum() / lasting["mae_no_feeds"].sum()])
        return ratios.dropna().sort_values(ascending=False)


def local_times(times: pd.Series, timezone: str | None) -> pd.Series:
    """As the user's clock shows them. With a `timezone`, times that have no zone are UTC."""
    if times.dtype.kind != "M":
        return times
    if times.dt.tz is None and timezone:
        times = times.dt.tz_localize("UTC")
    if times.dt.tz is not None and timezone:
        times = times.dt.tz_convert(timezone)
    return times.dt.tz_localize(None)
