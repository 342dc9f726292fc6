"""What `exorobust fit` does with its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nf_exorobust.cli.files import Reading, read_for_training
from nf_exorobust.data.guard_file import check_destination


def train(files: Sequence[Path], out: Path, reading: Reading, options: dict[str, Any]) -> dict[str, Any]:
    """Call `fit` with these `options`, and save the guard. Returns a summary."""
    check_destination(out)
    df = read_for_training(files, reading, options)

    from nf_exorobust.fitting import fit  # slow, so not before the files are read

    guard = fit(df, timezone=reading.timezone, **options)
    guard.metadata["reading"] = vars(reading)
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
