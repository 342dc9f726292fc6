import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from neuralforecast.losses.pytorch import MSE, HuberLoss
from neuralforecast.models import MLP
from support import ROOT, H, L, market, tiny

from nf_exorobust import (
    BoundEx,
    Dataset,
    ModelSpec,
    Results,
    evaluate_robustness,
    faults,
    load_dataset,
    synthetic_market,
)
from nf_exorobust.evaluation.identity import package_source
from nf_exorobust.evaluation.trial import Trial
from nf_exorobust.report.statistics import compare, dropout_cost, paired, standard_errors
from nf_exorobust.study.presets import PRESETS

DATA = replace(synthetic_market(20), h=H, input_size=L)


class FailsOnSeedOne(MLP):
    def forward(self, windows_batch):
        if self.random_seed == 1:
            raise RuntimeError("out of luck")
        return super().forward(windows_batch)


def run(models, data=DATA, **options):
    return evaluate_robustness(models, data, **{"backend": "local", "step_size": 7, **options})


@pytest.fixture
def runs(monkeypatch):
    """Each trial that really ran."""
    ran, original = [], Trial.run
    monkeypatch.setattr(Trial, "run", lambda trial, data: ran.append(trial) or original(trial, data))
    return ran


def test_one_row_per_dataset_model_seed_and_fault_with_a_floor():
    results = run([tiny(BoundEx), tiny(BoundEx, exo_dropout=0)], {"a": market(), "b": market(seed=1)}, seeds=range(3))
    scores = results.scores
    assert len(scores) == 2 * 3 * 3 * 4 and not scores.duplicated(["dataset", "model", "seed", "fault"]).any()
    assert list(scores["model"].unique()) == ["PatchTST", "BoundEx", "BoundEx1"]
    assert scores.query("model == 'PatchTST'").groupby("dataset")["vs_floor"].mean().abs().max() < 1e-9
    assert scores.query("model == 'BoundEx' and fault == 'clean'")["mse"].nunique() == 6
    assert dropout_cost(results).iloc[0][["model", "against", "cells"]].tolist() == ["BoundEx", "BoundEx1", 2]
    means = scores.query("model == 'BoundEx' and fault == 'missing'").groupby("dataset")["vs_floor"].mean()
    assert standard_errors(scores).loc["BoundEx", "missing"] == pytest.approx(means.std() / 2**0.5)
    summary = results.summary("vs_floor")
    np.testing.assert_allclose(compare(scores, "BoundEx", "BoundEx1")["difference"], summary.iloc[1] - summary.iloc[2])


def test_an_interrupted_run_resumes(runs):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tiny(BoundEx), seeds=[0, 1], out_dir="out", progress=interrupt)
    resumed = run(tiny(BoundEx), seeds=[0, 1], out_dir="out")
    assert [trial.seed for trial in runs] == [0, 0, 1, 1]
    pd.testing.assert_frame_equal(resumed.summary(), run(tiny(BoundEx), seeds=[0, 1]).summary())


def test_results_of_other_data_or_settings_are_never_reused(runs):
    usual = {"models": tiny(BoundEx, loss=HuberLoss(1.0)), "out_dir": "out", "floor": None}
    changes = [
        {},
        {"models": tiny(BoundEx, loss=HuberLoss(2.0))},
        {"models": tiny(BoundEx, loss=MSE())},
        {"models": tiny(BoundEx, loss=HuberLoss(1.0), exo_dropout=0.1)},
        {"data": replace(DATA, df=DATA.df.assign(wind=DATA.df["wind"] + (DATA.df.index == 3)))},
        {"val_size": 30},
        {"faults": faults.Gaussian(2, name="g")},
        {"faults": faults.Gaussian(3, name="g")},
        {"step_size": 5},
    ]
    for change in changes * 2:
        run(**{**usual, **change})
    assert len(runs) == len(changes)


def test_a_damaged_trial_and_one_of_other_code_run_again(runs, monkeypatch):
    run(tiny(BoundEx), out_dir="out", floor=None)
    (kept,) = Path("out/trials").iterdir()
    kept.write_text(kept.read_text()[:500])
    assert run(tiny(BoundEx), out_dir="out", floor=None).scores["mse"].notna().all() and len(runs) == 2

    for copy in ("same", "edited"):
        shutil.copytree(ROOT / "nf_exorobust", copy, ignore=shutil.ignore_patterns("__pycache__"))
    Path("edited/models/boundex.py").write_text("# another network")
    for copy, count in (("same", 2), ("edited", 3)):
        monkeypatch.setattr(
            "nf_exorobust.evaluation.identity.package_source", partial(package_source, Path(copy).resolve())
        )
        run(tiny(BoundEx), out_dir="out", floor=None)
        assert len(runs) == count


