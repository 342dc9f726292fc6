"""A picture of one guarded forecast, with the stretches that were repaired."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.storage import write_atomically
from nf_exorobust.report import page
from nf_exorobust.report.forecast_plots import FORECAST, OUTCOME, TROUBLE, legend_above, time_axis
from nf_exorobust.report.overview import local_times
from nf_exorobust.report.plots import STYLE, panels
from nf_exorobust.serving.status import Severity

PERIODS_OF_HISTORY, FEWEST_ROWS_OF_HISTORY = 4, 30
SERIES_DRAWN, FEEDS_DRAWN = 3, 4


class Day(NamedTuple):
    """What went into one call of `predict`, and what came out."""

    history: pd.DataFrame
    future: pd.DataFrame
    forecast: pd.DataFrame
    status: pd.DataFrame
    columns: Columns
    model: str  # the forecast's column to draw

    def of_series(self, series: Any) -> Day:
        """Only that series' rows."""
        frames = {name: getattr(self, name) for name in ("history", "future", "forecast", "status")}
        return self._replace(**{name: rows[rows[self.columns.id] == series] for name, rows in frames.items()})


def save_plot(day: Day, path: Path) -> None:
    """Write a page, a PNG or an SVG, as the ending of `path` says."""
    with mpl.rc_context(STYLE):
        figure = _figure(day)
        if path.suffix.lower() == ".html":
            return write_atomically(path, page.render_forecast(figure, day.status).encode())
        buffer = io.BytesIO()
        figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=120)
    write_atomically(path, buffer.getvalue())


def _figure(day: Day) -> Figure:
    """The series and the feeds with a problem come first."""
    columns = day.columns
    trouble = day.status["severity"].map(list(Severity).index).groupby(day.status[columns.id]).max()
    drawn = sorted(day.forecast[columns.id].unique(), key=lambda series: -trouble.get(series, -1))[:SERIES_DRAWN]
    numeric = [name for name in columns.feeds if name not in columns.categories]
    feeds = sorted(numeric, key=lambda feed: feed not in set(day.status["feed"]))[:FEEDS_DRAWN]
    heights = [2.5, *[1] * len(feeds)] * len(drawn)
    figure, axes = panels(len(heights), 0.5 + sum(heights) / len(heights), columns=1, height_ratios=heights)
    for number, series in enumerate(drawn):
        own = axes[number * (1 + len(feeds)) :][: 1 + len(feeds)]
        _draw_series(dict(zip([columns.target, *feeds], own, strict=True)), day.of_series(series))
        if len(drawn) > 1:
            own[0].set_title(str(series))
    legend_above(figure, *axes)
    return figure


def _draw_series(axes: dict[str, Any], day: Day) -> None:
    """An axis for the target and one for each feed, as they arrived."""
    time, forecast = day.columns.time, day.forecast
    start, end = forecast[time].min(), forecast[time].max()
    past = day.history[day.history[time] < start].sort_values(time)
    past = past.tail(max(PERIODS_OF_HISTORY * len(forecast), FEWEST_ROWS_OF_HISTORY))
    later = pd.concat([day.history, day.future]).drop(columns=day.columns.target, errors="ignore")
    later = later[later[time].between(min(past[time].max(), start), end)]
    given = pd.concat([past, later]).groupby(time, as_index=False).last()
    first, last, ahead = _on_the_clock(given[time].min(), end, start)

    for name, axis in axes.items():
        if name in given:
            values = pd.to_numeric(given[name], errors="coerce")
            axis.plot(local_times(given[time], None), values, color=OUTCOME, linewidth=1, label="as received")
        for row in day.status[day.status["feed"] == name].dropna(subset="first").itertuples():
            shade = {"facecolor": (TROUBLE, 0.2), "edgecolor": (TROUBLE, 0.6), "label": "repaired"}
            axis.axvspan(*_on_the_clock(row.first, row.last), **shade)
        axis.axvline(ahead, color="grey", linewidth=0.6, linestyle=":")
        problems = ", ".join(day.status.loc[day.status["feed"] == name, "problem"])
        axis.set_title(f"{name}: {problems}" if problems else name, loc="left", fontsize="medium")
        axis.set_xlim(first, last)
        time_axis(axis, forecast[time])

    target, times = axes[day.columns.target], local_times(forecast[time], None)
    for low in (column for column in forecast if column.startswith(f"{day.model}-lo-")):
        band = {"color": FORECAST, "alpha": 0.2, "linewidth": 0, "label": f"{low.rpartition('-')[2]}% interval"}
        target.fill_between(times, forecast[low], forecast[low.replace("-lo-", "-hi-")], **band)
    target.plot(times, forecast[day.model], color=FORECAST, marker=".", markersize=3, label="forecast")


def _on_the_clock(*times: Any) -> list[Any]:
    return list(local_times(pd.Series(times), None))
