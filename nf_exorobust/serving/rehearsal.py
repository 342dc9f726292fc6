"""The guard on backtest windows: to calibrate it, and to audit it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nf_exorobust.data.frames import MASK, phases
from nf_exorobust.evaluation.backtest import Backtest, feeds_of, on_device
from nf_exorobust.evaluation.outputs import find_outputs
from nf_exorobust.models import SteadyEx
from nf_exorobust.serving.fallbacks import Loss, candidates
from nf_exorobust.serving.intervals import error_table, half_widths, volatility
from nf_exorobust.serving.profile import Profile, learn_profile
from nf_exorobust.serving.repair import Layout, Policy, repair

OUTAGES = (Loss.HORIZON, Loss.HISTORY, Loss.BOTH)


def profile_of(test: Backtest, layout: Layout, sizes: np.ndarray) -> Profile:
    """The profile of each series' first `sizes` rows."""
    data, starts = test.raw, test.raw.indptr[:-1]
    values = data.temporal[:, [data.y_idx, *data.temporal_cols.get_indexer(layout.feeds)]]
    values[data.temporal[:, data.temporal_cols.get_loc(MASK)] == 0] = math.nan
    series = [values[start : start + size] for start, size in zip(starts, sizes, strict=True)]
    first = phases(test.times[starts], test.nf.freq).tolist()
    return learn_profile(series, first, layout.period, layout.mask(layout.categorical), layout.lags, layout.h)


@dataclass
class Rehearsal:
    """Applies a guard's repairs and intervals to the windows of a `Backtest`."""

    test: Backtest
    layout: Layout
    profile: Profile
    policy: Policy = field(default_factory=dict)
    tables: dict[str, Tensor] = field(default_factory=dict)
    fallbacks: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        test = self.test
        self.reach = self.layout.reach
        self.own = [test.feeds.index(name) for name in self.layout.feeds]
        self.phases = torch.tensor(phases(test.times[test.origins.flatten().numpy()], test.nf.freq)).view_as(
            test.origins
        )
        scales = []
        for chosen, windows in test.chunks(None):
            y = windows[..., test.raw.y_idx].masked_fill(self._absent(chosen, windows.shape[2]), math.nan)
            scales.append(volatility(y[..., : -test.h], self.profile.target[:, 1:]))
        self.scale = torch.cat(scales, 1)[..., None].numpy()  # [N, W, 1]

    def _absent(self, chosen: slice, steps: int) -> Tensor:
        rows = self.test.origins[:, chosen, None] + torch.arange(self.test.h - steps, self.test.h)
        return rows < self.test.first_rows[:, None, None]

    def repair(self, windows: Tensor, chosen: slice, check: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """The repaired feeds [N, w, T, K], their losses [N, w, K], and which windows raised an alarm [N, w]."""
        shape, x = windows.shape[:2], windows[..., self.test.columns].clone()
        own = x[..., self.own].flatten(0, 1).mT.contiguous()
        for k in self.layout.mask(self.layout.categorical).nonzero()[:, 0]:
            own[:, k] = own[:, k].masked_fill(own[:, k] == 0, math.nan)  # an unknown category
        profile = self.profile.take(torch.arange(shape[0]).repeat_interleave(shape[1]))
        absent, phase = self._absent(chosen, x.shape[2]).flatten(0, 1), self.phases[:, chosen].flatten()
        done = repair(own, absent, phase, profile, self.layout, self.policy, check)
        x[..., self.own] = done.x.mT.unflatten(0, shape)
        return x, done.losses.unflatten(0, shape), done.problems.flatten(1).any(1).view(shape)

    def bounds(self, name: str, point: np.ndarray, losses: Tensor, level: float) -> np.ndarray:
        """Intervals [N, W, H, 2] around the forecasts [N, W, H]."""
        half = half_widths(self.tables[name], losses.flatten(0, 1), level).numpy().reshape(point.shape) * self.scale
        return np.stack([point - half, point + half], -1)

    def errors(self, lost: list[str], loss: Loss) -> dict[str, np.ndarray]:
        """Each model's absolute errors [N, W, H] when the `lost` feeds suffer `loss` and the policy stands in."""
        test, h = self.test, self.test.h
        span = {Loss.HORIZON: slice(-h, None), Loss.HISTORY: slice(-h - test.input_size, -h)}.get(loss, slice(None))
        found: dict[str, list[np.ndarray]] = {name: [] for name in test.models}
        for chosen, windows in test.chunks(None, reach=self.reach):
            if lost:
                windows[:, :, span, test.raw.temporal_cols.get_indexer(lost).tolist()] = math.nan
                windows = test.with_feeds(windows, self.repair(windows, chosen, check=False)[0])
            for name, model in test.models.items():
                with on_device(model):
                    point = find_outputs(model, 80).point
                    found[name].append(test.forecast(model, windows)[..., point])
        return {
            name: np.abs(np.nan_to_num(np.concatenate(parts, 1), nan=np.inf) - test.y) for name, parts in found.items()
        }

    def calibrate(self) -> None:
        """Set `policy` to each feed's best fallbacks, `fallbacks` to their cost, and `tables` to the errors left."""
        layout, names = self.layout, list(self.test.models)
        sd = self.profile.target[:, 1, None, None].numpy()
        readers = [name for name in names if feeds_of(self.test.models[name])]
        maskable = not self.test.nf.scalers_ and all(isinstance(self.test.models[name], SteadyEx) for name in readers)

        def cost(errors: dict[str, np.ndarray]) -> float:
            return float(np.nanmean([errors[name] / np.where(sd > 0, sd, 1) for name in readers]))

        def table(errors: dict[str, np.ndarray]) -> Tensor:
            return torch.stack([error_table((errors[name] / self.scale).reshape(-1, layout.h)) for name in names])

        clean = self.errors([], Loss.NONE)
        tables = table(clean)[:, None, None].repeat(1, len(layout.feeds) + 1, len(Loss), 1)
        policy = self.policy = {feed: {loss.name.lower(): "neutral" for loss in OUTAGES} for feed in layout.feeds}
        for loss in OUTAGES if layout.feeds else ():
            part = loss.name.lower()
            for k, feed in enumerate(layout.feeds):
                if feed in layout.history_only and loss != Loss.HISTORY:
                    continue
                tried = {}
                for method in candidates(loss, layout.cycles, feed in layout.categorical, maskable):
                    policy[feed][part] = method
                    tried[method] = self.errors([feed], loss)
                best = policy[feed][part] = min(tried, key=lambda method: cost(tried[method]))
                tables[:, k, loss] = table(tried[best])
                added = 100 * (cost(tried[best]) / max(cost(clean), 1e-12) - 1)
                self.fallbacks.append({"feed": feed, "lost": part, "fallback": best, "added_mae_percent": added})
            tables[:, -1, loss] = table(self.errors(layout.feeds, loss))
        self.tables = dict(zip(names, tables, strict=True))
