"""The fallbacks, each alone."""

import numpy as np
import pytest

from nf_exorobust.serving.fallbacks import FALLBACKS, Clues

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
