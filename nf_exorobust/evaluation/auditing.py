"""Score fitted models under broken feeds."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.dataset import fingerprint
from nf_exorobust.data.frames import listed, to_pandas
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.data.panel import read_panel
from nf_exorobust.evaluation.bare import OWN_FLOOR, BareModels
from nf_exorobust.evaluation.damage import Damage
from nf_exorobust.evaluation.episode_audit import episode_tables
from nf_exorobust.evaluation.forecast_table import forecast_table
from nf_exorobust.evaluation.guarded import GUARDED, GuardedModels, meet
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.scoring import Entry, block_scores, note_on_codes, score, worst_window
from nf_exorobust.evaluation.unseen import hold_out, scaled_before_the_test, with_scaling
from nf_exorobust.faults import Fault
from nf_exorobust.faults.suites import CLEAN, Faults, resolve_with_episodes
from nf_exorobust.forecasters import NeuralForecaster, as_forecaster
from nf_exorobust.forecasters.remembering import Remembering
from nf_exorobust.serving import FeedGuard
from nf_exorobust.serving.blend import BLEND
from nf_exorobust.serving.calibrating import columns_for, fitted_grid

_NO_FEEDS = {"uses_feeds": False, "ignores_feeds": False, "ignores_horizon": False}
EARLIER_WEIGHTS = "The served models have trained on these rows, so the scores are those of the models before that."


def audit(
    nf: Any,
    df: Any,
    test_size: int | None = None,
    step_size: int = 1,
    faults: Faults = "paper",
    *,
    static_df: Any = None,
    trusted: Sequence[str] | None = None,
    floor: str | None = None,
    level: float = 80,
    seed: int = 0,
    name: str = "data",
    held_out: int | None = None,
    extra_feeds: Sequence[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Score fitted models on the last rows of `df`, clean and under each fault. Nothing is retrained or changed.

    Args:
        nf: A fitted `NeuralForecast`, the result of `from_function`, or a calibrated `FeedGuard` around either,
            whose models are scored with and without it.
        df: Long pandas or polars frame in raw units, with history before the test rows.
        test_size: Last rows of each series to score. By default all that follow the training rows.
        step_size: Rows between forecast origins.
        faults: Faults, their names, or the suites "paper", "real", "feeds" (lose each in turn) and "sweeps".
            An `Episode`, or the suite "episodes", is a fault that lasts. Those are scored in `Results.episodes`.
        static_df: Static covariates, if the models read any and `df` does not hold them.
        trusted: Plans and calendars, which no fault hits. Those that the models or the guard trust are spared too.
        floor: The model that `vs_floor` compares with. By default the first that reads no feeds, if any.
            For a `SteadyEx` called M, "M without feeds" adds its own no-covariate forecast as the floor.
        level: Coverage of the interval to score, for models that have one.
        seed: Seed of the faults.
        name: The data set's name in the results.
        held_out: Validation and test rows of the fit. Needed only for a loaded stock model, which forgets them.
            A guard was told in `calibrate`.
        extra_feeds: Other columns to draw faults for, so that audits of different models see the same draws.
        progress: Called with the conditions done and their total.
    """
    if not 0 < level < 100:
        raise ValueError(f"level must lie between 0 and 100, got {level!r}. Try 80.")
    guard = nf if isinstance(nf, FeedGuard) else None
    forecaster = guard.forecaster if guard else as_forecaster(nf)
    df = to_pandas(df)
    static = None if static_df is None else to_pandas(static_df, "static_df")
    static_tables = [static, df]

    if guard:
        known = guard.calibration
        if forecaster.needs.takes_frames:
            known = known.open_to_new_labels(*static_tables)
        columns, grid, trained = known.columns, known.grid, known.trained
        static_tables.append(known.static_table())
    else:
        columns, grid = columns_for(forecaster, df, static), fitted_grid(forecaster, df)
        trained = forecaster.trained(held_out)
    columns = _with_extra_feeds(columns, extra_feeds).trusting(listed(trusted))
    conditions, episodes = resolve_with_episodes(faults, columns.breakable)
    panel = read_panel(df, columns, grid, static_tables)
    if guard:
        forecaster, trained = guard.models_that_never_saw(panel, test_size, trained)
        known = replace(known, trained=trained)
    test = hold_out(forecaster, panel, trained, test_size, step_size)

    guarded = None
    if guard:
        series = meet(forecaster, known, test)
        if series.scaling is not None and columns.names != known.columns.names:
            raise ValueError("extra_feeds does not go with a guard whose models have a local_scaler_type.")
        test = with_scaling(test, series.scaling)
        guarded = GuardedModels(Remembering(forecaster), known, series, Damage(test, seed), level)
    else:
        test = scaled_before_the_test(forecaster, test)
    unguarded = NeuralForecaster.of(forecaster.nf, level) if isinstance(forecaster, NeuralForecaster) else forecaster
    bare = BareModels(unguarded, Damage(test, seed), level, known.blend if guard else {})
    tables = _Tables(name, test, bare, floor)

    total, done = 1 + len(conditions) + len(episodes), itertools.count(1)

    def step_done() -> None:
        if progress:
            progress(next(done), total)

    guarded_clean = guarded.under(None) if guarded else {}
    tables.add(None, {}, guarded_clean)
    step_done()
    for fault in conditions:
        tables.add(fault, bare.under(fault), guarded.under(fault) if guarded else {})
        step_done()
    lasting = [rows.assign(dataset=name) for rows in episode_tables(episodes, bare, guarded, step_done)]

    settings = {"h": test.h, "test_size": test.rows_scored, "step_size": int(step_size), "series": test.n_series}
    meta: dict[str, Any] = {"floor": tables.floor, "datasets": {name: {"fingerprint": fingerprint(df), **settings}}}
    meta["notes"] = note_on_codes(df, columns)
    if guard and guarded:
        meta["notes"] += [*guarded.notes(), *([EARLIER_WEIGHTS] if forecaster is guard.earlier else [])]
        meta["fallbacks"] = known.fallbacks
    forecasts, meta["overview"] = _overview(tables, guarded, guarded_clean)
    results = Results.combine([pd.DataFrame(tables.scores)], tables.worst, tables.blocks, meta)
    return results.with_tables(forecasts=[forecasts], episodes=lasting)


