import numpy as np
import pandas as pd
import pytest
import torch
from neuralforecast import NeuralForecast
from neuralforecast.models import LSTM, MLP, TSMixerx
from support import FEEDS, H, L, fitted, forward_inputs, market, split, tiny, values

from nf_exorobust import BoundEx
from nf_exorobust.training.fitting import LeanFit

STATIC = pd.DataFrame({"unique_id": [f"market_{i}" for i in range(3)], "size": [0.1, 0.5, 0.9]})


@pytest.mark.parametrize(
    ("base", "own"), [(MLP, {"batch_size": 2}), (TSMixerx, {"n_series": 3}), (LSTM, {"recurrent": True})]
)
@pytest.mark.parametrize(
    "options",
    [{}, {"step_size": 5, "start_padding_enabled": True}, {"training_data_availability_threshold": [0.9, 0.7]}],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_lazy_windows_give_the_librarys_losses(base, own, options, weighted):
    rng = np.random.default_rng(0)
    df = market(8, n_series=3)[50:]  # the first series is shorter
    df = df.assign(
        available_mask=1.0 * (rng.random(len(df)) > 0.1), **({"sample_weight": rng.random(len(df))} if weighted else {})
    )
    options = {
        **own,
        **options,
        "max_steps": 6,
        "val_check_steps": 3,
        "scaler_type": "robust",
        "stat_exog_list": ["size"],
    }
    lean = type(f"Lean{base.__name__}", (LeanFit, base), {})
    history, future = split(df)
    fits = [
        fitted(tiny(cls, **options), history, static_df=STATIC, val_size=0 if weighted else 18) for cls in (base, lean)
    ]
    stock, lazy = (nf.models[0] for nf in fits)
    np.testing.assert_allclose(lazy.train_trajectories, stock.train_trajectories, rtol=1e-5)
    np.testing.assert_allclose(lazy.valid_trajectories, stock.valid_trajectories, rtol=1e-5)
    np.testing.assert_allclose(*(values(nf.predict(futr_df=future)) for nf in fits), rtol=1e-4)


def test_no_tensor_grows_with_the_number_of_windows():
    df = market(200, n_series=3)
    with torch.profiler.profile(profile_memory=True) as profile:
        fitted(tiny(BoundEx, input_size=168, max_steps=1, inference_windows_batch_size=16), df, val_size=200)
    assert (
        max(event.cpu_memory_usage for event in profile.events() if event.name.startswith("aten::"))
        < 5 * len(df) * 4 * 4
    )


def test_full_passes_visit_each_window_once():
    df = market(3).assign(load=np.arange(72.0))[: 40 + L + H - 1]
    options = {"max_steps": 4, "windows_batch_size": 10, "exo_dropout": 0, "training_data_availability_threshold": 1.0}
    nf = NeuralForecast([tiny(BoundEx, full_passes=True, **options)], "h")
    seen = forward_inputs(nf.models[0])
    nf.fit(df)
    assert len(torch.cat([batch["futr_exog"][:, 0, FEEDS.index("load")] for _, batch in seen]).unique()) == 40


def test_a_class_that_builds_its_own_windows_keeps_them():
    calls = []

    class Own(MLP):
        def _create_windows(self, batch, step):
            calls.append(step)
            return super()._create_windows(batch, step)

    fitted(tiny(type("LeanOwn", (LeanFit, Own), {})), market())
    assert calls == ["train"] * 3
