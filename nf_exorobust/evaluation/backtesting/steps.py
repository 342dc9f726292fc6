"""`backtest`, step by step."""

import inspect
import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.dataset import fingerprint
from nf_exorobust.data.frames import listed, require_columns, to_pandas
from nf_exorobust.data.grid import check_zone
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.readings import read_times
from nf_exorobust.evaluation.backtesting import running
from nf_exorobust.evaluation.backtesting.job import Job, Train
from nf_exorobust.evaluation.backtesting.lasting import spans_of, with_episode, with_episode_as_issued
from nf_exorobust.evaluation.backtesting.schedule import Run, every_day, every_horizon
from nf_exorobust.evaluation.backtesting.tables import results_of
from nf_exorobust.evaluation.identity import key_of
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.scoring import note_on_codes
from nf_exorobust.faults.episodes import Episode
from nf_exorobust.fitting import fit
from nf_exorobust.fitting.steps import read_training_rows, whole_number
from nf_exorobust.serving.guard import checked_levels
from nf_exorobust.serving.progress import Progress, bar_unless

USUAL_LEVEL = 80
ABOUT_THE_FRAME = {"trusted", "freq", "timezone", "id_col", "time_col", "target_col"}  # among the options of `fit`


def backtest(
    df: Any,
    h: int,
    futr_exog_list: Sequence[str] | None = None,
    hist_exog_list: Sequence[str] | None = None,
    n_windows: int = 28,
    refit_every: int | None = 7,
    *,
    issue_time: str | None = None,
    days_ahead: int = 1,
    gap: int = 0,
    issued: Any = None,
    episodes: Sequence[Episode] = (),
    refit: str | None = None,
    train: Train | None = None,
    level: Sequence[float] | None = (USUAL_LEVEL,),
    resume: str | Path | None = None,
    backend: str = "local",
    address: str | None = None,
    name: str = "data",
    progress: Progress | None = None,
    **options: Any,
) -> Results:
    """Replay the job over the last rows of `df`: fit, forecast through the guard, and refit, as it would have run.

    Args:
        df: Long pandas or polars frame in raw units, as for `fit`. So are `h` and the lists of covariates.
        n_windows: How many forecasts to make: horizons, end to end, or with `issue_time` whole local days.
        refit_every: How many of those lie between two refits. None is never.
        issue_time: The local time at which the job runs each day, such as "10:00". Only rows before it are known.
            "24:00" is for a target that is known to the end of the day, as day-ahead prices are.
        days_ahead: With `issue_time`, the day to forecast. 1 is tomorrow.
        gap: Without it, the rows between the last known one and the first to forecast.
        issued: The feeds' forecasts as they came out: series, time, `cutoff` (when) and a column for each feed.
            Each run gets the latest by its issue time. Other feeds that are known ahead are read from `df`.
        episodes: Faults to live through, such as `Episode(Outage(feeds="wind"), 3, start="2024-11-05")`.
        refit: "update" for `FeedGuard.update`, which is the default, or "fit" for a new fit each time.
        train: Your own function from the rows known so far to a calibrated guard, to call at each refit.
        level: The intervals to give.
        resume: A folder in which to keep finished work. The same call then goes on where it stopped.
        backend: "local", or "ray" to spread the refits over the cores. That needs `refit="fit"` or `train`.
        address: A Ray cluster to use in place of this machine.
        name: The data set's name in the results.
        progress: Called with the forecasts done and their total. By default a long run shows a bar.
        **options: Those of `fit`, such as `trusted`, `holidays`, `timezone`, `models` and `fast`.

    Returns:
        `forecasts` has every forecast beside `y`, a seasonal naive one and the one without feeds. `status` has what
        the guard reported. `print` it for the errors, and use `to_html` for the report.
    """
    h, count, levels = whole_number("h", h), whole_number("n_windows", n_windows), checked_levels(level)
    every = count if refit_every is None else whole_number("refit_every", refit_every)
    updates = _uses_updates(refit, train, backend)
    frame, panel = _read(df, futr_exog_list, hist_exog_list, options)
    if train is not None and (unread := sorted(set(options) - ABOUT_THE_FRAME)):
        raise ValueError(f"{unread} are for fit, which is not called when train is given. Set them inside train.")
    columns, runs = panel.roster.columns, _schedule(panel, h, count, issue_time, days_ahead, gap)
    issues = None if issued is None else _read_issued(issued, panel)
    spans = spans_of(episodes, runs, panel, h)
    for span in spans:
        issues = None if issues is None else with_episode_as_issued(issues, frame, span, columns)
        frame = with_episode(frame, span, columns)

    roles = {"h": h, "futr_exog_list": list(columns.future), "hist_exog_list": list(columns.past), "level": levels}
    settings: dict[str, Any] = roles | options | {"freq": options.get("freq") or panel.roster.grid.freq}
    job = Job(frame, columns, issues, train or partial(fit, **settings, progress=_silent), levels)
    stretches: running.Stretches = dict(enumerate(itertools.batched(runs, every, strict=False)))
    kept = running.Kept(None if resume is None else Path(resume) / _key(job, runs, [every, updates, settings], train))
    done = {number: saved for number in stretches if (saved := kept.read(number))}
    if to_do := [number for number in stretches if number not in done]:
        if updates:
            finished = running.with_updates(job, stretches, to_do, kept)
        elif backend == "ray":
            finished = running.with_fits_on_ray(job, stretches, to_do, address)
        else:
            finished = running.with_fits(job, stretches, to_do)
        with bar_unless(progress, "backtesting") as report:
            for number, published in finished:
                kept.write(number, published)
                done[number] = published
                report(sum(len(stretches[one]) for one in done), count)

    about = {"fingerprint": fingerprint(frame), "h": h, "runs": count, "refit_every": every, "issue_time": issue_time}
    scored = min(levels, key=lambda one: abs(one - USUAL_LEVEL), default=None)
    meta = {"datasets": {name: about}, "notes": note_on_codes(frame, columns)}
    return results_of([done[number] for number in stretches], runs, panel, spans, scored, meta)


