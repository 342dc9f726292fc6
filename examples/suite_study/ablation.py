"""SteadyEx less one part at a time. Each variant is a model class that `fit` takes."""

from typing import Any

import torch
from torch import Tensor, nn

from nf_exorobust import SteadyEx
from nf_exorobust.data.calendar import SERIES, is_supplied


class Whole(SteadyEx):
    pass


class NoVariation(SteadyEx):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, variation=0.0)


class NoFaultTraining(SteadyEx):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings | {"exo_faults": False, "exo_dropout": 0.0})


class NoCalendar(SteadyEx):
    def __init__(self, **settings: Any) -> None:
        own = {
            role: [n for n in settings.get(role, []) if not is_supplied(n)] for role in ("futr_exog_list", "trusted")
        }
        super().__init__(**settings | own)


class NoIdentity(SteadyEx):
    def __init__(self, **settings: Any) -> None:
        static = [name for name in settings.get("stat_exog_list", []) if name != SERIES]
        super().__init__(**settings | {"stat_exog_list": static, "series": None})


class NoShutdowns(SteadyEx):
    def learn_statistics(self, rows: Any) -> None:
        super().learn_statistics(rows)
        self.shutdowns.closed_at.fill_(torch.nan)


class AdamW(SteadyEx):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, optimizer=torch.optim.AdamW, optimizer_kwargs={"weight_decay": 0.05})


class _ResponseAsItIs(nn.Module):
    def forward(self, regressors: Tensor, response: Tensor, y: Tensor, known: Tensor) -> Tensor:
        return response.expand(2, -1, -1)


class NoRegression(SteadyEx):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for member in self.members:
            member.ridge = _ResponseAsItIs()


class NoMuting(SteadyEx):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings | {"muted": None})


class NoRealignment(SteadyEx):
    def learn_statistics(self, rows: Any) -> None:
        super().learn_statistics(rows)
        self.read_feeds.realign.enough_evidence.fill_(torch.inf)


class NoSmoothing(SteadyEx):
    def learn_statistics(self, rows: Any) -> None:
        super().learn_statistics(rows)
        self.read_feeds.denoise.roughest.fill_(torch.inf)


FOR_CLEAN_FEEDS = (NoVariation, NoCalendar, NoIdentity, NoShutdowns, AdamW, NoRegression, NoMuting)
FOR_BROKEN_FEEDS = (Whole, NoFaultTraining, NoRealignment, NoSmoothing)
