"""The tables of the paper's sections 4 and 5, from the scores of the `paper` or `quick` preset."""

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


def study_tables(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Every table that one budget's scores can fill, by title. Errors are in percent against the floor."""
    scores = with_domain(scores)
    names, epf = list(scores["model"].unique()), scores[scores["domain"] == "EPF"]
    others = [name for name in names if not name.startswith((*ARCHITECTURES, "PatchTST"))]
    main, rivals = [*both(*ARCHITECTURES), *others], ["DAG+dropout", "BoundEx+dropout"]
    gated = both("BoundEx")
    gates = _means(scores, gated, metric="gate")
    clean = scores[scores["fault"] == "clean"]
    extras = {name: _means(scores, gated, metric=name).mean(axis=1) for name in ("head_norm", "tightness")}
    tables = {
        "Architecture and dropout": _means(scores, main),
        "Standard error across the markets": standard_errors(epf).reindex(index=main, columns=CONDITIONS)
        if len(epf)
        else None,
        "Head to head by market": _means(epf, rivals, by="dataset"),
        "DAG+dropout less BoundEx+dropout on EPF, paired": compare(epf, *rivals).reindex(CONDITIONS)
        if set(rivals) <= set(epf["model"])
        else None,
        "Fallback and dropout": _means(scores, both("BoundEx(no fallback)", "BoundEx")),
        "Gate penalty": _means(scores, ["BoundEx", *(f"BoundEx(penalty {weight:g})" for weight in PENALTIES)]),
        "Dropout rate": _means(scores, [variant(name, rate) for name in ("DAG", "BoundEx") for rate in RATES]),
        "Mean gate, the head's norm, and distance over the bound": gates.assign(**extras) if len(gates) else None,
        "Out-of-range faults": _means(scores, both("BoundEx", "BoundEx(tanh)"), faults=OUT_OF_RANGE),
        "Divergent fits": clean.groupby(["domain", "model"])["divergent"]
        .agg(divergent="sum", fits="size")
        .query("divergent > 0"),
    }
    return {
        title: table.dropna(how="all")
        for title, table in tables.items()
        if table is not None and table.notna().any(axis=None)
    }


def rate_sweep(scores: pd.DataFrame) -> Figure:
    """Section 4.5's figure: error against the dropout rate, for DAG and BoundEx in each domain."""
    scores = with_domain(scores)
    domains = scores["domain"].unique()
    with mpl.rc_context(STYLE):
        figure, axes = panels(2 * len(domains), 2.6, columns=len(domains), sharey="col")
        for axis, (name, domain) in zip(axes, ((n, d) for n in ("DAG", "BoundEx") for d in domains), strict=True):
            models = [variant(name, rate) for rate in RATES]
            table = _means(scores[scores["domain"] == domain], models).reindex(
                [(domain, m) for m in models], columns=CONDITIONS
            )
            axis.plot(RATES, table.to_numpy(), marker="o", markersize=4)
            axis.axhline(0, color="grey", linestyle="--")
            axis.set(title=f"{name}, {domain}", xlabel="dropout rate", ylabel="MSE against the floor, %")
        legend(figure, axes[0], CONDITIONS)
    return figure
