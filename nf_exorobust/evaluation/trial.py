"""One fit and its audit."""

import time
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import torch
from neuralforecast import NeuralForecast

from nf_exorobust.data import Dataset
from nf_exorobust.evaluation.auditing import audit
from nf_exorobust.evaluation.gates import gate_diagnostic
from nf_exorobust.evaluation.identity import key_of
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.spec import ModelSpec
from nf_exorobust.faults import Fault
from nf_exorobust.faults.suites import CLEAN
from nf_exorobust.models import BoundEx
from nf_exorobust.training.quiet import quiet


@dataclass(frozen=True)
class Trial:
    """A model, a seed and the faults to score, for the data set named `dataset`."""

    dataset: str
    spec: ModelSpec
    seed: int
    faults: tuple[Fault, ...]
    step_size: int
    threads: int
    gpu: bool
    trusted: tuple[str, ...] = ()

    def key(self, data: Dataset, data_fingerprint: str) -> str:
        """A hash of everything that decides the scores."""
        split = [data.freq, data.val_size, data.test_size, data.feeds, data_fingerprint]
        settings = [
            self.spec.cls,
            self.spec.arguments(data, self.seed),
            self.faults,
            self.step_size,
            self.gpu,
            self.trusted,
        ]
        return key_of(split, settings)

    def label(self, results: Results) -> Results:
        """`results` under this trial's names."""
        key = {"dataset": self.dataset, "model": self.spec.name, "seed": self.seed}
        scores, worst, blocks = (table.assign(**key) for table in (results.scores, results.worst, results.blocks))
        return replace(results, scores=scores.assign(budget=self.spec.budget), worst=worst, blocks=blocks)

    def failure(self, error: str) -> Results:
        """Rows that show the error, so that the trial stays in every table."""
        rows = pd.DataFrame({"fault": [CLEAN, *(fault.label for fault in self.faults)], "error": error})
        rows = rows.assign(dataset=self.dataset, model=self.spec.name, seed=self.seed)
        return Results.combine([rows], [], [], {"failed": True})

    def run(self, data: Dataset) -> Results:
        """Fit and audit. An error is returned as rows, not raised."""
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with quiet():
                return self._run(data)
        except Exception as error:
            return self.failure(f"{type(error).__name__}: {error}")
        finally:
            torch.set_num_threads(threads)

    def _run(self, data: Dataset) -> Results:
        model: Any = self.spec.build(data, self.seed)
        model.trainer_kwargs |= {"accelerator": "gpu" if self.gpu else "cpu", "devices": 1}
        nf = NeuralForecast([model], data.freq)
        read = {"unique_id", "ds", "y", "available_mask", "sample_weight", *model.futr_exog_list, *model.hist_exog_list}
        train, static_df = data.train, data.static_df if model.stat_exog_list else None
        start = time.process_time()
        nf.fit(train[[name for name in train if name in read]], static_df, val_size=data.val_size)
        seconds = time.process_time() - start
        # Faults are drawn for all the data set's feeds, so that every model gets the same. Unread ones need no values.
        df = data.df.assign(**{name: 0.0 for name in data.feeds if name not in read})
        options: dict[str, Any] = {"faults": self.faults, "seed": self.seed, "trusted": self.trusted}
        results = audit(nf, df, data.test_size, self.step_size, static_df=static_df, extra_feeds=data.feeds, **options)
        scores = results.scores.assign(fit_seconds=seconds, steps=len(nf.models[0].train_trajectories))
        if isinstance(model, BoundEx) and set(model.feeds) >= set(data.feeds) and model.feeds:
            gates = gate_diagnostic(nf, df, data.test_size, max(self.step_size, nf.h - 1), **options)
            scores = scores.join(
                gates.groupby("fault")[["gate", "tightness", "head_norm"]].mean().astype(float), on="fault"
            )
        return replace(results, scores=scores, forecasts=pd.DataFrame())  # a grid has no one model to show
