"""`fit` mutes the feeds that carry nothing, and only those."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import values

from nf_exorobust import fit

ROWS = 600
BRIEF = {"fast": True, "max_steps": 1}


def wandering(seed, kept=0.9):
    return lfilter([1], [1, -kept], np.random.default_rng(seed).normal(size=ROWS))


def daily(y, name="a", **columns):
    return pd.DataFrame({"unique_id": name, "ds": pd.date_range("2020-01-01", periods=ROWS), "y": y, **columns})


X = wandering(0)
EVENT = np.isin(np.arange(ROWS), [100, 250, 400]) * 1.0
WEEKEND = (np.arange(ROWS) % 7 >= 5) * 1.0


@pytest.mark.parametrize(
    ("feed", "effects"),
    [
        (X, [X**2]),
        (X, [3 * np.roll(X, 30)]),
        (X, [3 * X, -3 * X]),
        (EVENT, [8 * EVENT]),
        (WEEKEND, [2 * WEEKEND]),
        (EVENT, [12 * np.roll(EVENT, -10)]),
    ],
    ids=["U-shaped", "a month later", "opposite in two series", "three events", "periodic", "ten days before"],
)
def test_a_feed_with_a_link_is_read(feed, effects):
    df = pd.concat([daily(effect + wandering(1 + n, 0), str(n), x=feed) for n, effect in enumerate(effects)])
    assert fit(df, 14, ["x"], **BRIEF).metadata["fit"]["muted"] == []


def test_useless_feeds_cost_nothing():
    useless = {"white": wandering(2, 0), "walk": wandering(3, 1)}
    df = daily(100 + X + wandering(1, 1), x=X, **useless)
    history, future = df[:-7], df[-7:].drop(columns="y")
    alone, beside = (fit(history, 7, feeds, fast=True, max_steps=5) for feeds in (["x"], ["x", *useless]))
    assert set(beside.metadata["fit"]["muted"]) == set(useless)
    np.testing.assert_allclose(*(values(guard.predict(history, future)[0])[:, 0] for guard in (alone, beside)))


def test_few_rows_mute_nothing():
    assert fit(daily(wandering(1, 1), x=wandering(2, 0))[:100], 7, ["x"], **BRIEF).metadata["fit"]["muted"] == []


def test_a_trusted_feed_is_always_read():
    df = daily(wandering(1, 1), plan=wandering(2, 0))
    assert fit(df, 7, ["plan"], trusted=["plan"], **BRIEF).metadata["fit"]["muted"] == []
