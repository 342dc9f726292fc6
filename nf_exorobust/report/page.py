"""HTML pages. They load nothing and run no script, and every name in them is escaped."""

import base64
import io
import warnings
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nf_exorobust.data.storage import csv_text
from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report import plots
from nf_exorobust.report.forecast_plots import forecast_figures
from nf_exorobust.report.opening import three_sentences
from nf_exorobust.report.overview import Overview
from nf_exorobust.report.scores import Scores
from nf_exorobust.report.statistics import dropout_cost
from nf_exorobust.report.verdict import amount, verdict

PHONE_WIDTH = 4.2  # inches
EPISODE_COLUMNS = {
    "fault": "fault",
    "first": "first horizon",
    "later": "later ones",
    "after": "afterwards",
    "delay": "reported after",
}


def figures(results: Scores) -> dict[str, Figure]:
    """All that the results can show, by name."""
    overview = Overview.of(results)
    return plots.figures(results) | (forecast_figures(overview) if overview else {})


def render(results: Scores) -> str:
    """The report. If the results hold forecasts, it is about the model that made them."""
    overview = Overview.of(results)
    return _template("page.html").render(
        title="Forecast report" if overview else "Feed audit",
        overview=overview,
        **(_about(overview) if overview else {}),
        verdict=verdict(results),
        figures=figures(results),
        feeds=results.feed_ranking(),
        fallbacks=pd.DataFrame(results.meta.get("fallbacks", [])),
        cost=dropout_cost(results),
        mae=results.summary("mae").T.rename_axis(columns=None).reset_index(allow_duplicates=True),
        scores=results.scores,
        meta=results.meta,
    )


def render_forecast(figure: Figure, status: pd.DataFrame) -> str:
    """The page of one forecast."""
    return _template("forecast.html").render(title="Forecast", figure=figure, status=status)


def _about(overview: Overview) -> dict[str, Any]:
    against = "MAE over that without feeds" if overview.no_feeds else "MAE over the clean one"
    episodes = overview.results.episode_summary()
    episodes = episodes[episodes["model"] == overview.model][list(EPISODE_COLUMNS)]
    return {
        "sentences": three_sentences(overview),
        "alarms": _alarms(overview),
        "faults": overview.under_faults().rename_axis("fault").reset_index(name=against),
        "episodes": episodes.rename(columns=EPISODE_COLUMNS),
    }


def _alarms(overview: Overview) -> pd.DataFrame:
    """How many clean forecasts had each problem."""
    status, runs = overview.results.status, overview.runs
    if status.empty:
        return status
    alarmed = runs.loc[runs["alarm"] & (runs["fault"] == CLEAN), ["unique_id", "cutoff"]]
    return (
        status[~status["expected"]]
        .merge(alarmed)
        .value_counts(["feed", "problem", "severity"])
        .reset_index(name="forecasts")
    )


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    environment.filters |= {"csv": _csv, "cell": _cell, "image": _image, "narrow_image": _narrow_image}
    return environment.get_template(name)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if np.isnan(value) else amount(value)
    return value


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    # The browser draws the text, so it does not matter which letters matplotlib's own font lacks.
    with mpl.rc_context({**plots.STYLE, "svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer.getvalue())


def _narrow_image(figure: Figure) -> str:
    width = figure.get_figwidth()
    figure.set_figwidth(PHONE_WIDTH)
    image = _image(figure)
    figure.set_figwidth(width)
    return image


def _csv(table: pd.DataFrame) -> str:
    return _data_url("text/csv", csv_text(table).encode())
