"""Paired comparisons, as functions of the results table."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats

from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.scores import Scores, strict_mean

MIN_CELLS = 5
CONFIDENCE = 0.95


def independent(differences: pd.Series | np.ndarray) -> pd.Series | np.ndarray:
    """The mean of each data set, if there are several. Else the differences as they are."""
    if not isinstance(differences, pd.Series) or "dataset" not in differences.index.names:
        return differences
    means = differences.groupby("dataset", sort=False).agg(strict_mean)
    return means if len(means) > 1 else differences


def paired(differences: pd.Series | np.ndarray) -> dict[str, float]:
    """The mean of matched differences, its 95% t interval, and the paired t-test and Wilcoxon p-values.

    Seeds of one data set share its test rows, so where there are several data sets, each counts once.
    """
    values = np.asarray(independent(differences), dtype=float)
    found = dict.fromkeys(["low", "high", "t_test_p", "wilcoxon_p"], np.nan)
    if len(values) > 1 and np.isfinite(values).all():
        with warnings.catch_warnings(action="ignore"):  # identical differences
            margin = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values)
            found["t_test_p"] = float(stats.ttest_1samp(values, 0).pvalue)
            found["wilcoxon_p"] = float(stats.wilcoxon(values).pvalue) if values.any() else 1.0
        found |= {"low": float(values.mean() - margin), "high": float(values.mean() + margin)}
    return {"cells": len(values), "difference": float(values.mean()) if len(values) else np.nan, **found}


def cells(scores: pd.DataFrame, model: str, fault: str, metric: str) -> pd.Series:
    """One model's `metric` under one fault, by data set and seed."""
    rows = scores[(scores["model"] == model) & (scores["fault"] == fault)]
    if rows.empty:
        raise ValueError(
            f"There is no score for {model!r} under {fault!r}. The models are {list(scores['model'].unique())}."
        )
    return rows.set_index(["dataset", "seed"])[metric]


def differences(scores: pd.DataFrame, first: str, second: str, fault: str, metric: str = "vs_floor") -> pd.Series:
    """`first` less `second`, over the (data set, seed) cells that both ran in."""
    left, right = cells(scores, first, fault, metric).align(cells(scores, second, fault, metric), join="inner")
    return left - right


def compare(scores: pd.DataFrame, first: str, second: str, metric: str = "vs_floor") -> pd.DataFrame:
    """`paired` for `first` less `second`, under each fault."""
    faults = scores["fault"].unique()
    return pd.DataFrame([paired(differences(scores, first, second, fault, metric)) for fault in faults], index=faults)


def standard_errors(scores: pd.DataFrame, metric: str = "vs_floor") -> pd.DataFrame:
    """Models by faults: the standard error across data sets, of the means over seeds."""
    means = scores.groupby(["model", "fault", "dataset"], sort=False)[metric].agg(strict_mean)
    return (
        means.groupby(["model", "fault"], sort=False).agg(lambda values: values.sem(skipna=False)).unstack(sort=False)
    )


def dropout_cost(results: Scores) -> pd.DataFrame:
    """How much dropout or fault training adds to clean MSE, in percent, against the same architecture without.

    Pairs are data sets. For a single one they are seeds, if there are five, and otherwise stretches of its test rows.
    """
    clean = results.scores.query("fault == @CLEAN and uses_feeds and not guarded").drop_duplicates("model")
    plain = clean.query("exo_dropout == 0 and exo_faults == 0")
    rows = []
    for model in clean.drop(plain.index).itertuples():
        twins = list(plain.loc[plain["architecture"] == model.architecture, "model"])
        if not twins:
            continue
        twin = max(twins, key=lambda name: len(name) * model.model.startswith(name))
        with_it, without = (cells(results.scores, name, CLEAN, "mse_std") for name in (model.model, twin))
        over = "data sets" if len(with_it.index.unique("dataset")) > 1 else "seeds"
        if over == "seeds" and len(with_it) < MIN_CELLS and len(results.blocks):
            blocks = results.blocks.groupby(["model", "dataset", "block"])["mse_std"].mean()
            with_it, without, over = blocks[model.model], blocks[twin], "stretches of the test rows"
        added = 100 * (with_it - without) / without.groupby("dataset").transform("mean")
        rows.append({"model": model.model, "against": twin, **paired(added), "paired over": over})
    return pd.DataFrame(rows)
