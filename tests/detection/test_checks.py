"""Each check alone: what it finds, exactly where, and what it leaves be."""

import numpy as np
import pytest
from support import market

from nf_exorobust.detection import Detector, Problem, Timing, rows
from nf_exorobust.detection.frozen import FrozenCheck
from nf_exorobust.detection.jumps import JumpCheck
from nf_exorobust.detection.normal import Normal
from nf_exorobust.detection.repeats import RepeatCheck
from nf_exorobust.detection.sentinels import SentinelCheck
from nf_exorobust.detection.shrunk import ShrunkCheck
from nf_exorobust.detection.units import UnitCheck
from nf_exorobust.detection.zeros import ZeroFillCheck

TIMING = Timing(24, (24, 168))
RNG = np.random.default_rng(0)
MARKET = market(130)
HOURS = np.arange(len(MARKET))
COLUMNS = {
    **{name: MARKET[name].to_numpy() for name in ("y", "load", "wind")},
    "price": np.repeat(RNG.choice([9.49, 9.99, 10.49], 130), 24),
    "noisy price": RNG.uniform(9.49, 10.49, len(HOURS)),
    "rain": np.repeat(RNG.random(260) < 0.2, 12) * RNG.exponential(size=len(HOURS)),
    "sun": np.sin((HOURS % 24 - 6) * np.pi / 12).round(9).clip(0) * RNG.uniform(300, 900, len(HOURS)),
    "humidity": (78 + MARKET["wind"].to_numpy() / 1000).clip(max=100),
    "kelvin": 280 + MARKET["wind"].to_numpy() / 2000,
    "counter": HOURS // 24 + 1.0,
    "hour": HOURS % 24 * 1.0,
    "flag": np.ones(len(HOURS)),
}
LEARNED, WINDOW = 2400, 336


def found(check, name, change=None, past=None):
    """The rows of the last window that `check` objects to, after `change` was made to it."""
    past = (COLUMNS[name][:LEARNED] if past is None else past)[None].astype(np.float32)
    window = COLUMNS[name][-WINDOW:].astype(np.float32)
    if change:
        change(window)
    limits = check.learn(past, Normal.learn(past, np.array([name == "y"])), TIMING)
    problems = limits.find(window[None], TIMING, 24)
    return [] if problems is None else np.flatnonzero(problems[0]).tolist()


def put(start, stop, value):
    def change(x):
        x[start:stop] = value(x, slice(start, stop)) if callable(value) else value

    return change


def times(start, stop, factor):
    return put(start, stop, lambda x, at: x[at] * factor)


CHECKS = [SentinelCheck, ZeroFillCheck, FrozenCheck, RepeatCheck, ShrunkCheck, UnitCheck, JumpCheck]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", COLUMNS)
def test_healthy_values_pass(check, name):
    assert found(check, name) == []


@pytest.mark.parametrize(
    ("check", "name", "change", "start", "stop"),
    [
        (SentinelCheck, "load", put(100, 101, -999), 100, 101),
        (SentinelCheck, "load", put(300, 336, 9999), 300, 336),
        (SentinelCheck, "y", put(335, 336, 999), 335, 336),
        (ZeroFillCheck, "load", put(50, 51, 0), 50, 51),
        (ZeroFillCheck, "wind", put(312, 336, 0), 312, 336),
        (ZeroFillCheck, "y", put(312, 336, 0), 312, 336),
        (ZeroFillCheck, "sun", put(312, 336, 0), 306, 336),
        (FrozenCheck, "wind", put(312, 336, lambda x, _: x[311]), 312, 336),
        (FrozenCheck, "load", put(0, 336, 50_000), 0, 336),
        (FrozenCheck, "humidity", put(299, 336, 90), 300, 336),
        (RepeatCheck, "wind", put(312, 336, lambda x, _: x[288:312]), 312, 336),
        (RepeatCheck, "load", put(312, 336, lambda x, _: x[144:168]), 312, 336),
        (ShrunkCheck, "wind", times(312, 336, 1e-3), 312, 336),
        (ShrunkCheck, "y", times(200, 336, 1e-3), 200, 336),
        (UnitCheck, "load", times(312, 336, 1000), 312, 336),
        (UnitCheck, "load", times(100, 101, 5), 100, 101),
        (UnitCheck, "load", times(312, 336, -1), 312, 336),
        (UnitCheck, "wind", put(311, 336, [30, *np.linspace(30_000, 150_000, 24)]), 312, 336),
        (UnitCheck, "load", times(312, 336, 0.125), 312, 336),
        (UnitCheck, "sun", times(312, 336, 1000), 312, 336),
        (UnitCheck, "price", times(312, 336, 100), 312, 336),
        (UnitCheck, "price", times(312, 336, 0.01), 312, 336),
        (UnitCheck, "kelvin", put(0, 336, lambda x, at: x[at] - 273), 0, 336),
        (UnitCheck, "counter", times(312, 336, 1000), 312, 336),
        (UnitCheck, "y", times(0, 300, 100), 0, 300),
        (JumpCheck, "load", times(312, 336, 0.55), 312, 336),
        (JumpCheck, "load", times(120, 336, 0.55), 120, 336),
        (JumpCheck, "load", times(120, 200, 0.55), 120, 200),
        (JumpCheck, "load", times(120, 200, 1.8), 120, 200),
        (JumpCheck, "load", times(0, 200, 0.55), 0, 200),
        (JumpCheck, "load", times(0, 336, 0.55), 0, 336),
    ],
)
def test_finds_a_fault_from_its_onset_to_its_end(check, name, change, start, stop):
    assert found(check, name, change) == list(range(start, stop))


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    ("name", "change"),
    [
        pytest.param("price", times(312, 336, 0.8), id="20% off"),
        pytest.param("price", times(312, 336, 0.3), id="70% off"),
        pytest.param("noisy price", times(312, 336, 0.5), id="half of a price that moves daily"),
        pytest.param("kelvin", times(312, 336, 0.8), id="a fifth off a smooth price"),
        pytest.param("rain", put(320, 324, [20, 45, 50, 18]), id="a record downpour"),
        pytest.param("wind", put(280, 336, lambda x, at: x[at] * np.linspace(1, 9, 56)), id="a storm that builds"),
        pytest.param("counter", put(0, 336, lambda x, at: x[at] + 875), id="a counter that reaches 999"),
        pytest.param("counter", put(312, 336, 1), id="a new year"),
        pytest.param("flag", put(312, 336, 0), id="a first closed day"),
        pytest.param("y", times(330, 332, 20), id="a price spike"),
        pytest.param("y", times(200, 336, 0.4), id="a new regime of the target"),
        pytest.param("load", put(0, 336, lambda x, at: x + RNG.normal(0, 6000, 336)), id="noise"),
    ],
)
def test_news_is_data(check, name, change):
    assert found(check, name, change) == []