def test_failed_and_divergent_trials_stay_in_the_table(runs):
    models = [tiny(FailsOnSeedOne, scaler_type="robust"), tiny(MLP, learning_rate=1.0)]
    results = run(models, seeds=[0, 1], out_dir="out")
    assert results.summary().loc["FailsOnSeedOne"].isna().all() and "failed" in repr(results)
    assert results.flags()["FailsOnSeedOne"] == "1 of 2 failed: RuntimeError: out of luck"
    assert "2 of 2 divergent" in results.flags()["MLP"] and results.summary().loc["MLP"].notna().all()
    run(models, seeds=[0, 1], out_dir="out")
    assert len(runs) == 7  # only the failure ran again
    results.to_html("page.html")
    assert "out of luck" in Path("page.html").read_text()


def test_results_save_and_load():
    results = run([tiny(BoundEx), tiny(FailsOnSeedOne, alias="007")], seeds=[1])
    results.save("results.json")
    loaded = Results.load("results.json")
    for table in ("scores", "worst", "blocks"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(results, table))
    assert loaded.meta == results.meta and {"neuralforecast", "torch"} < set(loaded.meta["versions"])
    document = json.loads(Path("results.json").read_text())
    for text, message in ((json.dumps({**document, "format_version": 99}), "Upgrade"), ("[1", "not a saved Results")):
        Path("bad.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            Results.load("bad.json")


def test_results_of_format_1_still_load():
    assert Results.load(ROOT / "tests/saved/results_1.json").summary().notna().all(axis=None)


def test_paired_statistics():
    found = paired([1.0, 2.0, 3.0, 4.0, 5.0, 6.0])
    assert found["difference"] == 3.5 and 1 < found["low"] < 3.5 < found["high"] < 6
    assert found["t_test_p"] == pytest.approx(0.005934, rel=1e-3) and found["wilcoxon_p"] == 2 / 64
    assert np.isnan(paired([1.0, np.nan, 2.0])["difference"])


@pytest.mark.parametrize("seeds", [1, 2])
def test_the_interval_covers_95_percent_with_markets_as_the_unit(seeds):
    rng, cells = (
        np.random.default_rng(0),
        pd.MultiIndex.from_product([range(5), range(seeds)], names=["dataset", "seed"]),
    )
    draws = (rng.normal(size=5).repeat(seeds) + 0.2 * rng.normal(size=len(cells)) for _ in range(600))
    intervals = [paired(pd.Series(draw, cells)) for draw in draws]
    assert np.mean([found["low"] < 0 < found["high"] for found in intervals]) == pytest.approx(0.95, abs=0.025)


def test_every_preset_builds_and_the_paper_preset_is_the_papers_protocol(data_dir):
    data = load_dataset("DE")
    built = {name: {spec.name: spec.build(data, 0) for spec in preset.models()} for name, preset in PRESETS.items()}
    model = built["paper"]["DAG+dropout"]
    assert (model.max_steps, model.val_check_steps, model.early_stop_patience_steps) == (50 * 570, 570, 5)
    assert (model.learning_rate, model.optimizer.__name__, type(model.loss), model.exo_dropout) == (
        1e-4,
        "Adam",
        MSE,
        0.3,
    )
    assert built["paper"].keys() == built["quick"].keys() and PRESETS["paper"].seeds == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run([]), "empty"),
        (lambda: run("NHITS"), "Expected a neuralforecast model"),
        (lambda: run(tiny(BoundEx), seeds=3), "range"),
        (lambda: run(tiny(BoundEx), seeds=range(60_000)), "Split the grid"),
        (lambda: run(tiny(BoundEx), [DATA, DATA]), "Two data sets"),
        (lambda: run(tiny(BoundEx, futr_exog_list=["sun"])), "sun"),
        (lambda: run(ModelSpec(BoundEx), floor="ARIMA"), "not among"),
        (lambda: Dataset.from_frame(market(), test_size=480), "training rows"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
