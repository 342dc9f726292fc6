"""What `exorobust fit` does with its files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nf_exorobust.data.files import Reading, Understood
from nf_exorobust.fitting import fit


def train(understood: Understood, out: Path, reading: Reading, options: dict[str, Any]) -> dict[str, Any]:
    """Call `fit` with these `options`, and save the guard with the way that its files were read. Returns a summary."""
    guard = fit(understood.frame, timezone=reading.timezone, **options)
    guard.metadata["reading"] = vars(replace(reading, events=understood.events))
    guard.metadata["spelling"] = vars(replace(understood.spelling, has_offsets=None))
    guard.save(out)

    known, chosen = guard.calibration, guard.metadata["fit"]
    return {
        "saved": str(out),
        "model": ", ".join(known.intervals),
        "series": len(known.series),
        "rows": chosen["rows"],
        "freq": known.grid.freq,
        "h": known.timing.h,
        "input_size": known.input_size,
        "val_size": chosen["val_size"],
        "steps": chosen["steps"],
        "muted": chosen["muted"],
        "blend": known.blend,
        "holes_filled": chosen["holes"],
        "fallbacks": known.fallbacks,
    }
