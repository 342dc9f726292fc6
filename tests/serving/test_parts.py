"""The fallbacks and the interval tables, each alone."""

import itertools

import numpy as np
import pytest

from nf_exorobust.serving.fallbacks import FALLBACKS, LOSSES, Clues, Loss
from nf_exorobust.serving.intervals import ErrorTable, Intervals

NAN = np.nan
WINDOW = np.array([[10, 20, 12, 22, 14, 27, NAN, NAN]])
CLUES = Clues(
    seasons=[2, 4], h=2, is_categorical=False, ahead=2, neutral=np.array([[5.0]]), typical=np.array([[1.0, 3] * 4])
)


@pytest.mark.parametrize(
    ("name", "horizon"),
    [
        ("masked", [NAN, NAN]),
        ("neutral", [5, 5]),
        ("typical", [16.5, 18.5]),
        ("last_season", [14, 27]),
        ("last_week", [12, 22]),
        ("last_value", [27, 27]),
        ("season_mean", [12, 23]),
        ("fade", [12 + 4 * np.exp(-0.5), 23 + 4 * np.exp(-1)]),
    ],
)
def test_fallbacks(name, horizon):
    history = [5] * 6 if name == "neutral" else WINDOW[0, :6]
    np.testing.assert_allclose(FALLBACKS[name](WINDOW.copy(), CLUES)[0], [*history, *horizon])


def test_a_typical_category_is_not_moved_to_another_level():
    assert FALLBACKS["typical"](WINDOW, CLUES._replace(is_categorical=True))[0, -2:].tolist() == [1, 3]


def test_losing_a_second_feed_never_narrows_an_interval():
    steps = np.random.default_rng(0).uniform(1, 9, (3, len(LOSSES), 1))
    steps[:, Loss.NONE] = 1
    intervals = Intervals(ErrorTable(steps, np.ones((3, len(LOSSES), 401))))
    for first, second in itertools.product(LOSSES, repeat=2):
        both, *alone = intervals.half_widths(
            80, np.array([[first, second], [first, 0], [0, second]]), np.ones((3, 1), int)
        )
        assert both >= max(alone)


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.95])
def test_a_table_covers_fresh_errors_at_every_step(coverage):
    old, fresh = np.abs(np.random.default_rng(0).normal(size=(2, 20_000, 3))) * [1, 1.5, 2]
    covered = fresh <= ErrorTable.of(old).half_widths(coverage)
    assert covered.mean() == pytest.approx(coverage, abs=0.01)
    np.testing.assert_allclose(covered.mean(axis=0), coverage, atol=0.04)


def test_outages_add_their_variances_up_to_that_of_losing_all_and_widths_grow_with_the_lead():
    steps = np.full((4, len(LOSSES), 1), 3.0)
    steps[:, Loss.HORIZON, 0] = [5, 5, 2, 7]  # three feeds alone, then together
    intervals = Intervals(ErrorTable(steps, np.ones((4, len(LOSSES), 401))), growth=0.5)
    losses = np.array([[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]])
    widths = intervals.half_widths(80, losses, np.tile([1, 4], (5, 1)))
    np.testing.assert_allclose(widths, np.outer([3, 5, 3, 41**0.5, 7], [1, 2]))
