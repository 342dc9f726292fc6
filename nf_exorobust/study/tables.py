"""The tables of the paper's sections 4 and 5, from the scores of the `paper` or `quick` preset."""

import itertools

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nf_exorobust.data import EPF_MARKETS
from nf_exorobust.report.plots import STYLE, legend, panels
from nf_exorobust.report.scores import strict_mean
from nf_exorobust.report.statistics import compare, standard_errors
from nf_exorobust.study.models import PENALTIES, RATE, RATES, variant

CONDITIONS = ["clean", "gaussian", "misalign", "missing"]
OUT_OF_RANGE = ["clean", "gaussian(sigma=5.0)", "unit_change"]
ARCHITECTURES = ["DAG", "BoundEx", "TimeXer", "CrossLinear", "iTransformer"]
SWEPT = ("DAG", "BoundEx")  # over the dropout rates
RIVALS = ["DAG+dropout", "BoundEx+dropout"]


def both(*architectures: str) -> list[str]:
    """Each architecture without dropout, then with it."""
    return [variant(name, rate) for name in architectures for rate in (0.0, RATE)]


def with_domain(scores: pd.DataFrame) -> pd.DataFrame:
    """`scores` with a `domain` column, in which the five markets are "EPF"."""
    return scores.assign(domain=scores["dataset"].mask(scores["dataset"].isin(EPF_MARKETS), "EPF"))


def _means(
    scores: pd.DataFrame,
    models: list[str],
    by: str = "domain",
    metric: str = "vs_floor",
    faults: list[str] = CONDITIONS,
) -> pd.DataFrame:
    rows = scores[scores["model"].isin(models) & scores["fault"].isin(faults)]
    if rows.empty or metric not in rows:
        return pd.DataFrame()
    table = rows.groupby([by, "model", "fault"])[metric].agg(strict_mean).unstack()
    order = [(group, model) for group in scores[by].unique() for model in models if (group, model) in table.index]
    return table.reindex(index=order, columns=faults).rename_axis(columns=None)


def _market_errors(epf: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    if epf.empty:
        return pd.DataFrame()
    return standard_errors(epf).reindex(index=models, columns=CONDITIONS)


def _paired_rivals(epf: pd.DataFrame) -> pd.DataFrame:
    if not set(RIVALS) <= set(epf["model"]):
        return pd.DataFrame()
    return compare(epf, *RIVALS).reindex(CONDITIONS)


def _gates(scores: pd.DataFrame) -> pd.DataFrame:
    gated = both("BoundEx")
    table = _means(scores, gated, metric="gate")
    for name in ("head_norm", "tightness"):
        table[name] = _means(scores, gated, metric=name).mean(axis=1)
    return table


def _divergent(scores: pd.DataFrame) -> pd.DataFrame:
    fits = scores[scores["fault"] == "clean"].groupby(["domain", "model"])["divergent"]
    return fits.agg(divergent="sum", fits="size").query("divergent > 0")


def study_tables(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Every table that one budget's scores can fill, by title. Errors are in percent against the floor."""
    scores = with_domain(scores)
    epf = scores[scores["domain"] == "EPF"]
    beyond_the_paper = [name for name in scores["model"].unique() if not name.startswith((*ARCHITECTURES, "PatchTST"))]
    main = [*both(*ARCHITECTURES), *beyond_the_paper]
    penalised = [f"BoundEx(penalty {weight:g})" for weight in PENALTIES]
    tables = {
        "Architecture and dropout": _means(scores, main),
        "Standard error across the markets": _market_errors(epf, main),
        "Head to head by market": _means(epf, RIVALS, by="dataset"),
        "DAG+dropout less BoundEx+dropout on EPF, paired": _paired_rivals(epf),
        "Fallback and dropout": _means(scores, both("BoundEx(no fallback)", "BoundEx")),
        "Gate penalty": _means(scores, ["BoundEx", *penalised]),
        "Dropout rate": _means(scores, [variant(name, rate) for name in SWEPT for rate in RATES]),
        "Mean gate, the head's norm, and distance over the bound": _gates(scores),
        "Out-of-range faults": _means(scores, both("BoundEx", "BoundEx(tanh)"), faults=OUT_OF_RANGE),
        "Divergent fits": _divergent(scores),
    }
    filled = {title: table.dropna(how="all") for title, table in tables.items()}
    return {title: table for title, table in filled.items() if not table.empty}


def rate_sweep(scores: pd.DataFrame) -> Figure:
    """Section 4.5's figure: error against the dropout rate, for DAG and BoundEx in each domain."""
    scores = with_domain(scores)
    domains = scores["domain"].unique()
    with mpl.rc_context(STYLE):
        figure, axes = panels(len(SWEPT) * len(domains), 2.6, columns=len(domains), sharey="col")
        for axis, (name, domain) in zip(axes, itertools.product(SWEPT, domains), strict=True):
            models = [variant(name, rate) for rate in RATES]
            rows = [(domain, model) for model in models]
            table = _means(scores, models).reindex(rows, columns=CONDITIONS)
            axis.plot(RATES, table.to_numpy(), marker="o", markersize=4)
            axis.axhline(0, color="grey", linestyle="--")
            axis.set(title=f"{name}, {domain}", xlabel="dropout rate", ylabel="MSE against the floor, %")
        legend(figure, axes[0], CONDITIONS)
    return figure
