"""How often a guard's intervals hold at a task's origins. All of them go through the guard's pipeline at once."""

import numpy as np
import pandas as pd
from tasks import LEVELS, QUANTILES, Task

from nf_exorobust import FeedGuard
from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.panel import read_panel
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Problem
from nf_exorobust.forecasters.remembering import Remembering
from nf_exorobust.serving.pipeline import backtest_request, run

DELAYS = {"24 rows late": 24, "72 rows late": 72}
SHORT_HISTORY = 24  # rows
CONDITIONS = ["clean", "outage", "half an outage", "long outage", *DELAYS, "short history"]
ROUNDING = 1e-6


def broken(windows: Windows, condition: str) -> Windows:
    """A copy of the windows under that condition."""
    values, present, origin = windows.values.copy(), windows.present.copy(), windows.behind
    feeds = [windows.columns.names.index(name) for name in windows.columns.breakable]
    outages = {"outage": origin, "half an outage": origin + windows.ahead // 2, "long outage": 0}
    if condition in outages:
        values[:, feeds, outages[condition] :] = np.nan
    if condition in DELAYS:
        values[:, TARGET, origin - DELAYS[condition] :] = np.nan
    if condition == "short history":
        values[..., : origin - SHORT_HISTORY] = np.nan
        present[:, : origin - SHORT_HISTORY] = False
    available = windows.available & present
    return Windows(windows.roster, windows.series, windows.origin, values, available, present, windows.ahead)


def score(task: Task, guard: FeedGuard) -> pd.DataFrame:
    """A row for each condition under which there are forecasts."""
    known, forecaster = guard.calibration, Remembering(guard.forecaster)
    panel = read_panel(pd.concat(task.series), known.columns, known.grid)
    series = panel.roster.ids.get_indexer([rows["unique_id"].iloc[0] for rows, _ in task.origins])
    origins = panel.first[series] + [start for _, start in task.origins]
    windows = panel.windows(series, origins, known.rows_remembered + max(DELAYS.values()), task.h)
    truth, numbers = panel.truth(series, origins, task.h), list(range(len(series)))
    profile = known.profile.take(known.rows_of(panel.roster.labels))
    hours = pd.DatetimeIndex(panel.roster.times(series[:, None], origins[:, None] + np.arange(task.h))).hour

    table = []
    for condition in CONDITIONS:
        request = backtest_request(panel, broken(windows, condition), known, profile)
        done = run(forecaster, known, profile, request, [*LEVELS, 95])
        if not done.served.any():  # so late that it is refused
            continue
        ((name, answer),) = done.answers.items()
        *deciles, widest = done.intervals[name]
        held = {
            one.level: (one.low - ROUNDING <= truth) & (truth <= one.high + ROUNDING) for one in (deciles[-1], widest)
        }
        row = {"condition": condition} | {f"covers {level}": 100 * held[level][done.served].mean() for level in held}
        if condition == "clean":
            row["false alarms"] = 100 * (done.found.problems > Problem.MISSING).any(axis=(1, 2)).mean()
            forecast = answer.forecast
            calibrated = [*(one.low for one in reversed(deciles)), forecast.point, *(one.high for one in deciles)]
            own = {round(level, 3): forecast.extras[suffix] for suffix, level in forecast.quantiles.items()}
            if own:
                ours, its = calibrated, [own.get(round(level, 3), forecast.point) for level in QUANTILES]
                loss, own_loss = (task.scores(numbers, np.stack(one, axis=-1))["sql"].mean() for one in (ours, its))
                row["SQL over its own"] = loss / own_loss
            if known.grid.within_a_day:
                by_quarter = 100 * pd.Series(held[80].ravel()).groupby(hours // 6).mean()
                row["worst quarter"] = by_quarter.loc[(by_quarter - 80).abs().idxmax()]
        table.append(row)
    return pd.DataFrame(table)


def show(scores: pd.DataFrame) -> None:
    """Means over the tasks, and the clean figures of each."""
    means = scores.groupby(["model", "condition"], sort=False)[["covers 80", "covers 95"]].mean()
    print("Coverage, %", means.unstack("model", sort=False).round(1).to_string(), sep="\n", end="\n\n")
    for model, rows in scores[scores["condition"] == "clean"].groupby("model", sort=False):
        by_task = rows.set_index("task").select_dtypes("number").dropna(axis=1, how="all")
        by_task.loc["mean"] = by_task.mean()
        print(model, by_task.round(3).to_string(), sep="\n", end="\n\n")
