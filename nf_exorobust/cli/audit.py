"""`exorobust audit`."""

from typing import Annotated

from typer import Option

from nf_exorobust.cli.options import (
    Csv,
    Files,
    Folder,
    Html,
    Json,
    keep_inputs,
    split_names,
)
from nf_exorobust.cli.output import save_results, show_results, working
from nf_exorobust.cli.reading_options import Given, reads_files


@reads_files
def audit(
    folder: Folder,
    files: Files,
    html: Html = None,
    csv: Csv = None,
    faults: Annotated[str, Option(help="Suites or fault names.")] = "paper,real,feeds,sweeps,episodes",
    trusted: Annotated[str | None, Option(help="Covariates to spare, besides those trusted in fit.")] = None,
    test_size: Annotated[int | None, Option(min=1, help="Last rows to score. Default: all not trained on.")] = None,
    step_size: Annotated[int | None, Option(min=1, help="Rows between origins. Default: about 400 windows.")] = None,
    as_json: Json = False,
    *,
    reading: Given,
) -> None:
    """Score a saved guard and its model under broken feeds."""
    keep_inputs([html, csv], [*files])
    with working("faults", as_json) as progress:
        from nf_exorobust.cli.files import Wanted, load_guard

        wanted = Wanted.by(folder, reading)
        df = wanted.read_history(files, wanted.feeds)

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