def _silent(done: int, total: int) -> None:
    """The backtest shows its own progress."""


def _uses_updates(refit: str | None, train: Train | None, backend: str) -> bool:
    if refit not in (None, "update", "fit") or backend not in ("local", "ray"):
        raise ValueError(
            f"refit must be 'update' or 'fit', and backend 'local' or 'ray'; got {refit!r} and {backend!r}."
        )
    if train is not None and refit == "update":
        raise ValueError("train is called at each refit, so it does not go with refit='update'. Leave refit out.")
    updates = train is None and refit != "fit"
    if updates and backend == "ray":
        raise ValueError("Each update needs the one before, so Ray cannot spread them. Set refit='fit' (--refit fit).")
    return updates


def _read(df: Any, future: Any, past: Any, options: dict[str, Any]) -> tuple[pd.DataFrame, Panel]:
    """The frame with its times read, and its target on the grid."""
    if unknown := sorted(set(options) - set(inspect.signature(fit).parameters)):
        raise TypeError(f"backtest has no argument {unknown}, and nor has fit. Check the spelling.")
    frame = to_pandas(df).reset_index(drop=True)
    keys = {role: options[f"{role}_col"] for role in ("id", "time", "target") if f"{role}_col" in options}
    columns = Columns(**keys, future=tuple(listed(future)), past=tuple(listed(past)))
    columns = columns.trusting(listed(options.get("trusted")))
    panel = read_training_rows(frame, None, columns, options.get("freq"), check_zone(options.get("timezone")))
    return frame.assign(**{columns.time: read_times(frame, columns, panel.roster.grid, "df")}), panel


def _schedule(panel: Panel, h: int, count: int, issue_time: str | None, days_ahead: int, gap: int) -> list[Run]:
    if issue_time is None:
        if days_ahead != 1 or not isinstance(gap, int | np.integer) or gap < 0:
            raise ValueError(
                f"days_ahead needs issue_time, and gap must be 0 or more rows; got {days_ahead} and {gap}."
            )
        return every_horizon(panel, h, count, gap)
    if gap:
        raise ValueError("issue_time sets the gap before each forecast. Give one of the two.")
    return every_day(panel, count, issue_time, whole_number("days_ahead", days_ahead))


def _read_issued(issued: Any, panel: Panel) -> pd.DataFrame:
    table, roster = to_pandas(issued, "issued").reset_index(drop=True), panel.roster
    columns = roster.columns
    require_columns(table, [columns.id, columns.time, "cutoff"], "issued")
    if not (feeds := [name for name in columns.future if name in table]):
        raise ValueError(f"issued has none of the feeds {list(columns.future)}. It has {list(table.columns)}.")
    for name in (columns.time, "cutoff"):
        times = read_times(table, Columns(time=name), roster.grid, "issued")
        if (getattr(times, "tz", None) is None) != (getattr(roster.time_dtype, "tz", None) is None):
            raise ValueError(f"Only one of df and issued[{name!r}] has a time zone. Give both one, or neither.")
        table = table.assign(**{name: times.astype(roster.time_dtype)})
    if not table[columns.id].isin(roster.ids).any():
        raise ValueError(f"issued names none of the series of df, such as {roster.ids[0]!r}. Check {columns.id!r}.")
    return table[[columns.id, columns.time, "cutoff", *feeds]].sort_values("cutoff", kind="stable")


def _key(job: Job, runs: Sequence[Run], settings: Any, train: Train | None) -> str:
    """A hash of everything that decides the forecasts."""
    return key_of(fingerprint(job.df, job.issued), str(runs), settings, train)
