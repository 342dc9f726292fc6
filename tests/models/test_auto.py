import numpy as np
import pytest
import ray
from neuralforecast import NeuralForecast
from support import FEEDS, H, L, fitted, market, split, values

from nf_exorobust import AutoBoundEx, AutoSteadyEx, audit


@pytest.mark.parametrize(("cls", "backend"), [(AutoBoundEx, "ray"), (AutoBoundEx, "optuna"), (AutoSteadyEx, "optuna")])
def test_search_save_and_load(cls, backend):
    space, fixed = cls.get_default_config(H, backend), {"max_steps": 2, "input_size": L, "futr_exog_list": FEEDS}
    config = {**space, **fixed} if backend == "ray" else lambda trial: {**space(trial), **fixed}
    df = market()
    history, future = split(df)
    nf = fitted(cls(H, config=config, backend=backend, num_samples=1), history)
    assert not ray.is_initialized()
    nf.save("saved")
    loaded = NeuralForecast.load("saved")
    assert type(loaded.models[0]) is cls.MODEL
    np.testing.assert_array_equal(values(loaded.predict(futr_df=future)), values(nf.predict(futr_df=future)))
    assert set(audit(nf, df, H).scores["model"]) == {cls.__name__}
