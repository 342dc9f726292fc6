"""The results in words."""

from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.report.scores import Scores
from nf_exorobust.serving.fallbacks import WORDS


def change(percent: float) -> str:
    """A change as `+7%`, or as a multiple once percentages stop being readable."""
    if not np.isfinite(percent):
        return "failed" if np.isnan(percent) else "not finite"
    if percent < 900:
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


def verdict(results: Scores) -> list[str]:
    """What to do about each feed, then how each model holds up."""
    lines = advice(results.meta.get("fallbacks", []))
    if not lines:
        losses = results.feed_ranking().groupby(["model", "feed"], sort=False)["added_percent"].mean()
        for model, added in losses.groupby("model", sort=False):
            worst = ", ".join(f"{feed} {change(percent)}" for (_, feed), percent in added.nlargest(5).items())
            lines.append(f"What losing a feed does to the MAE of {model}: {worst}.")
    mae, floor = results.summary("mae_std"), results.meta.get("floor")
    ranked = results.ranking("mae_std").dropna() if results.has_paired_faults else pd.Series()
    if len(ranked) > 1:
        lines.append(f"{ranked.index[0]} has the lowest MAE over the faults tried.")
    for model in ranked.index:
        faulty = mae.loc[model].drop(CLEAN)
        added = change(100 * (faulty.max() / mae.loc[model, CLEAN] - 1))
        line = f"{model} suffers most from {faulty.idxmax()}: MAE {added}."
        if floor:
            worse = int((faulty > 1.05 * mae.loc[floor, CLEAN]).sum())
            line += f" It is over 5% worse than {floor} under {worse} of {len(faulty)} faults."
        lines.append(line)
    lines += [f"{model}: {flags}." for model, flags in results.flags().items() if flags]
    return lines + results.meta.get("notes", [])
