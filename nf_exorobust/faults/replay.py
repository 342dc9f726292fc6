"""Covariate forecasts as they were issued, in place of what later happened."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from nf_exorobust.data.dataset import fingerprint
from nf_exorobust.data.frames import require_columns, to_pandas
from nf_exorobust.faults.base import Context, Fault

_KEYS = ["unique_id", "cutoff", "ds"]


@dataclass(frozen=True, eq=False)
class Replay(Fault):
    """Give each window the latest issue at or before its cutoff. Rows that this issue does not cover are missing.

    Attributes:
        issued: `unique_id`, `cutoff` (when the forecast was issued), `ds` and one column per feed.
    """

    issued: Any = field(repr=False)
    digest: str = field(init=False, default="")

    def check(self) -> None:
        issued = to_pandas(self.issued, "issued")
        require_columns(issued, [*_KEYS, *(self.feeds or [])], "issued")
        if issued.duplicated(_KEYS).any():
            raise ValueError(f"issued repeats a combination of {_KEYS}. Keep one row for each.")
        feeds = self.feeds or tuple(name for name in issued.columns if name not in _KEYS)
        self.require("feeds", bool(feeds), "at least one column of issued")
        settle = partial(object.__setattr__, self)  # the class is frozen
        settle("feeds", feeds)
        settle("part", "horizon")
        settle("name", self.name or "replay")
        settle("digest", fingerprint(issued))
        settle("issued", issued.set_index(_KEYS))

    @cached_property
    def _issues(self) -> pd.DataFrame:
        """Each series' cutoffs, the earliest first."""
        return self.issued.index.droplevel("ds").unique().to_frame(index=False).sort_values("cutoff")

    def _latest_issues(self, origins: pd.DataFrame) -> pd.DataFrame:
        """`origins`, with the cutoff of the `issue` that each one gets."""
        issues = self._issues.astype(origins.dtypes.to_dict()).dropna()
        by_time = origins.reset_index().sort_values("cutoff")
        latest = pd.merge_asof(by_time, issues.assign(issue=issues["cutoff"]), on="cutoff", by="unique_id")
        latest = latest.sort_values("index")
        if len(early := latest[latest["issue"].isna()]):
            uid, cutoff = early.iloc[0][["unique_id", "cutoff"]]
            raise ValueError(f"issued has nothing for {uid!r} by {cutoff}. Add earlier issues, or lower test_size.")
        return latest

    def __call__(self, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
        if context.origins is None or context.times is None:
            raise ValueError("Replay needs to know each window's cutoff, so it works in audits only.")
        latest = self._latest_issues(context.origins)
        keys = [latest["unique_id"].repeat(context.h), latest["issue"].repeat(context.h), context.times]
        rows = self.issued.reindex(pd.MultiIndex.from_arrays(keys), columns=context.names)
        values = torch.tensor(rows.to_numpy(np.float32, na_value=np.nan)).view(len(x), context.h, -1)
        return torch.cat([x[:, : -context.h], values.to(x)], dim=1)
