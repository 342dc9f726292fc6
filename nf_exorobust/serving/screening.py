"""Find the broken values among rows that are to be learned from."""

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.panel import Panel
from nf_exorobust.detection import Detector, Problem
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.findings import examine
from nf_exorobust.serving.pipeline import backtest_request
from nf_exorobust.serving.strays import STRAY_ROWS


def up_to_the_last_target(panel: Panel, far: int) -> Panel:
    """Each series' rows between its first and last real target.

    One or two last targets that come over `far` rows after the others do not count: their date may be mistyped, and
    every row before it would then pass for seen. If they are real, a later update takes them in.
    """
    is_real = panel.available & ~np.isnan(panel.values[TARGET])
    for own in np.split(is_real, panel.starts[1:]):
        last_rows = np.flatnonzero(own)[-STRAY_ROWS - 1 :]
        if len(gaps := np.flatnonzero(np.diff(last_rows) > far)):
            own[last_rows[gaps[0]] + 1 :] = False
    return panel.between_first_and_last(is_real)


def broken_values(panel: Panel, known: Calibration) -> np.ndarray:
    """Where the detector finds fault, [1 + K, R]. `known` has a profile for each series of `panel`, in order.

    It reads windows as long as those of serving, which overlap by half, and judges the later half of each.
    """
    behind = known.rows_remembered
    stride = max(behind // 2, 1)
    counts = np.ceil(panel.sizes / stride).astype(int)
    series = np.arange(len(counts)).repeat(counts)
    strides_back = np.concatenate([np.arange(count) for count in counts])
    ends = panel.ends[series] - stride * strides_back
    request = backtest_request(panel, panel.windows(series, ends, behind, ahead=0), known, known.profile)
    problems = examine(request, Detector(known.profile.limits, known.timing), known.input_size).problems
    return painted(panel, series, ends - stride, problems[..., -stride:] > Problem.MISSING)


def painted(panel: Panel, series: np.ndarray, start: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Flags [B, 1 + K, T], whose rows begin at `start` [B] in each of `series` [B], on the panel's: [1 + K, R]."""
    window, column, step = np.nonzero(flags)
    offset = (start - panel.first[series])[window] + step
    is_inside = (offset >= 0) & (offset < panel.sizes[series[window]])
    on_the_panel = np.zeros(panel.values.shape, dtype=bool)
    on_the_panel[column[is_inside], (panel.starts[series[window]] + offset)[is_inside]] = True
    return on_the_panel
