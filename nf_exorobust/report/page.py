"""The report as one HTML page."""

import base64
import io
import warnings

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nf_exorobust.data.storage import csv_text
from nf_exorobust.report.plots import STYLE, figures
from nf_exorobust.report.scores import Scores
from nf_exorobust.report.statistics import dropout_cost
from nf_exorobust.report.verdict import verdict


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    # The browser draws the text, so it does not matter which letters matplotlib's own font lacks.
    with mpl.rc_context({**STYLE, "svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer.getvalue())


def _csv(table: pd.DataFrame) -> str:
    return _data_url("text/csv", csv_text(table).encode())


def render(results: Scores) -> str:
    """The page. It loads nothing and runs no script, and every name in it is escaped."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    environment.filters["csv"] = _csv
    environment.filters["cell"] = lambda value: f"{value:.4g}" if isinstance(value, float) else value
    return environment.get_template("page.html").render(
        verdict=verdict(results),
        images={name: _image(figure) for name, figure in figures(results).items()},
        feeds=results.feed_ranking(),
        fallbacks=pd.DataFrame(results.meta.get("fallbacks", [])),
        cost=dropout_cost(results),
        mae=results.summary("mae").T.rename_axis(columns=None).reset_index(allow_duplicates=True),
        scores=results.scores,
        meta=results.meta,
    )
