"""Whether a model's forecast moves at all when its feeds do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nf_exorobust.data.columns import TARGET
from nf_exorobust.data.holdout import Holdout
from nf_exorobust.forecasters import Forecaster

WINDOWS_TO_PROBE = 16
UNMOVED = 1e-6  # standard deviations


class Ignored(NamedTuple):
    """Columns of `Results.scores`."""

    ignores_feeds: bool = False
    ignores_horizon: bool = False  # it reads only their past


def probe(readers: Sequence[Forecaster], holdout: Holdout) -> dict[str, Ignored]:
    """For each model, from a few windows in which every feed that is not trusted is changed."""
    count = max(1, WINDOWS_TO_PROBE // holdout.n_series)
    windows = holdout.windows(holdout.input_size, np.unique(np.linspace(0, holdout.n_windows - 1, count, dtype=int)))
    columns, sd = windows.columns, np.nan_to_num(holdout.moments.sd[windows.series])
    noise = np.random.default_rng(0).normal(size=windows.values.shape) * np.where(sd > 0, sd, 1)[..., None]
    other_values = np.where(columns.is_categorical[:, None], 0, windows.values + noise).astype(windows.values.dtype)
    everywhere = np.isin(columns.names, columns.breakable)[:, None]
    is_ahead = np.arange(windows.values.shape[-1]) >= windows.behind
    only_ahead = everywhere & columns.known_ahead[:, None] & is_ahead

    def unmoved_by(changes: np.ndarray, member: Forecaster, before: dict[str, np.ndarray]) -> set[str]:
        after = member.predict(windows.with_values(np.where(changes, other_values, windows.values)))
        return {
            name for name in before if (np.abs(after[name].point - before[name]) <= UNMOVED * sd[:, [TARGET]]).all()
        }

    found: dict[str, Ignored] = {}
    for member in readers:
        before = {name: forecast.point for name, forecast in member.predict(windows).items()}
        blind_ahead = unmoved_by(only_ahead, member, before) if columns.breakable else set()
        blind = unmoved_by(everywhere, member, before) if blind_ahead else set()
        found |= {name: Ignored(name in blind, name in blind_ahead - blind) for name in before}
    return found
