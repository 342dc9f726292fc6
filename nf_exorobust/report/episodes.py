"""What became of faults that lasted."""

import numpy as np
import pandas as pd

HARM = 1.05  # times the MAE without feeds, and times the clean one
IN_TIME = 3  # horizons
COLUMNS = ["model", "fault", "first", "later", "after", "harmful", "reported_in_time", "delay"]


def summarise(episodes: pd.DataFrame) -> pd.DataFrame:
    """See `Scores.episode_summary`."""
    groups = episodes.groupby(["model", "fault"], sort=False) if len(episodes) else ()
    return pd.DataFrame([(*key, *_figures(rows)) for key, rows in groups], columns=COLUMNS)


def each_episode(rows: pd.DataFrame) -> pd.DataFrame:
    """For one model and fault, whether each episode would do harm unguarded, and the `delay` until it is reported."""
    on = rows[rows["is_on"]].reindex(columns=rows.columns.union(["mae_unguarded", "mae_clean"]))
    by_episode = on.assign(delay=(on["horizon"] - 1).where(on["reported"] == 1)).groupby(["unique_id", "start"])
    mae = by_episode[["mae_unguarded", "mae_clean", "mae_no_feeds"]].mean()
    is_harmful = mae["mae_unguarded"] > HARM * mae[["mae_clean", "mae_no_feeds"]].max(axis=1)
    return pd.DataFrame({"is_harmful": is_harmful, "delay": by_episode["delay"].min()})


def _figures(rows: pd.DataFrame) -> tuple[float, ...]:
    is_first = rows["horizon"] == 1
    parts = (is_first, rows["is_on"] & ~is_first, ~rows["is_on"])
    ratios = [_over_no_feeds(rows[part]) for part in parts]
    episodes = each_episode(rows)
    harmful = episodes[episodes["is_harmful"]]
    in_time = 100 * (harmful["delay"] < IN_TIME).mean() if rows["reported"].notna().any() else np.nan
    share = 100 * len(harmful) / len(episodes) if "mae_unguarded" in rows else np.nan
    delays = episodes["delay"].dropna()
    return (*ratios, share, in_time, delays.median() if len(delays) else np.nan)


def _over_no_feeds(rows: pd.DataFrame) -> float:
    without = rows["mae_no_feeds"].mean()
    return rows["mae"].mean() / without if without > 0 else np.nan
