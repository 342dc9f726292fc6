"""The one way in for faults: training, audits and frames all come through `inject`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from nf_exorobust.data.frames import KEYS, like, require_columns, to_pandas
from nf_exorobust.faults.base import Context, Fault


def check_aim(fault: Fault, names: Sequence[str]) -> None:
    """Raise if the fault is aimed at a feed that is not there."""
    if unknown := [name for name in fault.feeds or [] if name not in names]:
        raise ValueError(
            f"Fault {fault.label!r} is aimed at {unknown}, but the feeds that are not trusted are {list(names)}."
        )


def inject(fault: Fault, x: Tensor, rng: torch.Generator, context: Context) -> Tensor:
    """Return the windows `x` with the fault in its chosen feeds and part."""
    check_aim(fault, context.names)
    damaged = fault(x.clone(), rng, context)
    if damaged.shape != x.shape:
        raise ValueError(f"Fault {fault.label!r} must keep the shape {tuple(x.shape)}, got {tuple(damaged.shape)}.")
    hit = torch.zeros_like(x[0], dtype=torch.bool)
    hit[fault.span(x, context), [context.names.index(name) for name in fault.feeds or context.names]] = True
    return torch.where(hit, damaged.to(x), x)


def corrupt(fault: Fault, history: Any, futr_df: Any, input_size: int, seed: int = 0) -> tuple[Any, Any]:
    """Return copies of the two frames of a `predict` call with a fault in them, to rehearse a bad day.

    Args:
        fault: What goes wrong. By default it hits every numeric column that the two frames share.
        history: Long frame of the past. It also gives the feeds' means and standard deviations.
        futr_df: Long frame of the horizon.
        input_size: Rows of history that a fault on the history hits.
        seed: Same seed, same damage.
    """
    past, future = (to_pandas(frame).sort_values(KEYS, ignore_index=True) for frame in (history, futr_df))
    require_columns(past, list(fault.feeds or []), "history")
    shared = [name for name in future.select_dtypes("number") if name in past and name not in [*KEYS, "y"]]
    names = list(dict.fromkeys([*shared, *(fault.feeds or [])]))
    before, after = (frame.reindex(columns=names).to_numpy(np.float64, copy=True) for frame in (past, future))
    rng = torch.Generator().manual_seed(seed)
    old_rows = past.groupby("unique_id", observed=True).indices
    for uid, new in future.groupby("unique_id", observed=True).indices.items():
        old = old_rows[uid]
        x = torch.tensor(np.concatenate([before[old], after[new]]))[None]
        mean, sd = (torch.tensor(stat(before[old], axis=0))[None, None] for stat in (np.nanmean, np.nanstd))
        origins = past.iloc[old[-1:]][KEYS].rename(columns={"ds": "cutoff"}).reset_index(drop=True)
        context = Context(len(new), min(input_size, len(old)), names, mean, sd, origins, pd.Index(future["ds"][new]))
        before[old], after[new] = np.split(inject(fault, x, rng, context)[0].numpy(), [len(old)])
    past[names], future[shared] = before, after[:, : len(shared)]
    return like(past, history), like(future, futr_df)
