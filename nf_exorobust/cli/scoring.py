"""What `exorobust audit` does with the rows of its files."""

import pandas as pd

from nf_exorobust.cli.files import named_as_fitted
from nf_exorobust.data.holdout import long_enough, step_for
from nf_exorobust.data.holes import fill_on_grid
from nf_exorobust.data.panel import read_panel
from nf_exorobust.data.windows import as_text
from nf_exorobust.evaluation import Results, audit
from nf_exorobust.evaluation.bare import OWN_FLOOR
from nf_exorobust.evaluation.unseen import default_test_size
from nf_exorobust.models.steadyex import ChecksFeeds
from nf_exorobust.serving import FeedGuard
from nf_exorobust.serving.progress import Progress

AUDIT_WINDOWS, COSTLY_AUDIT_WINDOWS = 400, 30
DEFAULT_LEVEL = 80


def audit_rows(
    guard: FeedGuard,
    df: pd.DataFrame,
    name: str,
    faults: list[str],
    trusted: list[str],
    test_size: int | None,
    step_size: int | None,
    progress: Progress,
) -> Results:
    """Audit a saved guard on the rows that its models did not train on."""
    known, h = guard.calibration, guard.calibration.timing.h
    df = named_as_fitted(fill_on_grid(df, known.grid), guard)
    if test_size is None:
        panel = read_panel(df, known.columns, known.grid, [known.static_table()])
        forecaster, trained = guard.models_that_never_saw(panel, None, known.trained)
        test_size = default_test_size(forecaster, panel, trained)
        df = df[as_text(df[known.columns.id]).isin(long_enough(panel, test_size).roster.labels)]
    windows = COSTLY_AUDIT_WINDOWS if guard.forecaster.needs.costly else AUDIT_WINDOWS
    step_size = step_size or step_for(test_size - h, df[known.columns.id].nunique(), windows, known.timing.reach)
    floors = (
        repr(model) + OWN_FLOOR
        for model in guard.nf.models
        if isinstance(model, ChecksFeeds) and known.columns.breakable
    )
    return audit(
        guard,
        df,
        test_size,
        step_size,
        faults,
        trusted=trusted,
        floor=next(floors, None),
        level=guard.level[0] if guard.level else DEFAULT_LEVEL,
        name=name,
        progress=progress,
    )
