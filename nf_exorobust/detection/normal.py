"""What is normal for a column: the facts from which every check sets its limits."""

from dataclasses import dataclass

import numpy as np

from nf_exorobust.detection import rows

USUAL = 0.998  # share of healthy rows that count as usual; the rest may be faults themselves
STEPWISE_TIES = 0.3
RESTING_ZEROS = 0.05
COUNTER_RISES = 10  # a price that only ever rose has fewer
COUNTER_FALLS = 0.1  # for each rise, as when a day of the year starts again
ABOVE_ZERO = 0.25  # a smallest value of this share of the level
FEW_ROWS = 150  # too few to have seen a column's extremes
NARROW = 0.35  # a range of under this share of the level
# A few long runs may be faults themselves, or holes that were filled. More than that are a habit.
ODD_RUNS = 3
ROWS_PER_ODD_RUN = 5000


@dataclass(frozen=True)
class Normal:
    """Each field has one value for each row, [R]. The numbers are NaN for a row without values.

    Attributes:
        is_target: Targets have real spikes and shifts, so they are judged more leniently than feeds.
        count: How many real values were seen.
        low: The smallest value.
        high: The largest value.
        level: The mean size of a value.
        spread: The standard deviation.
        usual_step: The largest usual change from one time to the next.
        stepwise: Whether it mostly stands still, as prices and flags do.
        rests: Whether it is often zero, as rain and sunshine are.
        counts_up: Whether it is a counter or a part of the date.
    """

    is_target: np.ndarray
    count: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: np.ndarray
    spread: np.ndarray
    usual_step: np.ndarray
    stepwise: np.ndarray
    rests: np.ndarray
    counts_up: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, is_target: np.ndarray) -> Normal:
        """From healthy rows [R, T]."""
        known, step = ~np.isnan(past), rows.steps(past)
        nonzero = known & (past != 0)
        rises, falls = np.count_nonzero(step > 0, axis=1), np.count_nonzero(step < 0, axis=1)
        return cls(
            is_target=is_target,
            count=np.count_nonzero(known, axis=1),
            low=rows.lowest(past),
            high=rows.highest(past),
            level=rows.mean(np.abs(past)),
            spread=np.sqrt(rows.mean(np.square(past - rows.mean(past)[:, None]))),
            usual_step=rows.quantile(np.abs(step), USUAL),
            stepwise=(rows.share(step == 0, nonzero) >= STEPWISE_TIES) | ~nonzero.any(axis=1),
            rests=rows.share(past == 0, known) > RESTING_ZEROS,
            counts_up=(rises >= COUNTER_RISES) & (falls <= COUNTER_FALLS * rises),
        )

    @property
    def magnitude(self) -> np.ndarray:
        """The largest size of a value."""
        return np.fmax(np.abs(self.low), np.abs(self.high))

    @property
    def is_narrow(self) -> np.ndarray:
        """Whether it barely moves beside its level, as a price or a temperature in kelvin does."""
        return self.high - self.low < NARROW * self.level

    @property
    def keeps_above_zero(self) -> np.ndarray:
        """Whether it is a feed that has never come near zero."""
        return (self.low > ABOVE_ZERO * self.level) & ~self.counts_up & ~self.is_target

    @property
    def is_short(self) -> np.ndarray:
        """Whether so little was seen that new records are to be expected."""
        return self.count < FEW_ROWS

    @property
    def habit_rank(self) -> np.ndarray:
        """Among a row's runs, longest first, the place of the first that counts as a habit."""
        return 1 + ODD_RUNS + self.count // ROWS_PER_ODD_RUN
