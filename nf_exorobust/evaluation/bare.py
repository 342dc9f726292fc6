"""Forecasts of the test windows by models that no guard protects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nf_exorobust._upstream.fitted import conformal_offsets
from nf_exorobust.data.windows import Windows
from nf_exorobust.evaluation.damage import Damage, as_one
from nf_exorobust.evaluation.episodes import Served
from nf_exorobust.evaluation.probing import Ignored, probe
from nf_exorobust.evaluation.scoring import Entry
from nf_exorobust.faults import Fault
from nf_exorobust.forecasters import Forecast, Forecaster, NeuralForecaster
from nf_exorobust.forecasters.protocol import Interval
from nf_exorobust.models import MODELS, Chronos
from nf_exorobust.models.steadyex import ChecksFeeds
from nf_exorobust.serving.blend import BLEND, blended

OWN_FLOOR = " without feeds"


@dataclass(frozen=True, eq=False)
class BareModels:
    """A forecaster's models on the windows of `damage`, with their interval nearest to `level`.

    With weights in `blend`, their `Blend` is one more.
    """

    forecaster: Forecaster
    damage: Damage
    level: float
    blend: Mapping[str, float] = field(default_factory=dict)

    @property
    def readers(self) -> list[Forecaster]:
        """The members that read feeds."""
        return [member for member in self.forecaster.members if member.needs.columns.feeds]

    @property
    def steady(self) -> dict[str, NeuralForecaster]:
        """The members that are a `SteadyEx`, by the name of their own forecast without feeds."""
        members = [member for member in self.forecaster.members if isinstance(member, NeuralForecaster)]
        return {repr(one.models[0]) + OWN_FLOOR: one for one in members if isinstance(one.models[0], ChecksFeeds)}

    def clean(self) -> dict[str, Entry]:
        """Every model's forecasts of the untouched windows."""
        if isinstance(self.forecaster, NeuralForecaster):
            return self._for_scoring(self.forecaster.cross_validate(self.damage.holdout))
        return self._forecast(self.forecaster.members, None)

    def under(self, fault: Fault) -> dict[str, Entry]:
        """The forecasts of the models that read feeds."""
        return self._forecast(self.readers, fault)

    def serve(self, windows: Windows) -> Served:
        """The point forecasts of any windows."""
        forecasts: dict[str, Forecast] = {}
        for member in self.readers:
            forecasts |= member.predict(self.damage.unguarded(windows, member.needs.gaps))
        return Served({name: forecast.point for name, forecast in self._with_blend(forecasts).items()}, named=None)

    def own_floor(self, name: str) -> Entry:
        """One of the forecasts that `steady` names."""
        member = self.steady[name]
        with member.models[0].without_feeds():
            return self._forecast([member], None)[name.removesuffix(OWN_FLOOR)]

    def ignored(self) -> dict[str, Ignored]:
        """For each model that reads feeds."""
        blend = {BLEND: Ignored()} if self.blend and self.readers else {}
        return blend | probe(self.readers, self.damage.holdout)

    def facts(self, name: str) -> dict[str, Any]:
        """The columns of `Results.scores` that describe one model."""
        if not isinstance(self.forecaster, NeuralForecaster) or (self.blend and name == BLEND):
            return {"architecture": name, "exo_dropout": 0.0, "exo_faults": 0.0, "seed": 0}
        model = next(model for model in self.forecaster.models if repr(model) == name)
        ours = (*MODELS.values(), Chronos)
        published = (
            cls for cls in type(model).__mro__ if cls in ours or cls.__module__.startswith("neuralforecast.models")
        )
        return {
            "architecture": next(published, type(model)).__name__,
            "exo_dropout": max(getattr(model, "drop_rates", None) or [0.0]),
            "exo_faults": getattr(model, "fault_share", 0.0),
            "seed": model.random_seed,
        }

    def _forecast(self, members: Sequence[Forecaster], fault: Fault | None) -> dict[str, Entry]:
        parts: dict[str, list[Forecast]] = {}
        for windows in self.damage.chunks(fault) if members else ():
            for member in members:
                for name, forecast in member.predict(self.damage.unguarded(windows, member.needs.gaps)).items():
                    parts.setdefault(name, []).append(forecast.map(lambda part: as_one(self.damage.holdout, [part])))
        return self._for_scoring({name: Forecast.join(chunks, axis=1) for name, chunks in parts.items()})

    def _with_blend(self, forecasts: dict[str, Forecast]) -> dict[str, Forecast]:
        if self.blend and forecasts.keys() >= self.blend.keys():
            return forecasts | {BLEND: blended(forecasts, self.blend)}
        return forecasts

    def _for_scoring(self, forecasts: dict[str, Forecast]) -> dict[str, Entry]:
        return {
            name: Entry(forecast.point, forecast.interval(self.level) or self._conformal(name, forecast.point))
            for name, forecast in self._with_blend(forecasts).items()
        }

    def _conformal(self, name: str, point: np.ndarray) -> Interval | None:
        """The library's own interval, for models that were fitted with `prediction_intervals`."""
        if not isinstance(self.forecaster, NeuralForecaster):
            return None
        offsets = conformal_offsets(self.forecaster.nf, name, self.damage.holdout.panel.roster.labels, self.level)
        if offsets is None:
            return None
        low, high = np.moveaxis(offsets[:, None], -1, 0)
        return Interval(point + low, point + high, self.level)
