"""The report's first sentence follows from the figures."""

import numpy as np
import pandas as pd
import pytest

from nf_exorobust import Results
from nf_exorobust.report.opening import opening


def results(error=1.0, reach=1.2, days=20, alarms=0, under_fault=2.0):
    """The naive forecast is off by 4, and the one without feeds by 2."""
    times = pd.date_range("2024-01-01", periods=5 * days, freq="h")
    errors = error * np.tile([0.5, 0.5, 1, 1, 2], days)
    forecasts = pd.DataFrame({"unique_id": "a", "cutoff": times[::5].repeat(5), "ds": times, "y": 0.0, "M": errors})
    others = {"M-lo-80": errors - reach, "M-hi-80": errors + reach, "bare": 2.0, "SeasonalNaive": 4.0}
    forecasts = forecasts.assign(**others, alarm=np.arange(5 * days) < 5 * alarms)
    scores = pd.DataFrame({"fault": ["clean", "drift"], "kind": ["clean", "drift"], "mae": [error, under_fault]})
    meta = {"overview": {"model": "M", "no_feeds": "bare", "level": 80, "timezone": None}}
    combined = Results.combine([scores.assign(dataset="d", model="M", seed=0)], [], [], meta)
    return combined.with_tables(forecasts=[forecasts])


def test_three_sentences_in_one_metric():
    assert opening(results(alarms=1)) == [
        "You can trust M: its MAE is 1, against 4 for a seasonal naive forecast and 2 without its feeds.",
        "Its 80% interval held 80% of the outcomes, and 5% of 20 clean forecasts raised an alarm.",
        "Under the one fault tried, drift, its MAE is 1 times that without feeds.",
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"error": 5}, "Do not trust M"),
        ({"error": np.nan}, "not finite"),
        ({"days": 5}, "too early"),
        ({"reach": 0.7}, "too narrow"),
        ({"alarms": 5}, "many alarms"),
        ({"under_fault": 3}, "a broken feed can mislead it"),
        ({"under_fault": np.nan}, "a broken feed can mislead it"),
        ({"error": 3, "reach": 9}, "its feeds make it worse"),
    ],
)
def test_each_weakness_is_named_first(options, words):
    assert words in opening(results(**options))[0]
