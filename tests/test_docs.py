"""The code in the docs and the examples runs, with every fit cut to a few steps."""

import importlib
import re
import runpy
import shlex
import shutil
import sys
from dataclasses import replace

import pandas as pd
import pytest
from support import ROOT, run
from typer.testing import CliRunner

import nf_exorobust
from nf_exorobust import load_dataset
from nf_exorobust._upstream import BaseModel
from nf_exorobust.cli import app
from nf_exorobust.evaluation import grid
from nf_exorobust.faults import Mirror
from nf_exorobust.fitting import steps
from nf_exorobust.models import chronos
from nf_exorobust.serving import calibrating

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _short_fits_in_this_process(monkeypatch):
    fit = BaseModel.fit

    def short_fit(model, *args, **kwargs):
        model.max_steps = model.trainer_kwargs["max_steps"] = 2
        return fit(model, *args, **kwargs)

    def no_ray(trials, datasets, finish, *_):
        for number, trial in enumerate(trials):
            finish(number, trial.run(datasets[trial.dataset]))

    monkeypatch.setattr(BaseModel, "fit", short_fit)
    monkeypatch.setattr(steps, "members_for", lambda _: 1)
    monkeypatch.setattr(calibrating, "MOST_WINDOWS", 50)
    monkeypatch.setattr(grid, "run_on_ray", no_ray)
    monkeypatch.setattr("nf_exorobust.evaluation.episode_audit.STARTS", 1)


def shortened(command):
    """With few forecasts, and its episodes among them."""
    command = re.sub(r",2024-11-\d\d,", ",2024-12-24,", command)
    return command.replace("--windows 70", "--windows 9").replace("--step-size 24", "--step-size 480")


def as_on_kaggle(sales):
    counts = {"Sales": "y", "Promo": "promo", "Open": "open", "SchoolHoliday": "school_holiday"}
    table = pd.DataFrame({"Store": sales["unique_id"].str[-4:].astype(int), "Date": sales["ds"]})
    table["StateHoliday"] = sales["state_holiday"].map({0: "0", 1: "a"})
    return table.assign(**{theirs: sales[ours].astype(int) for theirs, ours in counts.items()})[::-1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, monkeypatch, tiny_chronos, request):
    if page.name == "daily.md":
        shutil.copytree(request.getfixturevalue("data_dir") / "exports", ".", dirs_exist_ok=True)
    if page.name == "retail.md":
        sales = pd.read_parquet(request.getfixturevalue("data_dir") / "suite/rossmann.parquet")
        as_on_kaggle(sales[sales["unique_id"] < "store0100"]).to_csv("train.csv", index=False)
    if page.name == "lightgbm.md":
        request.getfixturevalue("data_dir")
    pipeline = chronos._pipeline
    monkeypatch.setattr(chronos, "_pipeline", lambda _, *options: pipeline(str(tiny_chronos), *options))
    text, names = page.read_text(), {"__name__": __name__}
    for language, code in re.findall(r"```(python|bash)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec", dont_inherit=True), names)
        for line in re.findall(r"^exorobust (.*)", code.replace("\\\n", ""), re.MULTILINE):
            result = CliRunner().invoke(app, shlex.split(shortened(line), comments=True))
            assert result.exit_code == (3 if "exits with 3" in line else 0), result.output


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    assert all(f"`{name}" in page and getattr(nf_exorobust, name) for name in nf_exorobust.__all__)


def test_demo():
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0 and "Synthetic" in result.stdout
    assert all(word in result.stdout for word in ("PatchTST", "NHITS+dropout", "SteadyEx", "misalign"))


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ("boundex_pipeline", "--rows 2000", "tightness"),
        ("nhits_dropout", "--rows 2000", "NHITS+faults"),
        ("benchmark_epf", "--markets DE --step-size 500", "BoundEx+dropout"),
        ("stress_study", "--markets DE --step-size 500", "partial_total"),
        (
            "guard_study",
            "--markets DE --models NHITS,Chronos-2 --max-steps 2 --chronos {chronos}",
            "Chronos-2+guard",
        ),
        ("lightgbm_guard", "--days 60 --trees 20", "unit_change"),
        ("speed", "--small --parts files,models,service", "Audit of 20 faults"),
        ("paper_gap", "--datasets DE --max-steps 2", "horizon rolled apart"),
        ("detection_study", "--only walmart", "Alarms about values"),
        ("paper_gap", f"--scores {ROOT / 'docs/scores/gap.csv'}", "0.318"),
        ("paper_study", "--datasets Rapel", "Additive"),
        ("paper_study", f"--scores {ROOT / 'docs/scores/quick.csv'}", "holds"),
    ],
)
def test_example(data_dir, monkeypatch, capsys, tiny_chronos, script, options, expected):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr("timings.clock.MOST_RUNS", 1)
    if script in ("guard_study", "stress_study", "benchmark_epf", "paper_gap"):
        market = load_dataset("DE")
        short = replace(market, df=market.df[-4000:], val_size=400, test_size=200)
        monkeypatch.setattr(nf_exorobust, "load_dataset", lambda _: short)
    monkeypatch.setattr(sys, "argv", [script, *shlex.split(options.format(chronos=tiny_chronos))])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(ROOT / f"examples/{script}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert stopped.value.code == 0 and expected in printed and "failed" not in printed


def test_the_suite_study(data_dir, monkeypatch, capsys, tiny_chronos):
    pipeline = chronos._pipeline
    monkeypatch.setattr(chronos, "_pipeline", lambda _, *options: pipeline(str(tiny_chronos), *options))
    monkeypatch.syspath_prepend(ROOT / "examples/suite_study")
    monkeypatch.setattr("tasks.ORIGINS", 3)
    models = "SteadyEx;Blend;Chronos-2;LightGBM;NHITS;NoIdentity;NoRegression;NoRealignment"
    options = ["--tasks", "orange_juice", "--max-steps", "2", "--models", models, "--useless-feeds"]
    monkeypatch.setattr(sys, "argv", ["suite_study", str(data_dir / "suite"), *options])
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(ROOT / "examples/suite_study"), run_name="__main__")
    printed = capsys.readouterr().out
    assert stopped.value.code == 0 and all(word in printed for word in [*models.split(";"), "misalign", "no feeds"])


def test_the_daily_study(data_dir, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples/suite_study")
    monkeypatch.setattr("tasks.ORIGINS", 3)
    monkeypatch.setattr("episode_study.QUIET", [Mirror()])
    options = ["--tasks", "orange_juice", "--max-steps", "2", "--models", "SteadyEx,LightGBM"]
    monkeypatch.setattr(sys, "argv", ["daily", str(data_dir / "suite"), *options])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(ROOT / "examples/suite_study/daily.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert stopped.value.code == 0 and all(word in printed for word in ["LightGBM", "24 rows late", "mirror"])


def test_the_timed_job(monkeypatch, capsys, tiny_chronos):
    pipeline = chronos._pipeline
    monkeypatch.setattr(chronos, "_pipeline", lambda _, *options: pipeline(str(tiny_chronos), *options))
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr("timings.clock.MOST_RUNS", 1)
    monkeypatch.setattr("timings.job.command_seconds", lambda *arguments: run(*arguments).exit_code)
    importlib.import_module("timings.job").main(small=True)
    printed = capsys.readouterr().out
    assert all(f"| {step} |" in printed for step in ("inspect", "fit", "predict", "update", "calibrate", "backtest"))
