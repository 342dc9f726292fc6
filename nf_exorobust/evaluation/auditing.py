"""Score fitted models under broken feeds."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from torch import Tensor

from nf_exorobust._upstream import conformal_offsets, snapshot
from nf_exorobust.data.dataset import fingerprint
from nf_exorobust.data.frames import to_pandas
from nf_exorobust.evaluation.backtest import Backtest, feeds_of, on_device
from nf_exorobust.evaluation.outputs import find_outputs
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.scoring import Forecasts, block_scores, score, worst_window
from nf_exorobust.evaluation.seen import trained_spans, unseen_rows
from nf_exorobust.faults import Fault, Gaussian
from nf_exorobust.faults.suites import CLEAN, Faults, resolve
from nf_exorobust.models import MODELS, SteadyEx

GUARDED, OWN_FLOOR = "+guard", " without feeds"


@runtime_checkable
class Guard(Protocol):
    """What an audit needs of `FeedGuard`."""

    nf: NeuralForecast

    def for_audit(self, test: Backtest) -> Any:
        """An object with `reach`, `notes`, `fallbacks`, `repair` and `bounds`: see `serving.rehearsal`."""

    def trained(self) -> pd.DataFrame | None:
        """See `trained_spans`."""


class _Auditor:
    def __init__(self, test: Backtest, guard: Any, level: float, seed: int) -> None:
        self.test, self.guard, self.level, self.seed = test, guard, level, seed
        self.outputs = {name: find_outputs(model, level) for name, model in test.models.items()}
        self.conformal = {name: conformal_offsets(test.nf, name, test.uids, level) for name in test.models}
        self.clean = {name: self._unpack(name, raw) for name, raw in test.clean_forecasts().items()}

    def _unpack(self, name: str, raw: np.ndarray) -> Forecasts:
        outputs, offsets = self.outputs[name], self.conformal[name]
        point = raw[..., outputs.point]
        if outputs.bounds:
            return Forecasts(point, raw[..., outputs.bounds], outputs.level)
        return (
            Forecasts(point) if offsets is None else Forecasts(point, point[..., None] + offsets[:, None], self.level)
        )

    def add_own_floor(self, label: str) -> None:
        """Score a SteadyEx's own no-covariate forecast too."""
        test, name = self.test, label.removesuffix(OWN_FLOOR)
        with test.models[name].without_feeds():
            raw = np.concatenate([test.forecast(test.models[name], windows) for _, windows in test.chunks(None)], 1)
        self.clean[label] = self._unpack(name, raw)

    def under(self, fault: Fault | None) -> dict[str, Forecasts]:
        """Every model's forecasts under `fault`, alone and behind the guard."""
        test, guard = self.test, self.guard
        readers = [name for name, model in test.models.items() if feeds_of(model)]
        parts: dict[str, list[np.ndarray]] = {name: [] for name in readers if fault is not None}
        guarded: dict[str, list[np.ndarray]] = {name: [] for name in readers if guard is not None}
        lost, alarms = [], []
        for chosen, windows in test.chunks(fault, self.seed, guard.reach if guard else 0) if parts or guarded else ():
            for name, found in parts.items():
                found.append(test.forecast(test.models[name], windows))
            if guarded:
                x, losses, alarm = guard.repair(windows, chosen)
                lost.append(losses)
                alarms.append(alarm)
                for name, found in guarded.items():
                    found.append(test.forecast(test.models[name], test.with_feeds(windows, x)))
        out = self.clean | {name: self._unpack(name, np.concatenate(found, 1)) for name, found in parts.items()}
        for name, found in guarded.items():
            point = np.concatenate(found, 1)[..., self.outputs[name].point]
            bounds = guard.bounds(name, point, torch.cat(lost, 1), self.level)
            out[name + GUARDED] = Forecasts(point, bounds, self.level, torch.cat(alarms, 1).numpy())
        return out

    def ignores_feeds(self, model: Any) -> bool:
        """Whether the forecast stays put when every feed changes."""
        test = self.test
        clean, noisy = (next(test.chunks(fault))[1][:, :64] for fault in (None, Gaussian()))
        x: Tensor = noisy[..., test.columns]
        x[..., test.categorical] = math.nan
        if torch.equal(x.nan_to_num(), clean[..., test.columns].nan_to_num()):  # flat feeds take no noise
            x = x + 1 + torch.arange(x.shape[2])[:, None] % 3
        before, after = test.forecast(model, clean), test.forecast(model, test.with_feeds(noisy, x))
        return bool((np.abs(after - before).max((1, 2, 3)) <= 1e-6 * test.sd[:, 0].numpy()).all())


