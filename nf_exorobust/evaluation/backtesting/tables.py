"""From what the job published to `Results`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import TARGET, Columns
from nf_exorobust.data.holdout import moments_of
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.readings import read_rows
from nf_exorobust.evaluation.backtesting.job import Published
from nf_exorobust.evaluation.backtesting.lasting import Span
from nf_exorobust.evaluation.backtesting.schedule import Run
from nf_exorobust.evaluation.bare import OWN_FLOOR
from nf_exorobust.evaluation.episodes import HORIZONS_AFTER
from nf_exorobust.evaluation.forecast_table import seasonal_naive
from nf_exorobust.evaluation.results import Results
from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.overview import NAIVE
from nf_exorobust.report.scores import joined
from nf_exorobust.serving.period import first_row_from
from nf_exorobust.serving.status import NO_FORECAST, Severity

RUN = ["unique_id", "cutoff"]
HEALTHY = "healthy"
STATES = [HEALTHY, *(severity.value for severity in Severity)]


def results_of(
    done: Sequence[Published], runs: Sequence[Run], panel: Panel, spans: Sequence[Span], level: float | None, meta: Any
) -> Results:
    """`level` is that of the interval to score."""
    status, forecasts = _keys_first(joined([one.status for one in done])), joined([one.forecasts for one in done])
    if forecasts.empty:
        raise ValueError(f"No run could make a forecast:\n{status.head().to_string(index=False)}")
    unknown_from = {run.cutoff: first_row_from(run.issue_time, panel.roster) for run in runs}
    rows_late = max(int((first_row_from(run.start, panel.roster) - unknown_from[run.cutoff]).max()) for run in runs)
    forecasts = _keys_first(forecasts).sort_values([*RUN, "ds"], ignore_index=True)
    forecasts, sd = _with_outcomes(forecasts, panel, unknown_from)
    forecasts["status"] = _worst(forecasts, status)
    status["expected"] = _is_expected(status, spans, rows_late)
    forecasts["alarm"] = _worst(forecasts, status[~status["expected"]]) != HEALTHY
    forecasts["fault"] = forecasts["cutoff"].map(_fault_of_each_run(runs, spans))

    models, model = done[-1].about["models"], done[-1].about["main"]
    floor = model + OWN_FLOOR if model + OWN_FLOOR in forecasts else None
    (name,) = meta["datasets"]
    scored = [*models, *(own + OWN_FLOOR for own in models if floor), NAIVE]
    scores = [
        {"dataset": name, "model": column, "seed": 0, "fault": fault, "uses_feeds": column in models and bool(floor)}
        | _scores(rows, sd[rows.index], column, level, is_guarded=column in models)
        for fault, rows in forecasts.groupby("fault", sort=False)
        for column in scored
    ]
    meta = meta | {"floor": floor, "fallbacks": done[-1].about["fallbacks"]}
    zone = panel.roster.grid.zone if panel.roster.grid.within_a_day else None
    meta["overview"] = {"model": model, "no_feeds": floor, "level": level, "timezone": zone}
    meta["overview"]["refused"] = _refused(status, runs, panel)
    episodes = [_episode_rows(span, runs, forecasts, status, model).assign(dataset=name) for span in spans if floor]
    results = Results.combine([pd.DataFrame(scores)], [], [], meta)
    return results.with_tables(forecasts=[forecasts], status=[status], episodes=episodes)


def _keys_first(table: pd.DataFrame) -> pd.DataFrame:
    return table[[*RUN, *table.columns.drop(RUN)]]


def _with_outcomes(
    forecasts: pd.DataFrame, panel: Panel, by_cutoff: dict[Any, np.ndarray]
) -> tuple[pd.DataFrame, pd.Series]:
    """With `y` and the naive forecast. Also each row's series' standard deviation before the backtest.

    `by_cutoff` has the position of each series' first unknown row.
    """
    roster = panel.roster
    rows, _ = read_rows(forecasts, Columns(), roster.grid, "forecasts", roster.ids)
    run, cutoffs = pd.factorize(forecasts["cutoff"])
    unknown_from = np.array([by_cutoff[cutoff] for cutoff in cutoffs])  # [run, N]
    forecasts = forecasts.assign(
        **{NAIVE: seasonal_naive(panel, rows.series, rows.position, unknown_from[run, rows.series] - 1)}
    )
    forecasts.insert(len(RUN) + 1, "y", panel.truth(rows.series, rows.position, 1)[:, 0].astype(float))
    sd = moments_of(panel.before(unknown_from.min(axis=0))).sd[rows.series, TARGET]
    return forecasts, pd.Series(np.where(sd > 0, sd, np.nan))


def _runs_of(span: Span, runs: Sequence[Run]) -> tuple[list[Any], list[Any]]:
    """The cutoffs of the runs that an episode hits, and of those just after it, whose history it still spoils."""
    during = [run.cutoff for run in runs if run.end >= span.first and run.start <= span.last]
    return during, [run.cutoff for run in runs if run.start > span.last][:HORIZONS_AFTER]


def _fault_of_each_run(runs: Sequence[Run], spans: Sequence[Span]) -> dict[Any, str]:
    """By its cutoff."""
    during: dict[Any, str] = {}
    after: dict[Any, str] = {}
    for span in spans:
        its_runs, later_runs = _runs_of(span, runs)
        during |= dict.fromkeys(its_runs, span.episode.label)
        after |= dict.fromkeys(later_runs, f"after {span.episode.label}")
    return {run.cutoff: CLEAN for run in runs} | after | during


def _refused(status: pd.DataFrame, runs: Sequence[Run], panel: Panel) -> int:
    """How often a series got no forecast for a period in which it had an outcome."""
    refusals, roster, count = status[status["action"] == NO_FORECAST].drop_duplicates(RUN), panel.roster, 0
    for run in runs if len(refusals) else ():
        series = roster.ids.get_indexer(refusals.loc[refusals["cutoff"] == run.cutoff, "unique_id"])
        if len(series := series[series >= 0]):
            start, end = (first_row_from(time, roster)[series] for time in (run.start, run.end))
            count += int(np.isfinite(panel.truth(series, start, (end - start).max() + 1)).any(axis=1).sum())
    return count


def _is_expected(status: pd.DataFrame, spans: Sequence[Span], rows_late: int) -> pd.Series:
    """The rows that only tell of the job's own schedule, or of an episode, whose values stay in the history."""
    is_expected = (status["problem"] == "stale_target") & (status["steps"] <= rows_late)
    for span in spans if len(status) else ():
        is_its_feed = status["feed"].isin(span.feeds)
        rows = status[is_its_feed].dropna(subset="first")
        is_expected[rows.index[(rows["first"] <= span.last) & (rows["last"] >= span.first)]] = True
    return is_expected


