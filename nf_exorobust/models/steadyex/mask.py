"""The detector inside SteadyEx, for forecasts that no guard has checked."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nf_exorobust.detection import Detector, Timing, rows
from nf_exorobust.detection.detector import LIMITS

LEVEL_SAMPLE = 24  # rows of history from which a window's level is taken
MOST_WINDOWS = 2000  # enough to learn a panel's limits from


def _buffer_name(limit: str) -> str:
    return limit.replace(".", "_")


class FeedMask(nn.Module):
    """One set of the detector's limits, kept in the weights.

    A model is not told which series a window is from. So where the series differ in scale (`relative`), each
    window is divided by its own level, both to learn the limits and to apply them.
    """

    def __init__(self, feeds: int, input_size: int) -> None:
        super().__init__()
        self.input_size = input_size
        for limit in LIMITS:
            self.register_buffer(_buffer_name(limit), torch.zeros(1, feeds))

    def learn(self, series: Sequence[Tensor], timing: Timing, relative: bool) -> None:
        """From each series' training feeds, [T, K]."""
        pieces = [feeds.T.float().cpu().numpy() for feeds in series]
        if relative:
            size = self.input_size + timing.h
            windows = [feeds[:, start : start + size] for feeds in pieces for start in range(0, feeds.shape[1], size)]
            pieces = [self._over_own_level(window) for window in windows[:: 1 + len(windows) // MOST_WINDOWS]]
        apart = [np.pad(piece, ((0, 0), (0, 1)), constant_values=np.nan) for piece in pieces]
        is_target = np.zeros(len(pieces[0]), dtype=bool)
        self.load_state_dict(mask_state(Detector.learn([np.concatenate(apart, axis=1)], is_target, timing)))

    def forward(self, feeds: Tensor, judged: np.ndarray, timing: Timing, relative: bool) -> Tensor:
        """Which values of the raw feeds [B, K, L + H] are broken. Only the `judged` feeds [K] are checked."""
        values = feeds.detach().float().contiguous().cpu().numpy()
        if relative:
            values = self._over_own_level(values.reshape(-1, values.shape[-1])).reshape(values.shape)
        detector = Detector(torch.stack(list(self.buffers()), dim=1).float().cpu().numpy(), timing)
        problems = detector.find(values, np.zeros(len(values), dtype=int), timing.h, judged)
        return torch.from_numpy(problems > 0).to(feeds.device)

    def _over_own_level(self, x: np.ndarray) -> np.ndarray:
        """Rows [R, T] over the median size of their history, or failing that of their horizon. Zeros do not count."""
        stride = self.input_size // LEVEL_SAMPLE
        if stride % 2 == 0:  # an odd one meets more hours of the day
            stride += 1
        sample = np.abs(x[:, : self.input_size : stride])
        level = rows.quantile(np.where(sample > 0, sample, np.nan), 0.5)
        if (unknown := np.isnan(level)).any():
            whole = np.abs(x[unknown])
            level[unknown] = rows.quantile(np.where(whole > 0, whole, np.nan), 0.5)
        with np.errstate(over="ignore"):
            return x / np.nan_to_num(level, nan=1.0)[:, None]


def mask_state(detector: Detector) -> dict[str, Tensor]:
    """The state of a `FeedMask` with these limits."""
    return {_buffer_name(name): torch.tensor(limit) for name, limit in detector.named().items()}
