"""A data set with its roles and its split."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from nf_exorobust.data.frames import KEYS, Freq, infer_freq, require_columns, to_pandas

SHARE_BEFORE_TEST, TRAINING_SHARE_OF_THOSE = 0.8, 0.875  # the paper's 70/10/20, rounded as its benchmark does


def fingerprint(*frames: pd.DataFrame | None) -> str:
    """A hash of the names and values in some frames."""
    digest = hashlib.sha256()
    for frame in frames:
        if frame is not None:
            digest.update(repr(list(frame.columns)).encode())
            digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A long frame in raw units, with what is needed to train on it and score it.

    Attributes:
        name: Shown in results.
        df: `unique_id`, `ds`, `y` and the covariates.
        freq: Frequency of the series.
        val_size: Rows of each series, just before the test rows, kept for validation.
        test_size: Last rows of each series, kept for scoring.
        futr_exog_list: Covariates known over the horizon.
        hist_exog_list: Covariates known over the lookback only.
        static_df: One row of static covariates per series.
        h: Horizon of a `ModelSpec` that sets none.
        input_size: Lookback of a `ModelSpec` that sets none.
        trusted: Covariates that are plans or calendars. No fault hits them, in training or in scoring.
    """

    name: str
    df: pd.DataFrame = field(repr=False)
    freq: Freq
    val_size: int
    test_size: int
    futr_exog_list: list[str] = field(default_factory=list)
    hist_exog_list: list[str] = field(default_factory=list)
    static_df: pd.DataFrame | None = field(default=None, repr=False)
    h: int = 24
    input_size: int = 168
    trusted: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_columns(self.df, [*KEYS, "y", *self.feeds], f"Data set {self.name!r}")
        shortest = self.df.groupby("unique_id", observed=True).size().min()
        if self.val_size < 0 or self.test_size < 1 or not self.val_size + self.test_size < shortest:
            raise ValueError(
                f"val_size={self.val_size} and test_size={self.test_size} must leave training rows in the shortest "
                f"series of {self.name!r} ({shortest} rows), and test_size must be positive."
            )

    @classmethod
    def from_frame(cls, df: Any, name: str = "data", **options: Any) -> Dataset:
        """Wrap a long frame. By default the frequency is inferred and the split is the paper's 70/10/20."""
        df = to_pandas(df)
        require_columns(df, [*KEYS, "y"])
        rows = int(df.groupby("unique_id", observed=True).size().min()) if len(df) else 0
        before_test = int(SHARE_BEFORE_TEST * rows)
        training = int(TRAINING_SHARE_OF_THOSE * before_test)
        split = {"val_size": before_test - training, "test_size": rows - before_test}
        freq = options.pop("freq", None) or infer_freq(df)
        return cls(name, df.sort_values(KEYS, ignore_index=True), freq, **{**split, **options})

    @property
    def feeds(self) -> list[str]:
        """Every covariate that varies over time."""
        return list(dict.fromkeys([*self.futr_exog_list, *self.hist_exog_list]))

    @property
    def train(self) -> pd.DataFrame:
        """The rows before the test rows, for `nf.fit(data.train, val_size=data.val_size)`."""
        ordered = self.df.sort_values(KEYS)
        return ordered[ordered.groupby("unique_id", observed=True).cumcount(ascending=False) >= self.test_size]

    def tail(self, rows: int) -> Dataset:
        """The last `rows` of each series, split anew."""
        small = Dataset.from_frame(self.df.groupby("unique_id", observed=True).tail(rows), freq=self.freq)
        return replace(self, df=small.df, val_size=small.val_size, test_size=small.test_size)
