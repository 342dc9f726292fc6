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
from nf_exorobust.evaluation.bare import OWN_FLOOR
from nf_exorobust.evaluation.forecast_table import seasonal_naive
from nf_exorobust.evaluation.results import Results
from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.overview import NAIVE
from nf_exorobust.serving.period import first_row_from
from nf_exorobust.serving.status import Severity

RUN = ["unique_id", "cutoff"]
HEALTHY = "healthy"
STATES = [HEALTHY, *(severity.value for severity in Severity)]


def results_of(
    done: Sequence[Published], panel: Panel, spans: Sequence[Span], rows_late: int, level: float | None, meta: Any
) -> Results:
    """`rows_late` is how far the target lags by the job's own schedule, which is no alarm."""
    statuses = [one.status for one in done if len(one.status)] or [done[0].status]
    status = _keys_first(pd.concat(statuses, ignore_index=True))
    forecasts = _keys_first(pd.concat([one.forecasts for one in done], ignore_index=True))
    forecasts = forecasts.sort_values([*RUN, "ds"], ignore_index=True)
    forecasts, sd = _with_outcomes(forecasts, panel)
    forecasts["status"] = _worst(forecasts, status)
    status["expected"] = _is_expected(status, spans, rows_late, panel)
    forecasts["alarm"] = _worst(forecasts, status[~status["expected"]]) != HEALTHY
    forecasts["fault"] = CLEAN
    for span in spans:
        is_hit = forecasts["ds"].between(span.first, span.last).groupby(forecasts["cutoff"]).transform("any")
        forecasts.loc[is_hit, "fault"] = span.episode.label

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
    episodes = [_episode_rows(span, forecasts, status, model, panel).assign(dataset=name) for span in spans if floor]
    results = Results.combine([pd.DataFrame(scores)], [], [], meta)
    return results.with_tables(forecasts=[forecasts], status=[status], episodes=episodes)


def _keys_first(table: pd.DataFrame) -> pd.DataFrame:
    return table[[*RUN, *table.columns.drop(RUN)]]


def _with_outcomes(forecasts: pd.DataFrame, panel: Panel) -> tuple[pd.DataFrame, pd.Series]:
    """With `y` and the naive forecast. Also each row's series' standard deviation before the backtest."""
    roster = panel.roster
    rows, _ = read_rows(forecasts, Columns(), roster.grid, "forecasts", roster.ids)
    run, cutoffs = pd.factorize(forecasts["cutoff"])
    unknown_from = np.array([first_row_from(cutoff, roster) for cutoff in cutoffs])  # [run, N]
    forecasts = forecasts.assign(
        **{NAIVE: seasonal_naive(panel, rows.series, rows.position, unknown_from[run, rows.series] - 1)}
    )
    forecasts.insert(len(RUN) + 1, "y", panel.truth(rows.series, rows.position, 1)[:, 0].astype(float))
    sd = moments_of(panel.before(unknown_from.min(axis=0))).sd[rows.series, TARGET]
    return forecasts, pd.Series(np.where(sd > 0, sd, np.nan))


def _is_expected(status: pd.DataFrame, spans: Sequence[Span], rows_late: int, panel: Panel) -> pd.Series:
    """The rows that only tell of the job's own schedule, or of an episode, whose values stay in the history."""
    is_expected = (status["problem"] == "stale_target") & (status["steps"] <= rows_late)
    for span in spans if len(status) else ():
        is_its_feed = status["feed"].isin(span.episode.fault.feeds or panel.roster.columns.breakable)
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


def _episode_rows(span: Span, forecasts: pd.DataFrame, status: pd.DataFrame, model: str, panel: Panel) -> pd.DataFrame:
    """For `Results.episodes`."""
    cutoffs = forecasts.loc[forecasts["ds"].between(span.first, span.last), "cutoff"]
    rows = forecasts[forecasts["cutoff"].isin(cutoffs)]
    errors = rows[[model, model + OWN_FLOOR]].sub(rows["y"], axis=0).abs().set_axis(["mae", "mae_no_feeds"], axis=1)
    table = errors.groupby([rows[key] for key in RUN], observed=True).mean()
    named = status[status["feed"].isin(span.episode.fault.feeds or panel.roster.columns.breakable)]
    named = named[named["last"] >= span.first] if len(named) else named  # not for an earlier fault
    table["reported"] = table.index.isin(list(zip(*(named[key] for key in RUN), strict=True))).astype(float)
    table = table.reset_index()
    horizon = table.pop("cutoff").rank(method="dense").astype(int)
    return table.assign(model=model, fault=span.episode.label, start=str(span.first), horizon=horizon, is_on=True)
