"""The pipeline's fourth step: ask a forecaster, again and again if the period lies beyond its horizon."""

from typing import NamedTuple

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.windows import Windows
from nf_exorobust.detection import Timing
from nf_exorobust.forecasters import Forecast, Forecaster
from nf_exorobust.serving.repair import seasonal_naive


class Answer(NamedTuple):
    """One model's forecasts of B windows."""

    forecast: Forecast  # [B, ahead]; NaN on the rows that were not asked for
    failed: np.ndarray  # where the model gave no finite forecast, so that a seasonal naive one stands in, [B]


def roll(member: Forecaster, windows: Windows, lag: np.ndarray, asked: np.ndarray, timing: Timing) -> dict[str, Answer]:
    """Forecast the `asked` [B] rows ahead, starting `lag` [B] rows earlier, after the last good target.

    Each pass reads the forecasts of those before it as history.
    """
    if windows.ahead == timing.h and not lag.any() and asked.all():
        return _ask(member, windows, timing)
    chosen = np.flatnonzero((asked > 0) | member.needs.joint)
    start, stop = windows.behind - lag, windows.behind + asked
    first_pass = _ask(member, _pass_at(windows.take(chosen), start[chosen], member), timing)
    return {
        name: _roll_on(member, name, answer, windows, _Span(chosen, start, stop), timing)
        for name, answer in first_pass.items()
    }


class _Span(NamedTuple):
    chosen: np.ndarray  # the windows of the first pass
    start: np.ndarray  # each window's first row to forecast
    stop: np.ndarray  # and the row after its last


def _roll_on(member: Forecaster, name: str, answer: Answer, windows: Windows, span: _Span, timing: Timing) -> Answer:
    windows = windows.with_values(windows.values.copy())
    outputs = answer.forecast.map(lambda values: np.full(windows.present.shape, np.nan, values.dtype))
    failed = np.zeros(len(windows), dtype=bool)
    chosen, origin, done = span.chosen, span.start, span.start
    while True:
        rows = origin[chosen, None] + np.arange(timing.h)
        is_new = rows >= done[chosen, None]
        cells = np.broadcast_to(chosen[:, None], rows.shape)[is_new], rows[is_new]
        for suffix, values in answer.forecast.outputs.items():
            outputs.outputs[suffix][cells] = values[is_new]
        windows.values[:, TARGET][cells] = answer.forecast.point[is_new]
        failed[chosen] |= answer.failed

        done = origin + timing.h
        unfinished = (done < span.stop) & (span.stop > windows.behind)
        if not unfinished.any():
            return Answer(outputs.map(lambda values: values[:, windows.behind :]), failed)
        # The last pass ends where the period does, so that it reads no feed from beyond it.
        origin = np.where(unfinished, np.minimum(done, span.stop - timing.h), origin)
        chosen = np.flatnonzero(unfinished | member.needs.joint)
        answer = _ask(member, _pass_at(windows.take(chosen), origin[chosen], member), timing)[name]


def _pass_at(windows: Windows, origin: np.ndarray, member: Forecaster) -> Windows:
    one_pass = windows.around(origin, member.needs.input_size, member.needs.h)
    one_pass.values[:, ~windows.columns.known_ahead, one_pass.behind :] = np.nan
    return one_pass


def _ask(member: Forecaster, windows: Windows, timing: Timing) -> dict[str, Answer]:
    return {name: _made_finite(forecast, windows, timing) for name, forecast in member.predict(windows).items()}


def _made_finite(forecast: Forecast, windows: Windows, timing: Timing) -> Answer:
    outputs = np.stack(list(forecast.outputs.values()))  # [output, B, H]
    is_finite = np.isfinite(outputs).all(axis=(0, 2))
    failed = np.asarray(~is_finite)
    if not failed.any():
        return Answer(forecast, failed)
    y = np.where(windows.present, windows.values[:, TARGET], np.nan)
    naive = seasonal_naive(y, timing)[:, windows.behind :]
    return Answer(forecast.map(lambda values: np.where(failed[:, None], naive, values)), failed)