def _worst(forecasts: pd.DataFrame, status: pd.DataFrame) -> np.ndarray:
    """The worst severity of each row's run."""
    rank = status["severity"].map(STATES.index).groupby([status[key] for key in RUN]).max()
    return np.array(STATES)[[int(rank.get(run, 0)) for run in zip(*(forecasts[key] for key in RUN), strict=True)]]


def _scores(rows: pd.DataFrame, sd: pd.Series, column: str, level: float | None, is_guarded: bool) -> dict[str, Any]:
    errors = (rows[column] - rows["y"]).abs()
    scores: dict[str, Any] = {"mse": (errors**2).mean(), "mae": errors.mean(), "guarded": is_guarded}
    for metric, power in (("mse_std", 2), ("mae_std", 1)):
        scores[metric] = ((errors / sd) ** power).groupby(rows["unique_id"], observed=True).mean().mean()
    if is_guarded:
        scores["alarms"] = 100 * rows.drop_duplicates(RUN)["alarm"].mean()
    if is_guarded and level is not None:
        known = rows.dropna(subset="y")
        low, high = (known[f"{column}-{end}-{level:g}"] for end in ("lo", "hi"))
        scores |= {"level": level, "coverage": 100 * known["y"].between(low, high).mean(), "width": (high - low).mean()}
    return scores


def _episode_rows(
    span: Span, runs: Sequence[Run], forecasts: pd.DataFrame, status: pd.DataFrame, model: str
) -> pd.DataFrame:
    """For `Results.episodes`."""
    during, after = _runs_of(span, runs)
    rows = forecasts[forecasts["cutoff"].isin([*during, *after])]
    errors = rows[[model, model + OWN_FLOOR]].sub(rows["y"], axis=0).abs().set_axis(["mae", "mae_no_feeds"], axis=1)
    table = errors.groupby([rows[key] for key in RUN], observed=True).mean()
    named = status[status["feed"].isin(span.feeds)]
    named = named[named["last"] >= span.first] if len(named) else named  # not for an earlier fault
    table["reported"] = table.index.isin(list(zip(*(named[key] for key in RUN), strict=True))).astype(float)
    table = table.reset_index()
    horizon = table.pop("cutoff").map({cutoff: number for number, cutoff in enumerate([*during, *after], start=1)})
    about = {"model": model, "fault": span.episode.label, "start": str(span.first)}
    return table.assign(**about, horizon=horizon, is_on=horizon <= len(during))
