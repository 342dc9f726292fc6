"""`exorobust update`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from nf_exorobust.cli.options import Files, Folder, Json
from nf_exorobust.cli.output import working
from nf_exorobust.cli.reading_options import Given, reads_files


@reads_files
def update(
    folder: Folder,
    files: Files,
    out: Annotated[Path | None, Option(help="The folder to save the new guard in. Default: DIR itself.")] = None,
    as_json: Json = False,
    *,
    reading: Given,
) -> None:
    """Take new rows into a saved guard: fine-tune briefly and recalibrate. Give the history too."""
    out = out or folder
    with working("", as_json):
        from nf_exorobust.cli.files import Wanted, load_guard, named_as_fitted
        from nf_exorobust.data.guard_file import check_destination

        check_destination(out)
        wanted = Wanted.by(folder, reading)
        df = wanted.read_history(files, [*wanted.feeds, *wanted.static])
        guard = load_guard(folder)
        guard = guard.update(named_as_fitted(df, guard))
        guard.save(out)
    done = guard.metadata["update"]
    if as_json:
        return print(json.dumps({"state": "healthy", "saved": str(out), **done}))
    print(f"Saved in {out}, with {done['new_rows']:,} new rows. The model was {done['model']}.")
    if done["mae_change_percent"] is not None:
        print(f"On the newest rows, fine-tuning changed the MAE by {done['mae_change_percent']:+.1f}%.")
    for name, count in done["left_out"].items():
        print(f"Left out {count:,} new values of {name}, which looked broken.")
