"""Whatever is done to the frames, a guard forecasts the period asked for or says why not."""

import numpy as np
import pandas as pd
import pytest
from neuralforecast import NeuralForecast
from neuralforecast.models import MLP
from support import FEEDS, H, L, market, mean_model, split, tiny, values

from nf_exorobust import FeedGuard, SteadyEx, from_function

DF = market(20, n_series=3)
REFUSALS = "No series can be forecast|No row of history|history has no rows|horizons of h|No time of freq"
MISHAPS = [
    lambda df, rng: df,
    lambda df, rng: df.sample(frac=rng.random(), random_state=rng),
    lambda df, rng: df.groupby("unique_id").tail(rng.integers(1, 30)),
    lambda df, rng: df.groupby("unique_id").head(-rng.integers(1, 100)),
    lambda df, rng: df[df["unique_id"] != "market_1"],
    lambda df, rng: df.replace({"unique_id": {"market_2": "new"}}),
    lambda df, rng: pd.concat([df, df[-3:]]),
    lambda df, rng: df.assign(ds=df["ds"].mask(rng.random(len(df)) < 0.1, pd.NaT)),
    lambda df, rng: df.assign(ds=df["ds"].mask(df["unique_id"] == "market_0", df["ds"] + pd.Timedelta("7min"))),
    lambda df, rng: df.assign(ds=df["ds"].mask(rng.random(len(df)) < 0.02, df["ds"] + pd.Timedelta("900D"))),
    lambda df, rng: df.assign(**{rng.choice(["y", *FEEDS]): rng.choice([np.nan, 0, -9999, 1e30, np.inf])}),
    lambda df, rng: df.assign(available_mask=rng.random(len(df)) < 0.7),
]


@pytest.fixture(scope="module", params=["function", "neuralforecast"])
def guard(request):
    model = from_function(mean_model, H, L, "h", ["load"], ["wind"])
    if request.param == "neuralforecast":
        roles = {"futr_exog_list": ["load"], "hist_exog_list": ["wind"]}
        model = NeuralForecast([tiny(SteadyEx, **roles), tiny(MLP, **roles)], "h", local_scaler_type="standard")
        model.fit(DF, val_size=60)
    return FeedGuard(model).calibrate(DF, [80], test_size=60)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_seeded_mishaps(guard, seed):
    rng, served = np.random.default_rng(seed), 0
    for _ in range(50):
        history, future = split(DF)
        for mishap in rng.choice(MISHAPS, 2):
            history = mishap(history, rng)
        future = rng.choice(MISHAPS)(future, rng)
        start = DF["ds"].max() + pd.Timedelta(hours=int(rng.choice([-900, -40, -5, 3, 30])))
        asked = pd.date_range(start, periods=rng.integers(1, 3 * H), freq="h")
        period = {"start": asked[0], "end": asked[-1]} if rng.random() < 0.5 else {}
        try:
            forecast, status = guard.predict(history, future, **period)
        except ValueError as error:
            assert pd.Series([str(error)]).str.contains(REFUSALS).item(), error
            continue
        served += 1
        assert np.isfinite(values(forecast)).all() and not status.duplicated(["unique_id", "feed", "problem"]).any()
        left_out = set(history.dropna(subset="ds")["unique_id"]) - set(forecast["unique_id"])
        assert left_out <= set(status.query("severity == 'critical'")["unique_id"])
        if period:
            on_the_hour = forecast[forecast["ds"].dt.minute == 0]
            assert all(list(rows["ds"]) == list(asked) for _, rows in on_the_hour.groupby("unique_id"))
    assert served > 20
