import re
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from neuralforecast.models import MLP, DLinear
from support import fitted, market, tiny

from nf_exorobust import FeedGuard, audit, with_exo_dropout

FEED, MODEL = "<script>alert(1)</script> $\\bad{$", "=cmd()"


@pytest.fixture(scope="module")
def results():
    df = market().rename(columns={"wind": FEED})
    options = {"futr_exog_list": ["load", FEED], "scaler_type": "robust"}
    nf = fitted(
        [tiny(DLinear), tiny(MLP, **options), tiny(with_exo_dropout(MLP), alias=MODEL, **options)],
        df[:-96],
        val_size=48,
    )
    return audit(FeedGuard(nf).calibrate(df[:-96]), df, 96, 5, ["paper", "feeds", "sweeps"], name="<b>mine</b>")


def test_the_page_is_offline_opens_with_the_verdict_and_keeps_names_as_text(results):
    results.to_html("page.html")
    page, tags = Path("page.html").read_text(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    links = [value for _, attributes in tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(link.startswith("data:") for link in links) and page.count("<img") == 9
    assert page.index("its MAE is") < page.index("<img")
    assert re.search(r"If load is missing, use [\w ,]+: MAE [+-]\d+%", page)
    assert "&lt;script&gt;" in page


def test_figures_and_csv(results):
    figures = results.figures()
    assert list(figures)[:5] == ["heatmap", "severity", "coverage", "worst_day", "dropout_cost"]
    assert list(figures)[5:] == ["timeline", "each_forecast", "by_hour", "feed_worth"]
    assert all(isinstance(figure, Figure) for figure in figures.values())
    figures["heatmap"].savefig("heatmap.png")
    results.to_csv("scores.csv")
    table = pd.read_csv("scores.csv")
    assert f"'{MODEL}" in set(table["model"]) and table["vs_floor"].tolist() == pytest.approx(
        list(results.scores["vs_floor"])
    )
