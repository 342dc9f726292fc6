"""The one detector: every check, with its limits for each series and column."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from nf_exorobust.detection.check import Check, Problem, Timing
from nf_exorobust.detection.frozen import FrozenCheck
from nf_exorobust.detection.jumps import JumpCheck
from nf_exorobust.detection.normal import Normal
from nf_exorobust.detection.repeats import RepeatCheck, without_fillers
from nf_exorobust.detection.sentinels import SentinelCheck, without_sentinels
from nf_exorobust.detection.shrunk import ShrunkCheck
from nf_exorobust.detection.units import UnitCheck
from nf_exorobust.detection.zeros import ZeroFillCheck

# In this order. What one check finds is hidden from the later ones.
CHECKS: dict[str, type[Check]] = {
    "sentinel": SentinelCheck,
    "zero_fill": ZeroFillCheck,
    "unit": UnitCheck,
    "frozen": FrozenCheck,
    "repeat": RepeatCheck,
    "shrunk": ShrunkCheck,
    "jump": JumpCheck,
}
LIMITS = tuple(f"{name}.{field.name}" for name, check in CHECKS.items() for field in fields(check))
# Short series show few of their habits, so these are at least what is common among all the series.
SHARED_LIMITS = ("zero_fill.zeros", "frozen.ties", "repeat.copies")
COMMON = 0.9  # the quantile over series: what a tenth of them do, any may
VALUES_PER_PASS = 4_000_000


@dataclass(frozen=True, eq=False)
class Detector:
    """Finds broken values in windows.

    Attributes:
        limits: The checks' fields in the order of `LIMITS`, for N series and C columns: [N, limit, C].
        timing: The rhythm of the data.
    """

    limits: np.ndarray
    timing: Timing

    @classmethod
    def learn(cls, series: Sequence[np.ndarray], is_target: np.ndarray, timing: Timing) -> Detector:
        """Learn from each series' healthy values [C, T], in which NaN is no value."""
        limits = np.empty((len(series), len(LIMITS), len(is_target)), dtype=np.float32)
        for group in _similar_lengths(series):
            past = _stack([series[number] for number in group])
            learned = _learn_limits(past, np.tile(is_target, len(group)), timing)
            limits[group] = learned.reshape(len(LIMITS), len(group), -1).swapaxes(0, 1)
        each_alone = cls(limits, timing)
        return each_alone.allowing_what_is_common_in(panel=each_alone)

    @classmethod
    def of(cls, named: dict[str, np.ndarray], timing: Timing) -> Detector:
        """The inverse of `named`."""
        return cls(np.stack([named[name] for name in LIMITS], axis=1).astype(np.float32), timing)

    def named(self) -> dict[str, np.ndarray]:
        """Each limit [N, C] by its name."""
        return dict(zip(LIMITS, self.limits.swapaxes(0, 1), strict=True))

    def allowing_what_is_common_in(self, panel: Detector) -> Detector:
        """This detector, allowing any run that is common among the series of `panel`."""
        named, theirs = self.named(), panel.named()
        for name in SHARED_LIMITS:
            named[name] = np.maximum(named[name], np.quantile(theirs[name], COMMON, axis=0, method="lower"))
        return Detector.of(named, self.timing)

    def find(self, values: np.ndarray, series: np.ndarray, ahead: int, judged: np.ndarray) -> np.ndarray:
        """The `Problem` of each value, [B, C, T].

        Args:
            values: Windows, [B, C, T].
            series: The series of each, [B].
            ahead: How many of the last rows are the horizon.
            judged: The columns to check, [C]. The others can only be missing.
        """
        problems = Problem.MISSING.where(np.isnan(values))
        if not judged.any():
            return problems
        chosen = slice(None) if judged.all() else judged
        x = values[:, chosen].astype(np.float32, copy=False).reshape(-1, values.shape[-1])
        by_row = Detector(self.limits[series][:, :, chosen], self.timing).named()
        for name, kind in CHECKS.items():
            check = kind(**{field.name: by_row[f"{name}.{field.name}"].ravel() for field in fields(kind)})
            with np.errstate(over="ignore", invalid="ignore"):
                found = check.find(x, self.timing, ahead)
            if found is not None:
                x = np.where(found, np.float32(np.nan), x)
                so_far = problems[:, chosen]
                problems[:, chosen] = np.where(so_far, so_far, found.reshape(so_far.shape))
        return problems


def named_limits(checks: Sequence[Check]) -> dict[str, np.ndarray]:
    """The fields of some checks, under their names in `LIMITS`."""
    names = {kind: name for name, kind in CHECKS.items()}
    return {f"{names[type(check)]}.{field}": limit for check in checks for field, limit in vars(check).items()}


def _learn_limits(past: np.ndarray, is_target: np.ndarray, timing: Timing) -> np.ndarray:
    past = without_fillers(without_sentinels(past, timing), timing)
    normal = Normal.learn(past, is_target)
    learned = named_limits([check.learn(past, normal, timing) for check in CHECKS.values()])
    return np.stack([learned[name] for name in LIMITS])


def _similar_lengths(series: Sequence[np.ndarray]) -> list[list[int]]:
    """The series' numbers in groups that are small enough to pad to one length."""
    groups: list[list[int]] = [[]]
    for number in sorted(range(len(series)), key=lambda number: series[number].size):
        if groups[-1] and (len(groups[-1]) + 1) * series[number].size > VALUES_PER_PASS:
            groups.append([])
        groups[-1].append(number)
    return groups


def _stack(series: Sequence[np.ndarray]) -> np.ndarray:
    """Series [C, T] as rows [N * C, longest T], padded with NaN."""
    longest = max(1, *(values.shape[1] for values in series))
    padded = np.full((len(series), len(series[0]), longest), np.nan, dtype=np.float32)
    for room, values in zip(padded, series, strict=True):
        room[:, : values.shape[1]] = values
    return padded.reshape(-1, longest)
