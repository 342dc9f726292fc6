"""Everything that a guard learns, and how it is learned."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from torch import Tensor

from nf_exorobust.data.frames import pandas_freq, require_columns, seasons
from nf_exorobust.evaluation.backtest import Backtest, step_for
from nf_exorobust.evaluation.seen import unseen_rows
from nf_exorobust.serving.profile import Profile
from nf_exorobust.serving.rehearsal import Rehearsal, profile_of
from nf_exorobust.serving.repair import Layout, Policy

MIN_WINDOWS, MIN_HORIZONS = 20, 3
_ENOUGH_WINDOWS = 600


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `FeedGuard.calibrate` found.

    Attributes:
        layout: The shape of the windows.
        series: The series of `profile`, as text.
        profile: What their feeds normally look like.
        policy: Each feed's fallbacks.
        fallbacks: The same as rows, with the error that each added in the backtest.
        tables: Each model's errors under each outage pattern.
        trained: See `trained_spans`.
        static: The static covariates.
        until: The last calibration row, as text.
    """

    layout: Layout
    series: list[str]
    profile: Profile
    policy: Policy
    fallbacks: list[dict[str, Any]]
    tables: dict[str, Tensor]
    trained: pd.DataFrame | None
    static: pd.DataFrame | None
    until: str

    def rows_of(self, uids: pd.Index) -> Tensor:
        """Each series' row in `profile`, or -1 for a new one."""
        return torch.tensor(pd.Index(self.series).get_indexer(uids.astype(str)))

    def profiles(self, uids: pd.Index, learn: Callable[[], Profile]) -> Profile:
        """The profile of `uids`. If any is new, `learn` gives one for them all, from which the new ones are taken."""
        rows = self.rows_of(uids)
        if (rows >= 0).all():
            return self.profile.take(rows)
        rows = torch.where(rows < 0, len(self.series) + torch.arange(len(rows)), rows)
        return self.profile.followed_by(learn()).take(rows)

    def pack(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Plain data and tensors."""
        document = {name: getattr(self, name) for name in ("series", "policy", "fallbacks", "until")}
        document["layout"] = asdict(self.layout)
        document["static"] = None if self.static is None else self.static.to_dict("list")
        if self.trained is not None:
            times = {
                name: [t if isinstance(t, int) else t.isoformat() for t in c.tolist()]
                for name, c in self.trained.items()
            }
            document["trained"] = {"series": self.trained.index.tolist(), **times}
        tensors = {f"profile.{name}": value for name, value in self.profile.tensors().items()}
        return document, tensors | {f"errors.{i}": table for i, table in enumerate(self.tables.values())}

    @classmethod
    def unpack(cls, document: dict[str, Any], tensors: dict[str, Tensor]) -> "Calibration":
        """The inverse of `pack`."""
        trained = pd.DataFrame(document["trained"]).set_index("series") if "trained" in document else None
        if trained is not None and not pd.api.types.is_numeric_dtype(trained["last"]):
            zoned = len(trained) > 0 and pd.Timestamp(trained["last"].iloc[0]).tz is not None
            trained = trained.apply(pd.to_datetime, format="ISO8601", utc=zoned)
        return cls(
            Layout(**document["layout"]),
            document["series"],
            Profile(**{name.split(".")[1]: value for name, value in tensors.items() if name.startswith("profile.")}),
            document["policy"],
            document["fallbacks"],
            {name: tensors[f"errors.{i}"] for i, name in enumerate(document["models"])},
            trained,
            None if document["static"] is None else pd.DataFrame(document["static"]),
            document["until"],
        )


def rows_needed(h: int, n_series: int) -> int:
    """The fewest unseen rows of each series that calibration accepts."""
    return max(h - 1 + math.ceil(MIN_WINDOWS / n_series), h * math.ceil(MIN_HORIZONS / n_series))


def calibrate(
    nf: NeuralForecast,
    df: pd.DataFrame,
    static_df: pd.DataFrame | None,
    spans: pd.DataFrame | None,
    test_size: int | None,
) -> Calibration:
    """Backtest outages on the rows of `df` that the models did not train on."""
    require_columns(df, [nf.id_col, nf.time_col])
    test_size = unseen_rows(nf, df, spans) if test_size is None else test_size
    n_series = max(df[nf.id_col].nunique(), 1)
    if test_size < (needed := rows_needed(nf.h, n_series)):
        raise ValueError(
            f"Calibration needs at least {needed} rows of each series that the models did not train on, and df has "
            f"{test_size}. Fit with val_size={needed} or more, or add later rows. For a loaded stock model, which "
            "forgets its val_size, pass it as held_out=."
        )
    cycles = seasons(pandas_freq(nf.freq, df[nf.time_col]))
    step = step_for(test_size - nf.h, n_series, _ENOUGH_WINDOWS, math.prod(cycles))
    test = Backtest(nf, df, test_size, step, static_df, spans)
    history_only, categorical = (
        np.array(test.feeds, dtype=object)[m.numpy()].tolist() for m in (test.history_only, test.categorical)
    )
    layout = Layout(nf.h, test.input_size, cycles, test.feeds, history_only, categorical)

    def profile(sizes: np.ndarray) -> Profile:
        learned = profile_of(test, layout, sizes)
        learned.neutral[:, ~test.categorical] = test.mean[:, 1:][:, ~test.categorical]  # what dropout trained on
        return learned

    sizes = np.diff(test.raw.indptr)
    rehearsal = Rehearsal(
        test, layout, profile(sizes - test_size)
    )  # fallbacks must not know the rows they are tried on
    rehearsal.calibrate()
    static = sorted({name for model in nf.models for name in model.stat_exog_list})
    return Calibration(
        layout,
        [str(uid) for uid in test.uids],
        profile(sizes),
        rehearsal.policy,
        rehearsal.fallbacks,
        rehearsal.tables,
        spans,
        static_df[[nf.id_col, *static]].copy() if static and static_df is not None else None,
        str(test.times.max()),
    )
