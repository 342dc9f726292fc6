"""One guarded forecast, from frames to frames."""

from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.bounds import Bounds
from nf_exorobust.forecasters import Forecast, Forecaster
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.frame_problems import frame_problems
from nf_exorobust.serving.intake import Frames, take_in
from nf_exorobust.serving.one_pass import MAX_HORIZONS
from nf_exorobust.serving.pipeline import Outcome, run
from nf_exorobust.serving.status import NO_FORECAST, NoForecastError, as_table
from nf_exorobust.serving.value_problems import value_problems

_INTERVAL_ENDS = ("-lo-", "-hi-")


def serve(
    forecaster: Forecaster, known: Calibration, frames: Frames, bounds: Bounds, levels: list[float]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """See `FeedGuard.predict`."""
    if forecaster.needs.takes_frames:
        known = known.open_to_new_labels(*frames)
    intake = take_in(forecaster, known, frames, bounds)
    outcome = run(forecaster, known, intake.series.profile, intake.request, levels)
    rows = [
        *frame_problems(intake, outcome.served, known),
        *value_problems(intake, outcome, known, forecaster.needs.gaps),
    ]
    status = as_table(rows, known.columns.id)
    if not outcome.served.any():
        reasons = status[status["action"] == NO_FORECAST].head().to_string(index=False)
        raise _refusal(
            status,
            f"No series can be forecast. Each needs its static covariates, and a good target before the period and "
            f"within {MAX_HORIZONS} horizons of its end:\n{reasons}",
        )
    published = intake.published & outcome.served[:, None]
    if not published.any():
        raise _refusal(status, "Every series is closed throughout that period. Ask for another.")

    windows = intake.request.windows
    series, step = np.nonzero(published)
    table: dict[str, Any] = {
        known.columns.id: windows.roster.ids.take(series),
        known.columns.time: windows.roster.times(series, windows.origin[series] + step),
    }
    for name in outcome.answers:
        forecast = _with_intervals(outcome, name, known)
        dtype = forecast.point.dtype
        largest = np.finfo(dtype).max
        for suffix, values in forecast.outputs.items():
            table[name + suffix] = values[published].clip(-largest, largest).astype(dtype, copy=False)
    return pd.DataFrame(table, copy=False), status


def _refusal(status: pd.DataFrame, message: str) -> NoForecastError:
    error = NoForecastError(message)
    error.status = status
    return error


def _with_intervals(outcome: Outcome, name: str, known: Calibration) -> Forecast:
    """One model's outputs: with its calibrated intervals, or if none was asked for with its own, widened to match."""
    forecast, intervals = outcome.answers[name].forecast, outcome.intervals[name]
    if not intervals:
        return known.intervals[name].widened(forecast, outcome.situation)
    extras = {suffix: values for suffix, values in forecast.extras.items() if not suffix.startswith(_INTERVAL_ENDS)}
    extras |= {f"-lo-{interval.level}": interval.low for interval in reversed(intervals)}
    extras |= {f"-hi-{interval.level}": interval.high for interval in intervals}
    return Forecast(forecast.point, extras)