def _overview(
    tables: _Tables, guarded: GuardedModels | None, guarded_clean: dict[str, Entry]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The clean forecasts of the model that would be published, and the fields of its `Overview`."""
    readers = [name for name, facts in tables.facts.items() if facts["uses_feeds"]]
    own_name = BLEND if BLEND in tables.clean else next(iter(readers or tables.clean))
    model = own_name + GUARDED if guarded else own_name
    entry = guarded_clean[own_name] if guarded else tables.clean[own_name]
    entries, no_feeds = {model: entry}, None
    if guarded and guarded.known.columns.breakable:
        no_feeds = model + OWN_FLOOR
        entries[no_feeds] = Entry(guarded.without_feeds()[own_name].point)
    elif tables.floor not in (None, own_name):
        no_feeds = str(tables.floor)
        entries[no_feeds] = Entry(tables.clean[no_feeds].point)
    level = None if entry.interval is None else entry.interval.level
    grid = tables.test.panel.roster.grid
    about = {"model": model, "no_feeds": no_feeds, "level": level, "timezone": grid.zone if grid.within_a_day else None}
    return forecast_table(tables.test, entries, entry.alarms), about


def _with_extra_feeds(columns: Columns, extra_feeds: Sequence[str]) -> Columns:
    return replace(columns, past=(*columns.past, *(name for name in extra_feeds if name not in columns.feeds)))


class _Tables:
    """The rows of `Results`, gathered one condition at a time."""

    def __init__(self, dataset: str, test: Holdout, bare: BareModels, floor: str | None) -> None:
        self.dataset, self.test = dataset, test
        self.clean = bare.clean()
        self.facts = {name: bare.facts(name) | _NO_FEEDS for name in self.clean}
        readers = bare.ignored()
        for name, ignored in readers.items():
            self.facts[name] |= {"uses_feeds": True, **ignored._asdict()}
        if floor is not None and floor not in self.clean:
            if floor not in bare.steady:
                raise ValueError(f"floor={floor!r} is not among {[*self.clean, *bare.steady]}.")
            self.clean[floor] = bare.own_floor(floor)
            self.facts[floor] = bare.facts(floor.removesuffix(OWN_FLOOR)) | _NO_FEEDS
        self.floor = floor or next((name for name in self.clean if name not in readers), None)
        self.scores: list[dict[str, Any]] = []
        self.worst: list[pd.DataFrame] = []
        self.blocks: list[pd.DataFrame] = []

    def add(self, fault: Fault | None, bare: dict[str, Entry], guarded: dict[str, Entry]) -> None:
        """The rows of one condition. A model that is not in `bare` has its clean forecasts."""
        for name, forecasts in (self.clean | bare).items():
            self._add_model(fault, name, forecasts, is_guarded=False)
        for name, forecasts in guarded.items():
            if self.facts[name]["uses_feeds"]:
                self._add_model(fault, name, forecasts, is_guarded=True)

    def _add_model(self, fault: Fault | None, name: str, forecasts: Entry, is_guarded: bool) -> None:
        facts = self.facts[name]
        key = {"dataset": self.dataset, "model": name + GUARDED if is_guarded else name, "seed": facts["seed"]}
        self.scores.append(key | _condition(fault) | score(self.test, forecasts) | facts | {"guarded": is_guarded})
        if fault is None:
            self.blocks.append(block_scores(self.test, forecasts.point).assign(**key))
        elif facts["uses_feeds"]:
            window = worst_window(self.test, forecasts.point, self.clean[name].point)
            self.worst.append(window.assign(**key, fault=fault.label))


def _condition(fault: Fault | None) -> dict[str, Any]:
    if fault is None:
        return {"fault": CLEAN, "kind": CLEAN}
    aim = "+".join(fault.feeds) if fault.feeds else None
    return {"fault": fault.label, "kind": fault.kind, "severity": fault.severity, "feeds": aim, "part": fault.part}
