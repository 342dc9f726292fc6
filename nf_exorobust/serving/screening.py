"""Take the broken values out of rows that are to be learned from."""

from dataclasses import replace

import numpy as np

from nf_exorobust.data.panel import Panel
from nf_exorobust.detection import Detector, Problem
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.serving.findings import examine
from nf_exorobust.serving.pipeline import backtest_request
from nf_exorobust.serving.profile import Profile


def screened(panel: Panel, known: Calibration, profile: Profile) -> Panel:
    """With holes where the detector finds fault. It sees as much of a row's past as it does in serving."""
    behind = known.rows_remembered
    stride = max(behind // 2, 1)
    counts = -(-panel.sizes // stride)
    series = np.arange(len(counts)).repeat(counts)
    back = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    ends = panel.ends[series] - stride * back
    request = backtest_request(panel, panel.windows(series, ends, behind, ahead=0), known, profile)
    problems = examine(request, Detector(profile.limits, known.timing), known.input_size).problems
    return with_holes(panel, series, ends - stride, problems[..., -stride:] > Problem.MISSING)


def with_holes(panel: Panel, series: np.ndarray, start: np.ndarray, is_broken: np.ndarray) -> Panel:
    """With holes where `is_broken` [B, 1 + K, T], whose rows begin at `start` [B] in each of `series` [B]."""
    window, column, step = np.nonzero(is_broken)
    offset = (start - panel.first[series])[window] + step
    is_inside = (offset >= 0) & (offset < panel.sizes[series[window]])
    values = panel.values.copy()
    values[column[is_inside], (panel.starts[series[window]] + offset)[is_inside]] = np.nan
    return replace(panel, values=values)
