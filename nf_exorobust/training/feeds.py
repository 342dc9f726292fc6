"""How a model's covariates are scaled, damaged and dropped. Shared by the mixin and our own models."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from nf_exorobust._upstream import BaseModel, Batch, register_model
from nf_exorobust.data.frames import listed
from nf_exorobust.faults import Context
from nf_exorobust.training.augment import MENU, augment, menu_reach
from nf_exorobust.training.fitting import LeanFit
from nf_exorobust.training.scaled_feeds import quickest_index, with_flat_feeds_rescaled, within_limit
from nf_exorobust.training.statistics import ColumnStatistics, TrainingRows, training_rows
from nf_exorobust.training.windows import LazyRows

_HUGE = 1e6  # standard deviations; its square still fits a float32
PAPER_RATE = 0.3
DEFAULT_FAULT_SHARE = 0.4


def _rate(value: Any, argument: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1:
        raise ValueError(f"{argument} must be a number from 0 up to but not including 1, got {value!r}. Try 0.3.")
    return float(value)


class FeedTraining(LeanFit):
    """Raw-unit scaling, exogenous dropout and fault training. `ExoDropoutMixin` documents the arguments."""

    FAULT_MENU = MENU

    def __init_subclass__(cls, loadable: bool = True, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if loadable and issubclass(cls, BaseModel):
            register_model(cls.__name__, cls)

    def __init__(
        self: Any,
        *args: Any,
        exo_dropout: float | Mapping[str, float] | None = None,
        exo_faults: bool | float = False,
        trusted: Sequence[str] | None = None,
        exo_exempt: Sequence[str] | None = None,
        exo_split_masks: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if exo_dropout is None:  # fault training has outages of its own, and both at once cost clean accuracy
            exo_dropout = 0.0 if exo_faults else PAPER_RATE
        self.exo_dropout, self.exo_faults = exo_dropout, exo_faults
        self.exo_exempt = list(dict.fromkeys([*listed(trusted), *listed(exo_exempt)]))
        self.exo_split_masks = exo_split_masks
        self.feeds = list(dict.fromkeys([*self.futr_exog_list, *self.hist_exog_list]))
        self.numeric_feeds = [name for name in self.feeds if name not in self.cat_exog_list]

        if isinstance(exo_dropout, Mapping):
            rates = {name: _rate(rate, "exo_dropout") for name, rate in exo_dropout.items()}
        else:
            rates = dict.fromkeys(self.feeds, _rate(exo_dropout, "exo_dropout"))
        if unknown := [name for name in [*rates, *self.exo_exempt] if name not in self.feeds]:
            raise ValueError(f"exo_dropout, trusted and exo_exempt name {unknown}, but the feeds are {self.feeds}.")
        self.drop_rates = [0.0 if name in self.exo_exempt else rates.get(name, 0.0) for name in self.feeds]
        if isinstance(exo_faults, bool):
            self.fault_share = DEFAULT_FAULT_SHARE if exo_faults else 0.0
        else:
            self.fault_share = _rate(exo_faults, "exo_faults")

        self.statistics = ColumnStatistics(1 + len(self.numeric_feeds))  # the target, then the feeds
        self.has_statistics = False
        self._rng = torch.Generator()

    @property
    def scales_by_window(self: Any) -> bool:
        """Whether `scaler_type` is one of the library's window scalers."""
        return self.scaler.scaler_type not in (None, "identity")

    @property
    def neutral(self: Any) -> float:
        """The scaled value of a feed that says nothing. Zero would be the lookback's minimum under `minmax`."""
        return 0.5 if self.scaler.scaler_type == "minmax" else 0.0

    def on_fit_start(self: Any) -> None:
        super().on_fit_start()
        self._rng.manual_seed(self.random_seed + 1)  # not the global stream, which samples the windows
        dataset = self.trainer.datamodule.dataset
        columns = [dataset.temporal_cols[dataset.y_idx], *self.numeric_feeds]
        self.meet_training_rows(training_rows(dataset, columns, self.val_size + self.test_size))

    def meet_training_rows(self: Any, rows: TrainingRows) -> None:
        """Trained weights keep the scaling that they were trained under, unless these are other data altogether."""
        if not (self.has_statistics and self.statistics.describes(rows.series)):
            self.learn_statistics(rows)
        self.has_statistics = True

    def learn_statistics(self: Any, rows: TrainingRows) -> None:
        """Hook: learn what scales the columns."""
        self.statistics.fit(rows.series)

    def _load_from_state_dict(self: Any, *args: Any) -> None:
        super()._load_from_state_dict(*args)  # type: ignore[misc]
        self.has_statistics = True

    def scale_windows(self: Any, windows: Batch, y_idx: int) -> Batch:
        columns = windows["temporal_cols"]
        at = [y_idx, *map(columns.get_loc, self.numeric_feeds)]
        values = windows["temporal"][:, :, quickest_index(at)]  # [W, L + H, 1 + K, N]
        masked = windows["temporal"][:, :, columns.get_loc("available_mask"), None] == 0
        padded = masked & (values == 0)
        values = values.nan_to_num(math.nan, posinf=math.nan, neginf=math.nan).masked_fill_(padded, math.nan)
        if self.training and self.fault_share and self.numeric_feeds:
            values[:, :, 1:] = self._damaged(values, windows["source"], at)
        self.scale_values(windows, at, values, masked, padded)
        return windows

    def scale_values(self: Any, windows: Batch, at: list[int], values: Tensor, masked: Tensor, padded: Tensor) -> None:
        """Hook: write the scaled `values` [W, L + H, 1 + K, N], in which NaN is no value, into the columns `at`."""
        temporal, y_idx, feeds_at = windows["temporal"], at[0], quickest_index(at[1:])
        unseen = masked[:, : self.input_size]
        history = values[:, : self.input_size].masked_fill(unseen, math.nan)
        loc, scale = self.statistics(history)
        feeds, feed_loc, feed_scale = values[:, :, 1:], loc[:, :, 1:], scale[:, :, 1:]
        if not self.scales_by_window:
            temporal[:, :, feeds_at] = ((feeds - feed_loc) / feed_scale).nan_to_num(0.0).clamp(-_HUGE, _HUGE)
            return self.scale_plain_target(windows, y_idx, history[:, :, :1], loc[:, :, :1], scale[:, :, :1])

        padded = padded[:, :, 1:]
        feeds = torch.where(feeds.isnan(), feed_loc, feeds)
        temporal[:, :, feeds_at] = feeds.masked_fill(padded, 0.0)
        self.stock_scaling(windows, y_idx)
        seen = (~unseen).to(feeds)
        scaled = with_flat_feeds_rescaled(temporal[:, :, feeds_at], feeds, seen, feed_scale, self.neutral)
        temporal[:, :, feeds_at] = within_limit(scaled.nan_to_num(self.neutral), padded)

    def scale_plain_target(self, windows: Batch, y_idx: int, history: Tensor, loc: Tensor, scale: Tensor) -> None:
        """Hook: scale the target under `scaler_type="identity"`. A stock model's target is left as it is."""
        self.scale_target(windows, y_idx, torch.zeros_like(loc), torch.ones_like(scale))

    def _damaged(self: Any, values: Tensor, source: Any, at: list[int]) -> Tensor:
        feeds = values[:, :, 1:]
        reach = menu_reach(self.FAULT_MENU, self.h, self.input_size)
        lazy = isinstance(source, LazyRows)
        before = source.gather(source.last, reach)[:, :, at[1:]] if lazy else feeds[:, :1].expand(-1, reach, -1, -1)
        before = torch.where(feeds[:, :1].isnan(), math.nan, before)  # padding precedes padding

        def by_series(x: Tensor) -> Tensor:  # [W, T, K, N] -> [W * N, T, K]
            return x.permute(0, 3, 1, 2).flatten(0, 1)

        mean, sd = (by_series(stat[:, :, 1:]) for stat in self.statistics(values[:, : self.input_size]))
        context = Context(self.h, self.input_size, self.numeric_feeds, mean, sd)
        damaged = augment(
            by_series(torch.cat([before, feeds], 1)), self.fault_share, self.FAULT_MENU, self._rng, context
        )
        damaged = damaged[:, reach:].unflatten(0, (len(feeds), -1)).permute(0, 2, 3, 1)
        exempt = torch.tensor([name in self.exo_exempt for name in self.numeric_feeds], device=feeds.device)
        return torch.where(exempt[:, None], feeds, damaged)

    def mask_feeds(self: Any, hist: Tensor | None, futr: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        """Section 3.5: x * m / (1 - p), about the neutral value, with one m per window and feed."""
        stream = futr if futr is not None else hist
        if stream is None or not self.training or not any(self.drop_rates):
            return hist, futr
        rates = torch.tensor(self.drop_rates)
        draws = torch.rand(len(stream), 1 + self.exo_split_masks, len(rates), generator=self._rng)
        factors = ((draws >= rates) / (1 - rates)).to(stream).expand(-1, 2, -1)  # [W, history and horizon, feed]
        past_only = torch.stack([factors[:, 0], torch.ones_like(factors[:, 0])], 1)
        return (
            self._drop(hist, past_only, self.hist_exog_list, self.hist_cat_exog_list, self.hist_cat_embeddings),
            self._drop(futr, factors, self.futr_exog_list, self.futr_cat_exog_list, self.futr_cat_embeddings),
        )

    def _drop(self: Any, x: Tensor | None, factors: Tensor, names: list[str], cats: list[str], tables: Any) -> Any:
        if x is None:
            return None
        # The library puts numeric channels first, then one embedding block per categorical.
        channels = [name for name in names if name not in cats]
        numeric = len(channels)
        channels += [name for name, table in zip(cats, tables, strict=True) for _ in range(table.embedding_dim)]
        x = x.movedim(1, -1) if self.MULTIVARIATE else x.unsqueeze(2)  # [W, T, N, channel]
        in_horizon = torch.arange(x.shape[1], device=x.device) >= self.input_size - self.RECURRENT
        factors = factors[:, :, [self.feeds.index(name) for name in channels]]
        factor = factors.index_select(1, in_horizon.long()).unsqueeze(2)
        dropped = self.drop_numeric(x[..., :numeric], factor[..., :numeric])
        x = torch.cat([dropped, x[..., numeric:] * factor[..., numeric:]], -1) if cats else dropped
        return x.movedim(-1, 1) if self.MULTIVARIATE else x.squeeze(2)

    def drop_numeric(self, x: Tensor, factor: Tensor) -> Tensor:
        """Hook: apply dropout's factors, which are 0 for a dropped feed, to scaled numeric feeds."""
        return self.neutral + (x - self.neutral) * factor

    def unknown_is_dropped(self: Any, embedding: torch.nn.Embedding) -> bool:
        tables = [*self.hist_cat_embeddings, *self.futr_cat_embeddings]
        names = [*self.hist_cat_exog_list, *self.futr_cat_exog_list]
        return any(t is embedding and self.drop_rates[self.feeds.index(n)] for t, n in zip(tables, names, strict=True))
