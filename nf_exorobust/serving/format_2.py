"""A calibration as plain data and arrays: format 2 of a saved guard."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.detection import Detector, Timing
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.closures import Holidays
from nf_exorobust.serving.intervals import ErrorTable, Intervals
from nf_exorobust.serving.limits import Limits
from nf_exorobust.serving.profile import Profile

_PLAIN = ("input_size", "enough_history", "series", "policy", "fallbacks", "until", "blend")
_DTYPES = {"float32": np.float32, "float64": np.float64}


def pack(known: Calibration) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The JSON document and the arrays."""
    document = {name: getattr(known, name) for name in _PLAIN}
    document |= {name: asdict(getattr(known, name)) for name in ("columns", "grid", "timing", "holidays", "limits")}
    document["columns"]["dtype"] = np.dtype(known.columns.dtype).name
    document["trained"] = None if known.trained is None else asdict(known.trained)
    document["intervals"] = list(known.intervals)
    document["growth"] = [intervals.growth for intervals in known.intervals.values()]

    arrays = {f"profile.{name}": values for name, values in known.profile.arrays().items() if name != "limits"}
    arrays |= {f"limit.{name}": limit for name, limit in Detector(known.profile.limits, known.timing).named().items()}
    for number, intervals in enumerate(known.intervals.values()):
        arrays |= {f"errors.{number}.{name}": values for name, values in intervals.tables._asdict().items()}
        if intervals.stretch is not None:
            arrays[f"stretch.{number}"] = intervals.stretch
    if known.scaling is not None:
        arrays["scaling"] = known.scaling
    return document, {name: np.ascontiguousarray(values) for name, values in arrays.items()}


def unpack(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> Calibration:
    """The inverse of `pack`."""

    def group(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

    timing = _build(Timing, document["timing"])
    columns = document["columns"] | {"dtype": _DTYPES[document["columns"]["dtype"]]}
    columns["categories"] = {name: tuple(labels) for name, labels in columns["categories"].items()}
    return Calibration(
        **{name: document[name] for name in _PLAIN},
        columns=_build(Columns, columns),
        grid=_build(Grid, document["grid"]),
        timing=timing,
        holidays=_build(Holidays, document["holidays"]),
        limits=_build(Limits, document["limits"]),
        trained=None if document["trained"] is None else _build(TrainedRows, document["trained"]),
        profile=Profile(limits=Detector.of(group("limit."), timing).limits, **group("profile.")),
        scaling=arrays.get("scaling"),
        intervals={
            name: Intervals(
                ErrorTable(**group(f"errors.{number}.")), document["growth"][number], arrays.get(f"stretch.{number}")
            )
            for number, name in enumerate(document["intervals"])
        },
    )


def _build(cls: Any, saved: dict[str, Any]) -> Any:
    """A dataclass from its fields. JSON has turned its tuples into lists."""
    values = {field.name: saved[field.name] for field in fields(cls)}
    return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in values.items()})