def _describe(model: Any) -> dict[str, Any]:
    published = (
        cls
        for cls in type(model).__mro__
        if cls in MODELS.values() or cls.__module__.startswith("neuralforecast.models")
    )
    return {
        "architecture": next(published, type(model)).__name__,
        "exo_dropout": max(getattr(model, "drop_rates", None) or [0.0]),
        "exo_faults": getattr(model, "fault_share", 0.0),
        "uses_feeds": bool(feeds_of(model)),
        "seed": model.random_seed,
    }


def _condition(fault: Fault | None) -> dict[str, Any]:
    if fault is None:
        return {"fault": CLEAN, "kind": CLEAN}
    aim = "+".join(fault.feeds) if fault.feeds else None
    return {"fault": fault.label, "kind": fault.kind, "severity": fault.severity, "feeds": aim, "part": fault.part}


def audit(
    nf: NeuralForecast | Guard,
    df: Any,
    test_size: int | None = None,
    step_size: int = 1,
    faults: Faults = "paper",
    *,
    static_df: Any = None,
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
        nf: A fitted `NeuralForecast`, or a calibrated `FeedGuard`, whose models are scored with and without it.
        df: Long pandas or polars frame in raw units, with history before the test rows.
        test_size: Last rows of each series to score. By default all that follow the training rows.
        step_size: Rows between forecast origins.
        faults: Faults, their names, or the suites "paper", "real", "feeds" (lose each in turn) and "sweeps".
        static_df: Static covariates, if the models read any.
        floor: The model that `vs_floor` compares with. By default the first that reads no feeds, if any.
            For a `SteadyEx` called M, "M without feeds" adds its own no-covariate forecast as the floor.
        level: Coverage of the interval to score, for models that have one.
        seed: Seed of the faults.
        name: The data set's name in the results.
        held_out: Validation and test rows of the fit. Needed only for a loaded stock model, which forgets them.
        extra_feeds: Other columns to draw faults for, so that audits of different models see the same draws.
        progress: Called with the conditions done and their total.
    """
    guard = nf if isinstance(nf, Guard) else None
    fitted = snapshot(nf.nf if isinstance(nf, Guard) else nf)
    df = to_pandas(df)
    if not 0 < level < 100:
        raise ValueError(f"level must lie between 0 and 100, got {level!r}. Try 80.")
    spans = guard.trained() if guard else trained_spans(fitted, held_out)
    if test_size is None:
        test_size = max(unseen_rows(fitted, df, spans), fitted.h)
    test = Backtest(fitted, df, test_size, step_size, static_df, spans, list(extra_feeds))
    conditions = [None, *resolve(faults, test.feeds)]
    if np.isnan(test.y).all():
        raise ValueError("Every test row has available_mask=0, so there is nothing to score. Raise test_size.")
    floors = [*test.models, *(label + OWN_FLOOR for label, model in test.models.items() if isinstance(model, SteadyEx))]
    if floor is not None and floor not in floors:
        raise ValueError(f"floor={floor!r} is not among {floors}.")
    floor = floor or next((label for label, model in test.models.items() if not feeds_of(model)), None)

    auditor = _Auditor(test, guard.for_audit(test) if guard else None, level, seed)
    scores, worst, blocks = [], [], []
    with ExitStack() as stack:
        for model in test.models.values():
            stack.enter_context(on_device(model))
        about = {
            label: {**_describe(model), "ignores_feeds": bool(feeds_of(model)) and auditor.ignores_feeds(model)}
            for label, model in test.models.items()
        }
        if floor is not None and floor not in test.models:
            auditor.add_own_floor(floor)
            about[floor] = about[floor.removesuffix(OWN_FLOOR)] | {"uses_feeds": False, "ignores_feeds": False}
        for done, fault in enumerate(conditions, 1):
            for label, forecasts in auditor.under(fault).items():
                own = label if label in about else label.removesuffix(GUARDED)
                key = {"dataset": name, "model": label, "seed": about[own]["seed"]}
                scores.append(key | _condition(fault) | score(test, forecasts) | about[own] | {"guarded": label != own})
                if fault is None:
                    blocks.append(block_scores(test, forecasts.point).assign(**key))
                elif about[own]["uses_feeds"]:
                    window = worst_window(test, forecasts.point, auditor.clean[own].point)
                    worst.append(window.assign(**key, fault=fault.label))
            if progress:
                progress(done, len(conditions))
    settings = {"h": test.h, "test_size": test.test_size, "step_size": int(step_size), "series": len(test.uids)}
    meta = {"floor": floor, "datasets": {name: {"fingerprint": fingerprint(df), **settings}}}
    if auditor.guard:
        meta |= {"fallbacks": auditor.guard.fallbacks, "notes": auditor.guard.notes}
    return Results.combine([pd.DataFrame(scores)], worst, blocks, meta)
