from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch
from support import FEEDS, H, market, split

from nf_exorobust import faults
from nf_exorobust.faults.suites import resolve

every_fault = pytest.mark.parametrize("fault", [cls() for cls in faults.FAULTS.values()], ids=lambda fault: fault.label)
X = (
    100 + torch.arange(60.0)[None, :, None] + torch.tensor([0.0, 1000]).expand(200, 1, 2)
)  # 30 earlier, 24 history, 6 horizon


def hit(fault, x=X, seed=0, input_size=24):
    context = faults.Context(
        6, input_size, FEEDS, torch.full((200, 1, 2), 7.0), torch.tensor([2.0, 20]).expand(200, 1, 2)
    )
    return faults.inject(fault, x, torch.Generator().manual_seed(seed), context)


@every_fault
def test_same_seed_gives_same_damage_and_leaves_the_input_alone(fault):
    x = X.clone()
    torch.testing.assert_close(hit(fault, x), hit(fault, x), equal_nan=True)
    assert torch.equal(x, X) and not torch.equal(hit(fault), X)


@every_fault
def test_a_longer_lookback_leaves_the_horizons_draws_alone(fault):
    fault = replace(fault, part="horizon")
    torch.testing.assert_close(hit(fault)[:, -6:], hit(fault, X[:, 5:], input_size=19)[:, -6:], equal_nan=True)


@every_fault
@pytest.mark.parametrize(
    ("part", "rows"), [("history", slice(30, 54)), ("horizon", slice(54, 60)), ("both", slice(30, 60))]
)
def test_hits_only_what_it_is_aimed_at(fault, part, rows):
    feeds = FEEDS if fault.kind == "swap" else ["wind"]
    changed = (hit(replace(fault, feeds=feeds, part=part)) != X).any(0)
    assert changed[rows, 1].any()
    changed[rows, -len(feeds) :] = False
    assert not changed.any()


def test_the_papers_faults():
    noise = (hit(faults.Gaussian(0.5)) - X)[:, 30:]
    np.testing.assert_allclose(noise.std((0, 1)), [1, 10], rtol=0.05)
    delay = (X - hit(faults.Misalign()))[:, 30:]
    assert (delay == delay[:, :1, :1]).all() and set(delay[:, 0, 0].tolist()) == set(range(3, 25))
    assert (hit(faults.Missing())[:, 30:] == 7).all()


@pytest.mark.parametrize(
    ("fault", "horizon"),
    [
        (faults.Stale(), [148, 149, 150, 151, 152, 153]),
        (faults.Stale(2), [152, 153] * 3),
        (faults.Frozen(), [153] * 6),
        (faults.ZeroFill(), [0] * 6),
        (faults.TimeShift(1), [153, 154, 155, 156, 157, 158]),
        (faults.LastHoursMissing(2), [154, 155, 156, 157, np.nan, np.nan]),
        (faults.UnitChange(10), [1540, 1550, 1560, 1570, 1580, 1590]),
        (faults.PartialTotal(0.5, 0.5), [77, 77.5, 78, 78.5, 79, 79.5]),
        (faults.Drift(3, part="horizon"), [155, 157, 159, 161, 163, 165]),
        (faults.Swap(), [1154, 1155, 1156, 1157, 1158, 1159]),
    ],
)
def test_real_faults(fault, horizon):
    np.testing.assert_allclose(hit(fault)[0, -6:, 0], horizon)


def test_a_users_fault_takes_a_few_lines():
    @dataclass(frozen=True)
    class RoundedDown(faults.Fault):
        unit: float = 100

        def __call__(self, x, rng, context):
            return (x / self.unit).floor() * self.unit

    assert RoundedDown(50, feeds="load").label == "rounded_down(unit=50, load)"
    assert (hit(RoundedDown())[:, -1] == torch.tensor([100, 1100])).all()


def test_corrupt_returns_damaged_copies_of_frames():
    history, future = split(market(n_series=2))
    past, ahead = faults.corrupt(faults.UnitChange(feeds=["wind"]), history, future, 24)
    pd.testing.assert_frame_equal(past, history.reset_index(drop=True))
    pd.testing.assert_frame_equal(ahead, future.assign(wind=future["wind"] * 1000).reset_index(drop=True))
    assert (faults.corrupt(faults.Recovery(), history, future, 24)[0]["load"] == 0).sum() == 2 * 24 > H


def test_suites_and_sweeps():
    labels = [fault.label for fault in resolve(["paper", "feeds", faults.sweep("gaussian", [1.0, 2.0])], FEEDS)]
    assert labels == ["gaussian", "misalign", "missing", "outage(load)", "outage(wind)", "gaussian(sigma=2.0)"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: faults.Gaussian(-1), "sigma"),
        (lambda: faults.Misalign(2), "min_steps=3"),
        (lambda: faults.TimeShift(-1), "leak"),
        (lambda: faults.Outage(part="future"), "part must be"),
        (lambda: faults.sweep("outage", [1]), "no severity"),
        (lambda: resolve("gausian", FEEDS), "Unknown fault"),
        (lambda: resolve(faults.Outage(feeds=["sun"]), FEEDS), "sun"),
        (lambda: resolve([faults.Outage(name="x"), faults.Frozen(name="x")], FEEDS), "Two conditions"),
    ],
)
def test_clear_errors(make, message):
    with pytest.raises(ValueError, match=message):
        make()
