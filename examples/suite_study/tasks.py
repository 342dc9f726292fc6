"""A folder of tasks: their training rows, their test windows and their scores.

The folder holds `tasks.json` and, for each task that it names, a Parquet file with `unique_id`, `ds`, `y`,
`available_mask` and the covariates. docs/results.md describes the fields.
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from nf_exorobust.faults import Fault, Gaussian, Misalign, Missing, corrupt

QUANTILES = np.arange(1, 10) / 10
LEVELS = [20, 40, 60, 80]  # the intervals whose ends, with the median, are those quantiles
ORIGINS = 150
MOST_HISTORY = 8000  # rows; no model here reads more
TEST_PARTS = 5  # the test is one fifth of the shortest series
USELESS = {"white": 0.0, "quick": 0.9, "slow": 0.99, "wandering": 0.999}  # the share of a value that the next keeps
FAULTS: dict[str, Fault] = {"gaussian": Gaussian(), "misalign": Misalign(), "missing": Missing()}


class Origin(NamedTuple):
    """A forecast to make."""

    rows: pd.DataFrame  # the whole series
    start: int  # the first of them to forecast


@dataclass(frozen=True)
class Task:
    """One data set. A forecaster is fitted once on `train`, and then asked for the `frames` of each origin."""

    name: str
    about: dict[str, Any]
    series: list[pd.DataFrame]

    @classmethod
    def read(cls, folder: Path, name: str) -> Task:
        frame = pd.read_parquet(folder / f"{name}.parquet").sort_values(["unique_id", "ds"])
        series = [rows.reset_index(drop=True) for _, rows in frame.groupby("unique_id")]
        return cls(name, described_in(folder)[name], series)

    def before_the_test(self) -> Task:
        """The same task on the training rows alone. Designs are compared on this, never on the test rows."""
        return replace(self, series=[rows[: -self.test_size] for rows in self.series])

    def with_useless_feeds(self) -> Task:
        """The same task with some random feeds, from white noise to nearly a random walk."""
        rng, series = np.random.default_rng(0), []
        for rows in self.series:
            feeds = {name: lfilter([1], [1, -kept], rng.normal(size=len(rows))) for name, kept in USELESS.items()}
            series.append(rows.assign(**feeds))
        return replace(self, series=series, about=self.about | {"future": [*self.about["future"], *USELESS]})

    @property
    def h(self) -> int:
        return int(self.about["h"])

    @property
    def known(self) -> list[str]:
        """The covariates that are known over the horizon."""
        return [*self.about["future"], *self.about["calendar"]]

    @property
    def test_size(self) -> int:
        return min(map(len, self.series)) // TEST_PARTS // self.h * self.h

    @property
    def train(self) -> pd.DataFrame:
        return pd.concat([rows[: -self.test_size] for rows in self.series], ignore_index=True)

    @cached_property
    def least_sd(self) -> float:
        """Of the target in any series' training rows."""
        return float(min(rows["y"][: -self.test_size].std() for rows in self.series))

    @cached_property
    def origins(self) -> list[Origin]:
        """A fixed random draw of the test's origins whose targets are all real."""
        step = self.h  # a feed that is a real forecast is valid only from the hour at which it was issued
        if "as-issued" not in self.about["future_kind"]:
            step = min(self.h, max(1, (self.test_size - self.h) * len(self.series) // ORIGINS))
        last = self.h + self.about.get("rows_after_last_window", 0)
        candidates = [
            Origin(rows, start)
            for rows in self.series
            for start in range(len(rows) - last, len(rows) - self.test_size - 1, -step)
            if rows["available_mask"].to_numpy()[start : start + self.h].all()
        ]
        drawn = np.random.default_rng(0).permutation(len(candidates))[:ORIGINS]
        return [candidates[number] for number in sorted(drawn)]

    def frames(self, number: int, condition: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """One origin's history and future: "clean", with "no feeds", or with one of `FAULTS` in every feed."""
        rows, start = self.origins[number]
        history = rows[:start].tail(MOST_HISTORY) if condition in ("clean", "no feeds") else rows[:start]
        future = rows[start : start + self.h][["unique_id", "ds", *self.known]]
        if condition == "clean":
            return history, future
        if condition == "no feeds":
            return history.drop(columns=self.about["future"]), future.drop(columns=self.about["future"])
        fault = replace(FAULTS[condition], feeds=tuple(self.about["future"]))
        history, future = corrupt(fault, history, future, input_size=len(history), seed=number)
        return history.tail(MOST_HISTORY).copy(), future

    def scores(self, numbers: list[int], quantiles: np.ndarray) -> dict[str, np.ndarray]:
        """MASE, scaled quantile loss and 80% coverage at each of some origins, for forecasts [origin, h, quantile]."""
        origins = [self.origins[number] for number in numbers]
        truth = np.array([rows["y"].to_numpy(float)[start : start + self.h] for rows, start in origins])
        scale = np.array([self._naive_error(rows) for rows, _ in origins])
        error = truth[..., None] - quantiles
        pinball = np.maximum(QUANTILES * error, (QUANTILES - 1) * error)
        return {
            "mase": np.abs(error[..., len(QUANTILES) // 2]).mean(axis=1) / scale,
            "sql": 2 * pinball.mean(axis=(1, 2)) / scale,
            "coverage": ((error[..., 0] >= -1e-6) & (error[..., -1] <= 1e-6)).mean(axis=1),
        }

    def _naive_error(self, rows: pd.DataFrame) -> float:
        has_four_seasons = self.about["season"] <= min(map(len, self.series)) // 4
        season = self.about["season"] if has_four_seasons else 1
        return float(rows["y"][: -self.test_size].diff(season).abs().mean())


def described_in(folder: Path) -> dict[str, dict[str, Any]]:
    """What `tasks.json` says of each task."""
    return dict(json.loads((folder / "tasks.json").read_text()))
