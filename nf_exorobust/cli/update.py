"""`exorobust update`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from nf_exorobust.cli.options import DayFirst, Decimal, Encoding, Files, Folder, Id, Json, Time, Timezone, split_names
from nf_exorobust.cli.output import working


def update(
    folder: Folder,
    files: Files,
    out: Annotated[Path | None, Option(help="The folder to save the new guard in. Default: DIR itself.")] = None,
    time: Time = None,
    ids: Id = None,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Take new rows into a saved guard: fine-tune briefly and recalibrate. Give the history too."""
    out = out or folder
    with working("", as_json):
        from nf_exorobust.cli.files import Reading, Wanted, load_guard, named_as_fitted, read_history
        from nf_exorobust.data.guard_file import check_destination

        check_destination(out)
        wanted = Wanted.by(folder, Reading(None, time, split_names(ids) or None, dayfirst, decimal, timezone, encoding))
        df = read_history(files, [*wanted.feeds, *wanted.static], wanted.reading)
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
