"""The rows of a user's frame on which fitted models are scored."""

from dataclasses import replace

import numpy as np

from nf_exorobust.data.holdout import Holdout, long_enough, unseen_rows
from nf_exorobust.data.panel import Panel
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.forecasters import Forecaster


def default_test_size(forecaster: Forecaster, panel: Panel, trained: TrainedRows | None) -> int:
    """All the rows that follow the training rows. With under one horizon of those, `Holdout` says what is wrong."""
    return max(unseen_rows(panel, trained, forecaster.needs.input_size), forecaster.needs.h)


def hold_out(
    forecaster: Forecaster, panel: Panel, trained: TrainedRows | None, test_size: int | None, step_size: int
) -> Holdout:
    """The last `test_size` rows, or else all that follow the training rows. A bare model needs them whole."""
    h, input_size = forecaster.needs.h, forecaster.needs.input_size
    if test_size is None:
        test_size = default_test_size(forecaster, panel, trained)
        panel = panel if forecaster.needs.joint else long_enough(panel, test_size)
    holdout = Holdout(panel, h, input_size, test_size, step_size, trained)
    _refuse_holes(holdout)
    if np.isnan(holdout.truth).all():
        raise ValueError("Every test row has available_mask=0, so there is nothing to score. Raise test_size.")
    return holdout


def with_scaling(holdout: Holdout, scaling: np.ndarray | None) -> Holdout:
    """The same rows, with what `Forecaster.scaling` gave."""
    if scaling is None:
        return holdout
    return replace(holdout, panel=replace(holdout.panel, roster=replace(holdout.panel.roster, scaling=scaling)))


def scaled_before_the_test(forecaster: Forecaster, holdout: Holdout) -> Holdout:
    """The same rows, for a forecaster whose scaling must not see them."""
    if not forecaster.needs.scales_by_series:
        return holdout
    return with_scaling(holdout, forecaster.scaling(holdout.panel.roster.columns, holdout.before.real_rows()))


def _refuse_holes(holdout: Holdout) -> None:
    panel, roster = holdout.panel, holdout.panel.roster
    holes = (np.isnan(panel.values) & (panel.copies > 0)).any(axis=1)
    if bad := [name for name, has_holes in zip(roster.columns.names, holes, strict=True) if has_holes]:
        raise ValueError(f"{bad} hold missing or infinite values. Repair them with fill_holes(df).")
    series, positions = panel.series, panel.positions
    is_read = positions >= holdout.origins[series, 0] - holdout.input_size
    if len(broken := np.flatnonzero(is_read & (panel.copies != 1))):
        row = broken[0]
        raise ValueError(
            f"Series {roster.ids[series[row]]!r} has {panel.copies[row]} rows for "
            f"{roster.times(series[row], positions[row])[0]}, so its rows are not one step of "
            f"freq={roster.grid.freq!r} apart. Repair gaps and repeats with fill_holes(df)."
        )
