import numpy as np
import pandas as pd
import pytest
from pandas.tseries.offsets import BusinessHour, CustomBusinessDay

from nf_exorobust.data.filling import bridge, from_other_seasons, from_the_past
from nf_exorobust.data.grid import Grid

NAN = np.nan
HOLIDAYS = CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat", holidays=["2024-03-29", "2024-04-01", "2024-05-05"])
FREQUENCIES = ["15min", "h", "D", "3D", "B", "W-FRI", "2W", "MS", "ME", "3MS", "QE", "BME", "SMS", "YS", HOLIDAYS]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("freq", [*FREQUENCIES, BusinessHour(start="08:30", end="16:30")], ids=str)
def test_numbers_the_times_of_any_frequency_and_gives_them_back(freq, zone):
    times, grid = pd.date_range("2024-03-25 09:30", periods=200, freq=freq, tz=zone), Grid.of(freq)
    position, shift, is_open = grid.locate(times)
    assert (np.diff(position) == 1).all() and (shift == shift[0]).all() and is_open.all()
    back = grid.times(position, shift, times.dtype)
    assert back.equals(times) and back.dtype == times.dtype


@pytest.mark.parametrize(
    ("freq", "seasons"),
    [
        ("h", [24, 168]),
        ("D", [7]),
        ("B", [5]),
        ("7D", [52]),
        ("W", [52]),
        ("MS", [12]),
        ("QS", [4]),
        ("YS", []),
        (1, []),
    ],
)
def test_seasons(freq, seasons):
    assert Grid.of(freq).seasons == seasons


def test_opening_hours_follow_the_local_clock_in_naive_utc():
    local = pd.date_range("2024-02-01", "2024-05-01", freq="h", tz="Europe/Berlin")
    utc = local[(local.hour >= 9) & (local.hour < 17) & (local.day_of_week < 6)].tz_convert(None)
    grid = Grid.of("h", "Europe/Berlin").with_closures_of(utc)
    position, shift, _ = grid.locate(utc)
    assert grid.seasons == [8, 48] and (np.diff(position) == 1).all()
    assert grid.times(position, shift, utc.dtype).equals(utc)


@pytest.mark.parametrize("seed", range(5))
def test_random_holes_are_no_closure(seed):
    hours = pd.date_range("2024-01-01", periods=6 * 168, freq="h")
    assert Grid.of("h").with_closures_of(hours[np.random.default_rng(seed).random(len(hours)) < 0.5]) == Grid("h")


def test_one_absent_sunday_is_no_closure():
    assert Grid.of("D").with_closures_of(pd.date_range("2024-01-01", periods=12).delete(6)) == Grid("D")


@pytest.mark.parametrize(
    ("fill", "given", "expected"),
    [
        (bridge, [1, NAN, NAN, 4, NAN, NAN, NAN, 8, NAN], [1, 2, 3, 4, NAN, NAN, NAN, 8, 8]),
        (lambda x: bridge(x, interpolate=False), [1, NAN, 3], [1, 1, 3]),
        (lambda x: from_other_seasons(x, [2]), [NAN, 2, 3, NAN, NAN], [3, 2, 3, 2, 3]),
        (lambda x: from_other_seasons(x, [1, 3]), [1, NAN, 3, 4, NAN, NAN], [1, 1, 3, 4, 4, 3]),
        (lambda x: from_the_past(x, 3), [NAN, 1, 2, 3, NAN, NAN, NAN, NAN, 9], [1, 1, 2, 3, 3, 3, 3, 1, 9]),
    ],
)
def test_filling(fill, given, expected):
    np.testing.assert_allclose(fill(np.array([given], dtype=float))[0], expected)
