"""A made-up electricity market, for the demo and for trying things offline."""

import numpy as np
import pandas as pd
import scipy  # it loads `signal` at first use, which takes a second

from nf_exorobust.data.dataset import Dataset


def synthetic_market(days: int = 365, n_series: int = 1, seed: int = 0) -> Dataset:
    """Synthetic hourly prices that rise with `load` and fall with `wind`, both in MW.

    Args:
        days: Length of each series.
        n_series: Number of independent markets.
        seed: Same seed, same data.
    """
    rng = np.random.default_rng(seed)
    hours = np.arange(24 * days)

    def wander(memory: float) -> np.ndarray:  # smooth, with unit variance
        path = scipy.signal.lfilter([1], np.poly([memory, 0.7]), rng.normal(size=(n_series, len(hours))))
        return path / path.std()

    workday = hours // 24 % 7 < 5
    load = 50_000 - 7_000 * np.cos(2 * np.pi * (hours - 2) / 24) + 4_000 * workday + 2_500 * wander(0.98)
    wind = 30_000 / (1 + np.exp(0.6 - 1.2 * wander(0.95)))
    net = (load - wind - 40_000) / 10_000
    price = 45 + 12 * net + 2 * net**2 + 3 * wander(0.99) + rng.normal(size=load.shape)
    df = pd.DataFrame(
        {
            "unique_id": np.repeat([f"market_{i}" for i in range(n_series)], len(hours)),
            "ds": np.tile(pd.date_range("2024-01-01", periods=len(hours), freq="h"), n_series),
            "y": price.ravel().round(2),
            "load": load.ravel().round(1),
            "wind": wind.ravel().round(1),
        }
    )
    return Dataset.from_frame(df, "synthetic", freq="h", futr_exog_list=["load", "wind"])
