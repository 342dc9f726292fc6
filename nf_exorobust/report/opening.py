"""Whether to trust a model, in three sentences."""

import numpy as np

from nf_exorobust.report.overview import Overview
from nf_exorobust.report.scores import Scores
from nf_exorobust.report.verdict import amount

FEWEST_FORECASTS = 10
COVERAGE_MARGIN = 7  # points
MOST_ALARMS = 10  # percent
CLEARLY_WORSE = 1.1  # times the MAE without feeds


def opening(results: Scores) -> list[str]:
    """`three_sentences`, if the results hold forecasts."""
    overview = Overview.of(results)
    return three_sentences(overview) if overview else []


def three_sentences(overview: Overview) -> list[str]:
    """The answer with the accuracy behind it, then the intervals and alarms, then the faults."""
    return [_answer(overview), _honesty(overview), _faults(overview)]


def _answer(overview: Overview) -> str:
    mae, model = overview.mae, overview.model
    accuracy = f"its MAE is {amount(mae['forecast'])}, against {amount(mae['naive'])} for a seasonal naive forecast"
    if overview.no_feeds:
        accuracy += f" and {amount(mae['no_feeds'])} without its feeds"
    if overview.errors["forecast"].isna().any():
        return f"Do not trust {model}: some of its forecasts are missing or not finite."
    if len(overview.runs) < FEWEST_FORECASTS:
        return f"It is too early to judge {model}, on {len(overview.runs)} forecasts: {accuracy}."
    if not mae["forecast"] < mae["naive"]:
        return f"Do not trust {model}: {accuracy}."
    if worries := _worries(overview):
        return f"Use {model} with care, as {' and '.join(worries)}: {accuracy}."
    return f"You can trust {model}: {accuracy}."


def _worries(overview: Overview) -> list[str]:
    coverage, level, mae = overview.coverage, overview.level, overview.mae
    applies = {
        "its feeds make it worse": mae["forecast"] > CLEARLY_WORSE * mae.get("no_feeds", mae["forecast"]),
        "its intervals are too narrow": coverage is not None
        and level is not None
        and coverage < level - COVERAGE_MARGIN,
        f"{overview.refused:,} forecasts could not be made": overview.refused > 0,
        "it raises many alarms": (overview.alarm_rate or 0) > MOST_ALARMS,
        "a broken feed can mislead it": (overview.under_faults() > CLEARLY_WORSE).any(),
    }
    return [worry for worry, is_so in applies.items() if is_so]


def _honesty(overview: Overview) -> str:
    interval = "It gives no interval"
    if overview.coverage is not None:
        interval = f"Its {overview.level:g}% interval held {overview.coverage:.0f}% of the outcomes"
    if overview.alarm_rate is None:
        return f"{interval}, and no guard watches its feeds."
    return f"{interval}, and {overview.alarm_rate:.0f}% of {len(overview.runs):,} clean forecasts raised an alarm."


def _faults(overview: Overview) -> str:
    ratios = overview.under_faults()
    if ratios.empty:
        return "No fault was tried, so this says nothing of a day on which a feed breaks."
    against = "that without feeds" if overview.no_feeds else "the clean one"
    worst = f"{ratios.index[0]}, its MAE is {amount(ratios.iloc[0])} times {against}"
    if np.isinf(ratios.iloc[0]):
        worst = f"{ratios.index[0]}, some forecasts are missing or not finite"
    if len(ratios) == 1:
        return f"Under the one fault tried, {worst}."
    return f"Under the worst of {len(ratios)} faults tried, {worst}."
