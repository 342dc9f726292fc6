"""A calibration as plain data and arrays, and back."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from nf_exorobust.data.columns import Columns
from nf_exorobust.data.grid import Grid
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.detection import Detector, Timing
from nf_exorobust.serving.calibration import Calibration, instant_of
from nf_exorobust.serving.closures import Holidays
from nf_exorobust.serving.evidence import Evidence
from nf_exorobust.serving.intervals import Intervals
from nf_exorobust.serving.intervals.pattern import Pattern
from nf_exorobust.serving.intervals.table import ScoreTable
from nf_exorobust.serving.intervals.widening import Widening
from nf_exorobust.serving.left_out import Stretch
from nf_exorobust.serving.limits import Limits
from nf_exorobust.serving.oddness import nothing_usual
from nf_exorobust.serving.older_intervals import from_error_tables
from nf_exorobust.serving.profile import Profile

_PLAIN = ("input_size", "enough_history", "series", "policy", "fallbacks", "until", "blend")
_SINCE_FORMAT_3 = ("look_back", "rows_learned")
_DTYPES = {"float32": np.float32, "float64": np.float64}


def pack(known: Calibration) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The JSON document and the arrays."""
    document = {name: getattr(known, name) for name in (*_PLAIN, *_SINCE_FORMAT_3)}
    document |= {name: asdict(getattr(known, name)) for name in ("columns", "grid", "timing", "holidays", "limits")}
    document["columns"]["dtype"] = np.dtype(known.columns.dtype).name
    document["trained"] = None if known.trained is None else asdict(known.trained)
    document["left_out"] = known.left_out
    document["evidence"] = None if known.evidence is None else asdict(known.evidence)
    document["intervals"] = {
        name: {"uses_quantiles": own.uses_quantiles, "is_sure": own.pattern.is_sure_at_limits, "rows": own.table.rows}
        for name, own in known.intervals.items()
    }

    arrays = {f"profile.{name}": values for name, values in known.profile.arrays().items() if name != "limits"}
    arrays |= {f"limit.{name}": limit for name, limit in Detector(known.profile.limits, known.timing).named().items()}
    for number, own in enumerate(known.intervals.values()):
        arrays |= {f"widening.{number}.{name}": values for name, values in vars(own.widening).items()}
        arrays[f"by_part.{number}"], arrays[f"by_height.{number}"] = own.pattern.by_part, own.pattern.by_height
        arrays[f"scores.{number}"] = own.table.quantiles
    if known.scaling is not None:
        arrays["scaling"] = known.scaling
    return document, {name: np.ascontiguousarray(values) for name, values in arrays.items()}


def unpack(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> Calibration:
    """The inverse of `pack`. A guard of format 2 does not look back until it is calibrated again."""
    is_old = document["format_version"] == 2
    profile, grid = _group(arrays, "profile."), _build(Grid, document["grid"])
    if is_old:
        profile["usual"] = nothing_usual(profile["neutral"].shape)
        profile["last_row"] = np.full(len(document["series"]), instant_of(document["until"], grid))
    timing = _build(Timing, document["timing"])
    columns = document["columns"] | {"dtype": _DTYPES[document["columns"]["dtype"]]}
    columns["categories"] = {name: tuple(labels) for name, labels in columns["categories"].items()}
    return Calibration(
        **{name: document[name] for name in _PLAIN},
        **{name: document.get(name, 0) for name in _SINCE_FORMAT_3},
        columns=_build(Columns, columns),
        grid=grid,
        timing=timing,
        holidays=_build(Holidays, document["holidays"]),
        limits=_build(Limits, document["limits"]),
        trained=None if document["trained"] is None else _build(TrainedRows, document["trained"]),
        profile=Profile(limits=Detector.of(_group(arrays, "limit."), timing).limits, **profile),
        scaling=arrays.get("scaling"),
        intervals=_older_intervals(document, arrays) if is_old else _intervals(document, arrays),
        left_out=[Stretch(*saved) for saved in document.get("left_out", [])],
        evidence=_build(Evidence, document["evidence"]) if document.get("evidence") else None,
    )


def _intervals(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Intervals]:
    return {
        name: Intervals(
            saved["uses_quantiles"],
            Pattern(arrays[f"by_part.{number}"], arrays[f"by_height.{number}"], saved["is_sure"]),
            Widening(**_group(arrays, f"widening.{number}.")),
            ScoreTable(arrays[f"scores.{number}"], saved["rows"]),
        )
        for number, (name, saved) in enumerate(document["intervals"].items())
    }


def _older_intervals(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Intervals]:
    return {
        name: from_error_tables(**_group(arrays, f"errors.{number}."), growth=document["growth"][number])
        for number, name in enumerate(document["intervals"])
    }


def _group(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def _build(cls: Any, saved: dict[str, Any]) -> Any:
    """A dataclass from its fields. JSON has turned its tuples into lists."""
    values = {field.name: saved[field.name] for field in fields(cls)}
    return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in values.items()})
