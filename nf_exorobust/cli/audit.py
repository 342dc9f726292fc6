"""`exorobust audit`."""

from typing import Annotated

from typer import Option

from nf_exorobust.cli.options import (
    Csv,
    DayFirst,
    Decimal,
    Encoding,
    Files,
    Folder,
    Html,
    Id,
    Json,
    Time,
    Timezone,
    keep_inputs,
    split_names,
)
from nf_exorobust.cli.output import save_results, show_results, working


def audit(
    folder: Folder,
    files: Files,
    html: Html = None,
    csv: Csv = None,
    faults: Annotated[str, Option(help="Suites or fault names.")] = "paper,real,feeds,sweeps,episodes",
    trusted: Annotated[str | None, Option(help="Covariates to spare, besides those trusted in fit.")] = None,
    test_size: Annotated[int | None, Option(min=1, help="Last rows to score. Default: all not trained on.")] = None,
    step_size: Annotated[int | None, Option(min=1, help="Rows between origins. Default: about 400 windows.")] = None,
    time: Time = None,
    ids: Id = None,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    timezone: Timezone = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Score a saved guard and its model under broken feeds."""
    keep_inputs([html, csv], [*files])
    with working("faults", as_json) as progress:
        from nf_exorobust.cli.files import Reading, Wanted, load_guard, read_history

        wanted = Wanted.by(folder, Reading(None, time, split_names(ids) or None, dayfirst, decimal, timezone, encoding))
        df = read_history(files, wanted.feeds, wanted.reading)

        from nf_exorobust.cli.scoring import audit_rows
        from nf_exorobust.report.opening import opening
        from nf_exorobust.report.verdict import verdict

        choices = split_names(faults), split_names(trusted), test_size, step_size
        results = audit_rows(load_guard(folder), df, files[0].stem, *choices, progress)
        save_results(results, html, csv)
    show_results(
        results,
        as_json,
        *opening(results),
        "",
        *verdict(results),
        "",
        results.table("mae").T.rename_axis(index=None, columns="MAE").to_string(),
    )
