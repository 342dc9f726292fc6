"""The results in words."""

from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.scores import Scores
from nf_exorobust.serving.fallbacks import WORDS

FEEDS_NAMED = 5
CLEARLY_WORSE = 0.05
LARGEST_PERCENT = 900  # ten times


def change(percent: float) -> str:
    """A change as `+7%`, or as a multiple once percentages stop being readable."""
    if not np.isfinite(percent):
        return "failed" if np.isnan(percent) else "not finite"
    if percent < LARGEST_PERCENT:
        return f"{round(percent):+d}%"
    return f"\u00d7{1 + percent / 100:,.0f}" if percent < 1e7 else f"\u00d7{percent / 100:.0e}"


def amount(value: float) -> str:
    """About three digits, with no exponent at everyday sizes."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def advice(fallbacks: list[dict[str, Any]]) -> list[str]:
    """What a guard does when each feed is missing, and what that cost in its calibration."""
    likeliest = {row["feed"]: row for row in reversed(fallbacks)}  # each feed's first row
    return [
        f"If {feed} is missing, use {WORDS[row['fallback']]}: MAE {change(row['added_mae_percent'])}."
        for feed, row in sorted(likeliest.items())
    ]


def _cost_of_losing_feeds(results: Scores) -> list[str]:
    losses = results.feed_ranking().groupby(["model", "feed"], sort=False)["added_percent"].mean()
    lines = []
    for model, added in losses.groupby("model", sort=False):
        worst = ", ".join(f"{feed} {change(percent)}" for (_, feed), percent in added.nlargest(FEEDS_NAMED).items())
        lines.append(f"What losing a feed does to the MAE of {model}: {worst}.")
    return lines


def _worst_fault(mae: pd.DataFrame, model: str, floor: str | None) -> str:
    """`mae` has a row for each model and a column for each fault."""
    faulty = mae.loc[model].drop(CLEAN)
    added = change(100 * (faulty.max() / mae.loc[model, CLEAN] - 1))
    line = f"{model} suffers most from {faulty.idxmax()}: MAE {added}."
    if floor:
        worse = int((faulty > (1 + CLEARLY_WORSE) * mae.loc[floor, CLEAN]).sum())
        line += f" It is over {CLEARLY_WORSE:.0%} worse than {floor} under {worse} of {len(faulty)} faults."
    return line


def verdict(results: Scores) -> list[str]:
    """What to do about each feed, then how each model holds up."""
    lines = advice(results.meta.get("fallbacks", [])) or _cost_of_losing_feeds(results)
    ranked = results.ranking("mae_std").dropna().index if results.has_paired_faults else []
    if len(ranked) > 1:
        lines.append(f"{ranked[0]} has the lowest MAE over the faults tried.")
    mae = results.summary("mae_std")
    lines += [_worst_fault(mae, model, results.meta.get("floor")) for model in ranked]
    lines += [f"{model}: {flags}." for model, flags in results.flags().items() if flags]
    return lines + results.meta.get("notes", [])
