"""Plots of one model's forecasts. They have one column, so that they can be drawn for a phone too."""

from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.overview import Overview
from nf_exorobust.report.plots import STYLE, panels
from nf_exorobust.report.verdict import change

OUTCOME, FORECAST, NAIVE, NO_FEEDS, TROUBLE = "black", "#2166ac", "#999999", "#e08214", "#d6604d"  # colours
ERROR_LINES = {"forecast": ("forecast", FORECAST), "no_feeds": ("no feeds", NO_FEEDS), "naive": ("naive", NAIVE)}
ROWS_DRAWN, SERIES_DRAWN, FEEDS_DRAWN = 240, 3, 20


def time_axis(axis: Any, times: pd.Series) -> None:
    """Short labels that do not collide, if the times are dates."""
    if times.dtype.kind == "M":
        locator = AutoDateLocator(minticks=3, maxticks=7)
        axis.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        axis.margins(x=0)  # the label in the corner is that of the last tick


def legend_above(figure: Figure, *axes: Any) -> None:
    """One entry for each label in the axes."""
    entries = {label: handle for axis in axes for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=3)


def _timeline(overview: Overview) -> Figure:
    """The last rows of the largest series."""
    by_series = overview.rows.groupby("unique_id", observed=True)
    largest = by_series["y"].mean().abs().fillna(0).nlargest(SERIES_DRAWN).index
    figure, axes = panels(len(largest), 3.0, columns=1)
    for axis, series in zip(axes, largest, strict=True):
        rows = by_series.get_group(series).tail(ROWS_DRAWN)
        if overview.level is not None:
            band = {"color": FORECAST, "alpha": 0.2, "linewidth": 0, "label": f"{overview.level:g}% interval"}
            axis.fill_between(rows["time"], rows["low"], rows["high"], **band)
        axis.plot(rows["time"], rows["naive"], color=NAIVE, linewidth=0.6, label="naive")
        axis.plot(rows["time"], rows["y"], color=OUTCOME, linewidth=1, label="actual")
        axis.plot(rows["time"], rows["forecast"], color=FORECAST, linewidth=1, label="forecast")
        axis.set_title(str(series) if by_series.ngroups > 1 else "")
        time_axis(axis, rows["time"])
    legend_above(figure, axes[0])
    return figure


def _each_forecast(overview: Overview) -> Figure | None:
    """The error of every forecast, with its alarms and faults."""
    rows = overview.rows
    errors = rows.filter(list(ERROR_LINES)).sub(rows["y"], axis=0).abs()
    flags = {"alarm": rows["alarm"], "fault": rows["fault"] != CLEAN}
    runs = errors.assign(**flags).groupby(rows["cutoff"]).mean().assign(time=rows.groupby("cutoff")["time"].min())
    if len(runs) < 2:
        return None
    figure, (axis,) = panels(1, 3.0)
    _error_lines(axis, runs.set_index("time"), linewidth=1)
    for name, marker in (("fault", {"marker": "s", "mfc": "none", "ms": 8}), ("alarm", {"marker": "o", "ms": 4})):
        if len(marked := runs[runs[name] > 0]):
            axis.plot(
                marked["time"],
                marked["forecast"],
                linestyle="",
                color=TROUBLE,
                label=name if name == "alarm" else "fault, or just after",
                clip_on=False,
                **marker,
            )
    time_axis(axis, runs["time"])
    legend_above(figure, axis)
    return figure


def _error_lines(axis: Any, errors: pd.DataFrame, **style: Any) -> None:
    for column, (label, colour) in ERROR_LINES.items():
        if column in errors:
            axis.plot(errors.index, errors[column], color=colour, label=label, **style)
    axis.set(ylabel="MAE", ylim=(0, None))


def _by(overview: Overview, period: str) -> Figure | None:
    table = overview.by(period)
    if table is None:
        return None
    figure, axes = panels(1 + (overview.level is not None), 2.0, columns=1, sharex=True)
    _error_lines(axes[0], table, marker=".")
    if overview.level is not None:
        axes[1].plot(table.index, table["covered"], color=FORECAST, marker=".")
        axes[1].axhline(overview.level, color=NAIVE, linestyle="--")
        axes[1].set(ylabel="in the interval, %", ylim=(0, 102))
    axes[-1].xaxis.set_major_locator(MaxNLocator(4 if period == "month" else 8, integer=True))
    axes[-1].set_xlabel(period)
    legend_above(figure, axes[0])
    return figure


def _feed_worth(overview: Overview) -> Figure | None:
    worth = overview.feed_worth().head(FEEDS_DRAWN)
    if worth.empty:
        return None
    figure, (axis,) = panels(1, 0.8 + 0.28 * len(worth))
    bars = axis.barh(range(len(worth)), worth, color=FORECAST)
    axis.bar_label(bars, list(map(change, worth)), padding=3)
    axis.set_yticks(range(len(worth)), worth.index)
    axis.set(xlabel="MAE added by losing it, %", ylim=(len(worth) - 0.5, -0.5))
    axis.margins(x=0.2)
    return figure


def forecast_figures(overview: Overview) -> dict[str, Figure]:
    """Those of `timeline`, `each_forecast`, `by_hour`, `by_month` and `feed_worth` that the results can show."""
    with mpl.rc_context(STYLE):
        made = {
            "timeline": _timeline(overview),
            "each_forecast": _each_forecast(overview),
            "by_hour": _by(overview, "hour"),
            "by_month": _by(overview, "month"),
            "feed_worth": _feed_worth(overview),
        }
    return {name: figure for name, figure in made.items() if figure is not None}
