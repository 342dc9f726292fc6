"""The whole job on a GPU. Skipped without one; with one, every other test trains and forecasts on it too."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import FEEDS, H, L, market, problems, python, split, values

from nf_exorobust import DAG, BoundEx, Dataset, ModelSpec, audit, backtest, evaluate_robustness, fit
from nf_exorobust.faults import FAULTS, Context, inject

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

DF = market(60, n_series=2)
HISTORY, FUTURE = split(DF)
SHORT = {"max_steps": 30, "input_size": L, "fast": True}
WITHOUT_A_GPU = """
import os, sys
os.environ["CUDA_VISIBLE_DEVICES"] = ""
import pandas as pd
from nf_exorobust import FeedGuard
history, future = pd.read_parquet("history.parquet"), pd.read_parquet("future.parquet")
FeedGuard.load("guard").predict(history, future)[0].to_parquet("forecast.parquet")
"""


@pytest.fixture(scope="module")
def guard():
    return fit(split(DF, 200)[0], H, FEEDS, **SHORT)


def device_of(guard):
    return guard.nf.models[0].device.type


def test_a_fitted_guard_serves_through_an_outage(guard):
    forecast, status = guard.predict(HISTORY, FUTURE.assign(wind=np.nan), level=[80])
    assert device_of(guard) == "cuda"
    assert np.isfinite(values(forecast)).all()
    assert {feed for feed, _ in problems(status)} == {"wind"}


def test_a_guard_saved_on_a_gpu_forecasts_the_same_without_one(guard):
    guard.save("guard")
    HISTORY.to_parquet("history.parquet")
    FUTURE.to_parquet("future.parquet")
    python(WITHOUT_A_GPU)
    on_gpu = guard.predict(HISTORY, FUTURE)[0]
    np.testing.assert_allclose(values(pd.read_parquet("forecast.parquet")), values(on_gpu), rtol=1e-2)


def test_an_update_stays_on_the_gpu(guard):
    updated = guard.update(HISTORY)
    assert np.isfinite(values(updated.predict(HISTORY, FUTURE)[0])).all()
    assert device_of(updated) == "cuda"


def test_an_audit_and_a_backtest_score_every_forecast(guard):
    scores = audit(guard, DF, test_size=96, step_size=H).scores
    assert np.isfinite(scores["mae"]).all()
    forecasts = backtest(DF, H, FEEDS, n_windows=4, refit_every=2, **SHORT).forecasts
    assert forecasts["SteadyEx"].count() == 2 * 4 * H


def test_a_grid_trains_on_the_gpu_and_scores_as_on_the_cpu():
    specs = [ModelSpec(model, max_steps=5) for model in (BoundEx, DAG)]
    data = Dataset.from_frame(DF, "market", futr_exog_list=FEEDS, h=H, input_size=L)

    def scores(gpus):
        return evaluate_robustness(specs, data, floor=None, backend="local", gpus_per_trial=gpus).scores["mse"]

    on_cpu = scores(gpus=0)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    on_gpu = scores(gpus=1)
    assert torch.cuda.max_memory_allocated() > before
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=0.1)  # the two devices sample other windows


@pytest.mark.parametrize("fault", [cls() for cls in FAULTS.values()], ids=repr)
def test_a_fault_does_the_same_damage_on_either_device(fault):
    x = torch.randn(8, 200, len(FEEDS), generator=torch.Generator().manual_seed(0))

    def damaged(x):
        context = Context(H, L, FEEDS, x.mean(1, keepdim=True), x.std(1, keepdim=True))
        return inject(fault, x, torch.Generator().manual_seed(1), context)

    torch.testing.assert_close(damaged(x.cuda()), damaged(x).cuda(), equal_nan=True, rtol=1e-4, atol=1e-4)
