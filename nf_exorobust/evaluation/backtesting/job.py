"""The daily job: what it could have read at each run, and what it then published."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from nf_exorobust.data.clock import instants
from nf_exorobust.data.columns import Columns
from nf_exorobust.data.nines import without_plain_codes
from nf_exorobust.evaluation.backtesting.schedule import Run
from nf_exorobust.evaluation.bare import OWN_FLOOR
from nf_exorobust.report.scores import joined
from nf_exorobust.serving import FeedGuard
from nf_exorobust.serving.status import NoForecastError

Train = Callable[[pd.DataFrame], FeedGuard]


class Published(NamedTuple):
    """Of the runs between two refits."""

    forecasts: pd.DataFrame
    status: pd.DataFrame
    about: dict[str, Any]  # the models' names, and the guard's fallbacks


@dataclass(frozen=True, eq=False)
class Job:
    """Only `history` and `future` read the frames, and neither looks past what a run could have known.

    Attributes:
        df: All the rows, with any episodes in them.
        columns: Their roles.
        issued: The feeds' forecasts, with the time at which each came out as `cutoff`, oldest first.
        train: From rows to a calibrated guard.
        levels: The intervals to give.
    """

    df: pd.DataFrame
    columns: Columns
    issued: pd.DataFrame | None
    train: Train
    levels: list[float]

    def history(self, run: Run) -> pd.DataFrame:
        """The rows before the issue time."""
        return self.df[self.df[self.columns.time] < run.issue_time]

    def future(self, run: Run) -> pd.DataFrame:
        """The feeds that are known ahead, up to the end of the period: as last issued, or else as in `df`."""
        keys = [self.columns.id, self.columns.time]
        future = self.df.loc[self.df[self.columns.time].between(run.issue_time, run.end), [*keys, *self.columns.future]]
        if self.issued is None:
            return future
        is_out = (self.issued["cutoff"] <= run.issue_time) & self.issued[self.columns.time].between(
            run.issue_time, run.end
        )
        latest = self.issued[is_out].drop(columns="cutoff").groupby(keys, observed=True).last()
        return future.drop(columns=latest.columns).join(latest, on=keys)

    def publish(self, guard: FeedGuard, runs: Sequence[Run]) -> Published:
        """Each run's forecast, with its feeds and without them."""
        known, forecasts, statuses = guard.calibration, [], []
        _refuse_hindsight(guard, runs[0])
        for run in runs:
            try:
                forecast, status = self._forecast(guard, run)
                forecasts.append(forecast.assign(cutoff=run.cutoff))
            except NoForecastError as refusal:
                status = refusal.status
            statuses.append(status.assign(cutoff=run.cutoff))
        standard = {self.columns.id: "unique_id", self.columns.time: "ds"}
        about = {"models": list(known.intervals), "main": known.main_model, "fallbacks": known.fallbacks}
        return Published(joined(forecasts).rename(columns=standard), joined(statuses).rename(columns=standard), about)

    def _forecast(self, guard: FeedGuard, run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
        history, future = self.history(run), self.future(run)
        period = {"start": _in_utc(run.start, guard), "end": _in_utc(run.end, guard)}
        forecast, status = guard.predict(history, future, self.levels, **period)
        if feeds := guard.calibration.columns.breakable:
            history, future = (rows.drop(columns=feeds, errors="ignore") for rows in (history, future))
            bare, _ = guard.predict(history, future, level=[], **period)
            keys, models = [self.columns.id, self.columns.time], list(guard.calibration.intervals)
            forecast = forecast.join(bare.set_index(keys)[models].add_suffix(OWN_FLOOR), on=keys)
        return forecast, status

    def fit_and_publish(self, runs: Sequence[Run]) -> Published:
        """With a guard that is trained at the first run. The user's own `train` must not learn from codes."""
        rows = self.history(runs[0])
        cleaned = {name: without_plain_codes(rows[name], rows[self.columns.id]) for name in self.columns.names}
        return self.publish(self.train(rows.assign(**cleaned)), runs)


def _refuse_hindsight(guard: FeedGuard, run: Run) -> None:
    known = guard.calibration
    seen = [known.until_instant]
    if known.trained is not None:
        seen += [last for _, last in known.trained.spans.values()]
    if max(seen) >= instants(pd.Index([run.issue_time]))[0]:
        raise ValueError(
            f"train returned a guard that has seen rows from {run.issue_time} or later, which the job could not have "
            "known. Train and calibrate it only on the rows that train is given."
        )


def _in_utc(time: Any, guard: FeedGuard) -> Any:
    """A guard with a time zone would read a frame's UTC time as local, if it were given as a bound."""
    is_utc = guard.timezone and guard.calibration.grid.within_a_day and time.tz is None
    return time.tz_localize("UTC") if is_utc else time
