"""How SteadyEx trains: its optimizer, its averaged weights and its faults."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from nf_exorobust._upstream import Batch
from nf_exorobust.data.calendar import SERIES
from nf_exorobust.faults import Context, Missing
from nf_exorobust.models.steadyex import identity, variation
from nf_exorobust.models.steadyex.checked import ChecksFeeds
from nf_exorobust.training.augment import MENU, augment, menu_reach
from nf_exorobust.training.averaging import WeightAverage
from nf_exorobust.training.muon import Muon
from nf_exorobust.training.statistics import TrainingRows

TARGETS_PER_STEP = 1536  # for each member
FEWEST_WINDOWS, MOST_WINDOWS = 16, 96
WEIGHT_DECAY = 0.05
MATRIX_PACE = 2.0  # Muon's learning rate over AdamW's
WARM_UP_STEPS = 20
MOST_DROPOUT = 0.3  # at the full strength of variation
STRANGER_SHARE = 0.1  # of training windows whose series is not named, so that new series can be served
# Stale and frozen stretches are masked before the network sees them. A flag that is stuck at its mean is not.
FAULT_MENU = (*((fault, weight) for fault, weight in MENU if fault.kind not in ("stale", "frozen")), (Missing(), 1))


def windows_per_member(h: int) -> int:
    """So that a step costs about the same at any horizon."""
    return min(max(TARGETS_PER_STEP // h, FEWEST_WINDOWS), MOST_WINDOWS)


def rows_before_context(model: Any) -> int:
    """The most that a fault in training reads."""
    return max(0, menu_reach(FAULT_MENU, model.h, model.context))


def damaged(feeds: Tensor, mean: Tensor, sd: Tensor, model: Any) -> Tensor:
    """The context and horizon of the raw `feeds` [W, T, K], with a fault in some of the windows."""
    rows = model.context + model.h
    wanted = rows + rows_before_context(model)
    # A delay reads rows from before the context. Where the lookback has none, its first row stands in.
    read = feeds[:, torch.arange(feeds.shape[1] - wanted, feeds.shape[1]).clamp(min=0)]
    context = Context(model.h, model.context, model.breakable, mean, sd)
    return augment(read, model.fault_share, FAULT_MENU, model._rng, context)[:, -rows:]


class SteadyTraining(ChecksFeeds, loadable=False):
    """A constant learning rate, with a running average of the weights in place of a decay.

    So the average at any step is as good as a training that was planned to end there, and one run shows how
    long to train. Validation sees the average, and a fit ends on it.
    """

    def __init__(self, h: int, input_size: int, weight_decay: float | None = None, **kwargs: Any) -> None:
        super().__init__(h, input_size, WEIGHT_DECAY if weight_decay is None else weight_decay, **kwargs)
        self.variation_strength = 0.0
        self.average: WeightAverage | None = None

    def meet_training_rows(self, rows: TrainingRows) -> None:
        super().meet_training_rows(rows)
        real_rows = sum(int(values[:, 0].isfinite().sum()) for values in rows.series)
        chosen = self.variation
        self.variation_strength = variation.strength_for(max(real_rows, 1)) if chosen is None else chosen
        for member in self.members:
            member.dropout.p = MOST_DROPOUT * self.variation_strength

    def hide_some_identities(self, windows: Batch) -> None:
        """Give some training windows the code of an unknown series."""
        static = windows["static"]
        is_stranger = torch.rand(len(static), generator=self._rng) < STRANGER_SHARE
        static[is_stranger.to(static.device), windows["static_cols"].get_loc(SERIES)] = identity.UNKNOWN

    def configure_optimizers(self) -> Any:
        if self.brings_its_optimizer or self.optimizer_kwargs:
            return super().configure_optimizers()
        matrices = [weight for member in self.members for weight in member.matrices()]
        taken = set(map(id, matrices))
        others = [weight for weight in self.parameters() if weight.requires_grad and id(weight) not in taken]
        groups = [{"params": others}, {"params": matrices, "orthogonal": True, "lr": MATRIX_PACE * self.learning_rate}]
        optimizer = Muon(groups, self.learning_rate, self.weight_decay)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / WARM_UP_STEPS))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """During a fit: inside this block the weights are their running average."""
        self._swap_average()
        try:
            yield
        finally:
            self._swap_average()

    def _swap_average(self) -> None:
        if self.average is not None:
            self.average.swap()

    def on_train_start(self) -> None:
        self.average = WeightAverage(self.parameters())

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.average is not None:
            self.average.update()

    def on_validation_start(self) -> None:
        self._swap_average()

    def on_validation_end(self) -> None:
        self._swap_average()

    def on_train_end(self) -> None:
        self._swap_average()
        self.average = None
