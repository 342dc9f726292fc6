from pathlib import Path

import numpy as np
import pytest
import torch
from neuralforecast import NeuralForecast
from support import FEEDS, H, L, fitted, market, split, values
from typer.testing import CliRunner

from nf_exorobust import Chronos, FeedGuard, ModelSpec, evaluate_robustness, synthetic_market
from nf_exorobust.cli import app
from nf_exorobust.models import chronos as ours

chronos = pytest.importorskip("chronos")
DF = market(20)
HISTORY, FUTURE = split(DF)


def direct(folder, history, future):
    """The median, then the 90% and 80% intervals, from the library itself."""
    task = {
        "target": history["y"].to_numpy(np.float32),
        "past_covariates": {name: history[name].to_numpy(np.float32) for name in FEEDS},
        "future_covariates": {"load": future["load"].to_numpy(np.float32)},
    }
    pipeline = chronos.Chronos2Pipeline.from_pretrained(folder)
    return pipeline.predict_quantiles([task], H, [0.5, 0.05, 0.1, 0.9, 0.95])[0][0][0].numpy()


@pytest.fixture(scope="module")
def nf(tiny_chronos):
    return fitted(Chronos(H, L, tiny_chronos, futr_exog_list=["load"], hist_exog_list=["wind"]), HISTORY)


@pytest.mark.parametrize("rows", [L, 5])
def test_gives_the_librarys_quantiles_even_on_a_short_history(nf, tiny_chronos, rows):
    forecast = nf.predict(HISTORY[-rows:], futr_df=FUTURE)
    np.testing.assert_allclose(values(forecast), direct(tiny_chronos, HISTORY[-rows:], FUTURE), rtol=1e-4)


def test_a_guard_hands_it_lost_values_as_nan(nf, tiny_chronos):
    history = HISTORY.assign(y=HISTORY["y"].mask(HISTORY.index == 465))
    guard = FeedGuard(nf, limits=None).calibrate(HISTORY, test_size=50)
    forecast, _ = guard.predict(history, FUTURE.assign(load=0.0))
    expected = direct(tiny_chronos, history[-L:], FUTURE.assign(load=np.nan))
    np.testing.assert_allclose(forecast["Chronos"], expected[:, 0], rtol=1e-4)
    assert set(guard.fallbacks["fallback"]) == {"masked"}


def test_cross_validation_needs_no_fit(tiny_chronos):
    nf = NeuralForecast([Chronos(H, L, tiny_chronos, futr_exog_list=["load"], hist_exog_list=["wind"])], "h")
    last_window = nf.cross_validation(DF, n_windows=3)[-H:]
    np.testing.assert_allclose(values(last_window), direct(tiny_chronos, HISTORY[-L:], FUTURE), rtol=1e-4)


def test_runs_from_the_command_line(tiny_chronos, monkeypatch):
    pipeline = ours._pipeline
    monkeypatch.setattr(ours, "_pipeline", lambda _, *options: pipeline(str(tiny_chronos), *options))
    DF.assign(y=HISTORY["y"]).to_csv("data.csv", index=False)
    for command in (
        "fit data.csv --target y --future load --h 6 --model chronos --out m",
        "audit m data.csv",
        "predict m data.csv",
    ):
        result = CliRunner().invoke(app, command.split())
        assert result.exit_code == 0 and "Chronos" in result.stdout, result.output


def test_is_saved_by_name(nf):
    nf.save("saved", save_dataset=False)
    loaded = NeuralForecast.load("saved")
    assert sum(file.stat().st_size for file in Path("saved").iterdir()) < 6000
    np.testing.assert_array_equal(*(values(one.predict(HISTORY, futr_df=FUTURE)) for one in (nf, loaded)))


def test_runs_in_the_grid(tiny_chronos):
    spec = ModelSpec(Chronos, model_name=tiny_chronos)
    results = evaluate_robustness(spec, synthetic_market(30), floor=None, step_size=24, backend="local")
    assert results.scores["error"].isna().all() and results.scores["mae"].nunique() == 4


def test_pickled_weights_are_not_opened(tiny_chronos):
    Path("pickled").mkdir()
    Path("pickled/config.json").write_bytes((tiny_chronos / "config.json").read_bytes())
    torch.save({}, "pickled/pytorch_model.bin")
    with pytest.raises(OSError, match="safetensors"):
        fitted(Chronos(H, L, "pickled"), HISTORY[["unique_id", "ds", "y"]]).predict()


def test_the_real_model_uses_its_feeds():
    from huggingface_hub import try_to_load_from_cache

    weights = try_to_load_from_cache("amazon/chronos-2", "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip("amazon/chronos-2 has not been downloaded")
    folder = Path(weights).parent
    models = [Chronos(24, 336, folder, futr_exog_list=FEEDS, alias="with"), Chronos(24, 336, folder, alias="without")]
    forecast = fitted(models, DF[:-96]).cross_validation(DF, n_windows=4, step_size=24, use_fitted=True)
    with_feeds, without = ((forecast[f"{name}-median"] - forecast["y"]).abs().mean() for name in ("with", "without"))
    assert with_feeds < 0.6 * without
