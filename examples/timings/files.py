"""`read_series` beside `pandas.read_csv`, and `fill_holes`, at several sizes."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nf_exorobust import fill_holes, read_series, synthetic_market
from timings.clock import Call, against, apart, peak_megabytes, seconds, show_row

YEAR = 365
SIZES = [(YEAR, 1), (YEAR, 10), (YEAR, 100), (YEAR, 1000), (10 * YEAR, 1), (100 * YEAR, 1)]  # days, series
EVERY_HOLE = 50  # rows
WHOLE, WITH_HOLES = Path("whole.csv"), Path("with_holes.parquet")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def write(days: int, series: int) -> None:
    df = synthetic_market(days, n_series=series).df.round({"y": 2, "load": 1, "wind": 1})
    df.to_csv(WHOLE, index=False)
    df[df.index % EVERY_HOLE != 1].to_parquet(WITH_HOLES)


def cost_of(call: Call) -> Cost:
    before = peak_megabytes()
    call()
    return Cost(megabytes=peak_megabytes() - before, seconds=seconds(call))


def ours() -> Cost:
    return cost_of(lambda: read_series(WHOLE))


def pandas() -> Cost:
    return cost_of(lambda: pd.read_csv(WHOLE, parse_dates=["ds"]))


def filling() -> Cost:
    df = pd.read_parquet(WITH_HOLES)
    return cost_of(lambda: fill_holes(df))


def main(small: bool) -> None:
    show_row("Series", "Rows", "`read_series`", "Peak MB", "`fill_holes`", "Peak MB")
    for days, series in SIZES[: 1 if small else None]:
        apart(write, days, series)
        read, stock, fill = (apart(job) for job in (ours, pandas, filling))
        reading = against(read.seconds, stock.seconds), f"{read.megabytes:,.0f}"
        show_row(f"{series:,}", f"{24 * days * series:,}", *reading, f"{fill.seconds:.3g} s", f"{fill.megabytes:,.0f}")