def test_one_storm_in_the_past_does_not_hide_a_wrong_unit():
    past = COLUMNS["wind"][:LEARNED].copy()
    past[500] = 200_000
    assert found(UnitCheck, "wind", put(312, 336, 1_000_000), past) == list(range(312, 336))


def test_a_price_of_999_after_979_is_a_price():
    past = np.repeat([899.0, 949, 979], 800)
    assert found(SentinelCheck, "price", put(0, 336, np.repeat([979, 999], 168)), past) == []


def test_a_few_faults_in_the_calibration_rows_are_not_learned_as_habits():
    past = COLUMNS["load"][:LEARNED].copy()
    past[480:576], past[1000:1050], past[1500] = np.tile(past[456:480], 4), past[999], 999_999
    detector = Detector.learn([past[None]], np.array([False]), TIMING)
    windows = np.tile(COLUMNS["load"][-WINDOW:], (3, 1, 1))
    windows[0, 0, -24:], windows[1, 0, -24:], windows[2, 0, -1] = windows[0, 0, -48:-24], windows[1, 0, -25], 999_999
    problems = detector.find(windows, np.zeros(3, int), 24, np.array([True]))
    assert problems[:, 0, -1].tolist() == [Problem.REPEATED, Problem.FROZEN, Problem.SPIKE]


def test_a_column_that_is_not_judged_can_only_be_missing():
    past = np.stack([COLUMNS["load"], COLUMNS["wind"]])
    window = 1000 * past[None, :, -48:]
    window[..., 0] = np.nan
    problems = Detector.learn([past], np.zeros(2, bool), TIMING).find(
        window, np.zeros(1, int), 24, np.array([True, False])
    )
    assert problems[0].tolist() == [[Problem.MISSING] + [Problem.UNIT_CHANGE] * 47, [Problem.MISSING] + [0] * 47]


@pytest.mark.parametrize("seed", range(5))
def test_runs_agree_with_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    flags, counted = rng.random((2, 6, 30)) < [[[0.6]], [[0.5]]]
    flags[0], flags[1] = True, False
    expected = [
        (row, start, stop)
        for row in range(6)
        for start in range(30)
        for stop in range(start + 1, 31)
        if flags[row, start:stop].all()
        and not flags[row, stop : stop + 1].any()
        and not (start and flags[row, start - 1])
    ]
    runs = rows.Runs.of(flags)
    assert list(zip(*runs, strict=True)) == expected
    assert runs.tally(counted).tolist() == [counted[row, start:stop].sum() for row, start, stop in expected]
    assert (runs.paint(flags.shape) == flags).all()
    by_row = [sorted((stop - start for own, start, stop in expected if own == row), reverse=True) for row in range(6)]
    assert runs.kth_longest(runs.length, np.full(6, 2)).tolist() == [[*lengths, 0, 0][1] for lengths in by_row]
