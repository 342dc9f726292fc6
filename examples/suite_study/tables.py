"""The study's tables. Every figure is a ratio on the same origins, and means over tasks are geometric."""

from typing import Any

import numpy as np
import pandas as pd

YARDSTICK = "Chronos-2"


def show(scores: pd.DataFrame, about: dict[str, dict[str, Any]]) -> None:
    """Print them all. `about` may hold Chronos-2's scores at every origin, as `reference`."""
    tables = {"Clean MASE": _by_task(scores[scores["condition"] == "clean"], "mase").droplevel("condition", axis=1)}
    for metric in ("mase", "sql"):
        if about and all("reference" in task for task in about.values()):
            ratios = _over_reference(scores, about, metric)
            tables[f"Clean {metric} over the reference for Chronos-2"] = ratios.xs("clean", axis=1, level="condition")
            tables[f"{metric} over that reference, in each condition"] = _by_condition(ratios)
        if YARDSTICK in set(scores["model"]):
            tables[f"{metric} over Chronos-2's clean one, at the origins that it has"] = _paired(scores, metric)
    if "no feeds" in set(scores["condition"]):
        own = _by_task(scores, "mase")["SteadyEx"]
        tables["SteadyEx's MASE over its own with no feeds"] = _with_summary(own.div(own["no feeds"], axis=0))
    clean = scores[scores["condition"] == "clean"].groupby(["model", "task"])
    means = clean[["coverage", "fit_seconds", "forecast_seconds"]].mean().groupby("model")
    tables["80% coverage and CPU seconds, over tasks"] = means.agg(["mean", "median", "max"])
    for title, table in tables.items():
        print(f"\n{title}\n{table.round(3).to_string()}")


def _by_task(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    return scores.pivot_table(metric, "task", ["model", "condition"], sort=False)


def _with_summary(ratios: pd.DataFrame) -> pd.DataFrame:
    summary = pd.DataFrame({"all": np.exp(np.log(ratios).mean()), "worst": ratios.max()}).T
    return pd.concat([ratios, summary])


def _over_reference(scores: pd.DataFrame, about: dict[str, dict[str, Any]], metric: str) -> pd.DataFrame:
    """For the models that were scored at every origin."""
    origins = scores[scores["condition"] == "clean"].groupby("model").size()
    fully_scored = origins.index[origins == origins.max()]
    table = _by_task(scores[scores["model"].isin(fully_scored)], metric)
    reference = [about[task]["reference"]["chronos2"][metric] for task in table.index]
    return _with_summary(table.div(reference, axis=0))


def _paired(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    yardstick = scores[scores["model"] == YARDSTICK]
    clean = yardstick[yardstick["condition"] == "clean"][["task", "origin", metric]]
    pairs = scores.merge(yardstick[["task", "condition", "origin"]]).merge(clean, on=["task", "origin"])
    ratios = _with_summary(_by_task(pairs, f"{metric}_x") / _by_task(pairs, f"{metric}_y"))
    return _by_condition(ratios)


def _by_condition(ratios: pd.DataFrame) -> pd.DataFrame:
    return ratios.loc[["all", "worst"]].T.unstack("condition")
