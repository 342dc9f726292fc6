"""The report's plots, as matplotlib figures that need no display."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.scores import Scores, strict_mean
from nf_exorobust.report.statistics import dropout_cost
from nf_exorobust.report.verdict import change

STYLE: Any = {  # a dollar sign in a feed's name is not mathematics
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_WIDTH = 9.0


def panels(count: int, height: float, columns: int = 3, **options: Any) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(_WIDTH, min(height * rows, 100)), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend(figure: Figure, axis: Any, names: Any) -> None:
    """One legend above the figure, for the first lines of `axis`."""
    figure.legend(axis.lines[: len(names)], list(names), loc="outside upper center", ncols=min(len(names), 4))


def _heatmap(results: Scores) -> Figure:
    floor, mae = results.meta.get("floor"), results.summary("mae_std")
    if floor:
        table = 100 * (mae / mae.loc[floor, CLEAN] - 1)
        table = table.drop(floor) if len(table) > 1 else table
    else:
        table = 100 * (mae.div(mae[CLEAN], axis=0) - 1)
    table = table.T if table.shape[1] > table.shape[0] else table
    figure, (axis,) = panels(1, 1.2 + 0.24 * len(table))
    shade = np.log2((1 + table.to_numpy() / 100).clip(0.25, 4))
    axis.imshow(shade, cmap="RdBu_r", vmin=-2, vmax=2, aspect="auto")
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        axis.text(
            column,
            row,
            change(value),
            ha="center",
            va="center",
            color="white" if abs(shade[row, column]) > 1.2 else "black",
        )
    slant = {"rotation": 30, "ha": "left"} if table.shape[1] > 5 else {}
    axis.set_xticks(range(table.shape[1]), table.columns, **slant)
    axis.set_yticks(range(len(table)), table.index)
    axis.tick_params(length=0, labeltop=True, labelbottom=False)
    axis.spines[:].set_visible(False)
    axis.set_xlabel(f"MAE against {floor or 'the same model on clean feeds'}. Blue is better.")
    return figure


def _severity(results: Scores) -> Figure | None:
    rows = results.scores.dropna(subset="severity").fillna({"feeds": "all feeds"})
    sweeps = [
        (key, part)
        for key, part in rows.groupby(["kind", "feeds", "part"], sort=False)
        if part["severity"].nunique() > 1
    ]
    if not sweeps:
        return None
    figure, axes = panels(len(sweeps), 3.0)
    models = results.scores["model"].unique()
    for axis, ((kind, feeds, _), part) in zip(axes, sweeps, strict=True):
        curves = part.groupby(["severity", "model"])["mae_std"].agg(strict_mean).unstack().reindex(columns=models)
        axis.plot(curves.index, curves.replace(np.inf, np.nan), marker="o", markersize=4)
        axis.set(title=f"{kind}, {feeds}", xlabel="severity", ylabel="MAE, training sd")
    legend(figure, axes[0], models)
    return figure


def _coverage(results: Scores) -> Figure | None:
    coverage = results.summary("coverage").dropna(how="all")
    if coverage.empty:
        return None
    width = results.summary("width").loc[coverage.index]
    figure, (left, right) = panels(2, 1.4 + 0.22 * coverage.shape[1], sharey=True)
    rows = range(coverage.shape[1])
    left.plot(coverage.T.to_numpy(), rows, "o")
    right.plot(width.div(width[CLEAN], axis=0).T.to_numpy().clip(max=5), rows, "o")
    for level in results.scores["level"].dropna().unique():
        left.axvline(level, color="grey", linestyle="--")
    left.set_yticks(rows, coverage.columns)
    left.set(xlabel="coverage, % (dashed: nominal)", xlim=(0, 102), ylim=(len(rows) - 0.5, -0.5))
    right.set(xlabel="width over the clean width (cut at 5)")
    for axis in (left, right):
        axis.grid(axis="y", alpha=0.3)
    legend(figure, left, coverage.index)
    return figure


def _worst_day(results: Scores) -> Figure | None:
    if results.worst.empty:
        return None
    windows = results.worst.astype({"y": float, "clean": float, "forecast": float})
    errors = (windows["forecast"] - windows["y"]).abs().mask(windows["forecast"].isna(), np.inf)
    keys = ["model", "dataset", "seed", "fault"]
    added = (
        (errors - (windows["clean"] - windows["y"]).abs()).groupby([windows[key] for key in keys], sort=False).mean()
    )
    worst = added.fillna(0).groupby("model", sort=False).idxmax().head(9)
    figure, axes = panels(len(worst), 2.8)
    for axis, key in zip(axes, worst, strict=True):
        window = windows[(windows[keys] == pd.Series(key, keys)).all(axis=1)]
        for column, colour in (("y", "black"), ("clean", "C0"), ("forecast", "C3")):
            axis.plot(
                range(1, len(window) + 1), window[column].clip(-1e30, 1e30), color=colour, marker=".", markersize=3
            )
        axis.set(
            title=f"{key[0]}\n{key[3]}", xlabel=f"{window['unique_id'].iloc[0]}, steps from {window['ds'].iloc[0][:16]}"
        )
    legend(figure, axes[0], ["truth", "forecast from clean feeds", "forecast under the fault"])
    return figure


def _dropout_cost(results: Scores) -> Figure | None:
    cost = dropout_cost(results)
    if cost.empty:
        return None
    figure, (axis,) = panels(1, 1.0 + 0.3 * len(cost))
    axis.hlines(cost.index, cost["low"], cost["high"])
    axis.plot(cost["difference"], cost.index, "o")
    axis.axvline(0, color="grey", linestyle="--")
    axis.set_yticks(cost.index, cost["model"] + " against " + cost["against"])
    axis.set(xlabel="change in clean MSE, %, with its 95% paired t interval", ylim=(len(cost) - 0.5, -0.5))
    return figure


def figures(results: Scores) -> dict[str, Figure]:
    """Those of `heatmap`, `severity`, `coverage`, `worst_day` and `dropout_cost` that the results can show."""
    if not results.has_paired_faults:
        return {}
    with mpl.rc_context(STYLE):
        made = {
            plot.__name__[1:]: plot(results) for plot in (_heatmap, _severity, _coverage, _worst_day, _dropout_cost)
        }
    return {name: figure for name, figure in made.items() if figure is not None}
