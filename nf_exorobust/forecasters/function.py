"""The adapter for any function from frames to a forecast."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nf_exorobust.data.bounds import read_time
from nf_exorobust.data.clock import instants
from nf_exorobust.data.columns import Columns
from nf_exorobust.data.frames import listed, require_columns, to_pandas
from nf_exorobust.data.trained import TrainedRows
from nf_exorobust.data.windows import Windows, as_text
from nf_exorobust.forecasters.protocol import QUANTILE_SUFFIX, Forecast, Gaps, Needs

Model = Callable[[pd.DataFrame, pd.DataFrame], Any]
SAME_FORECAST = 1e-4  # of its size; batches of different sizes round differently


def from_function(
    model: Model,
    h: int,
    input_size: int,
    freq: Any,
    futr_exog_list: Sequence[str] | None = None,
    hist_exog_list: Sequence[str] | None = None,
    stat_exog_list: Sequence[str] | None = None,
    *,
    trained_until: Any = None,
    takes_missing: bool = False,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> FunctionForecaster:
    """Make any model fit for `FeedGuard` and `audit`.

    Args:
        model: `model(history, futr_df)` takes long pandas frames of any number of series, sorted by id and time. It
            returns the id and time of each row of `futr_df`, with a column for each model.
        h: Rows that it forecasts.
        input_size: Rows of history that it is given.
        freq: Their frequency.
        futr_exog_list: Covariates that are known over the horizon. They are in both frames.
        hist_exog_list: Covariates that are known only up to now.
        stat_exog_list: Covariates that are fixed for each series. They are columns of `history`.
        trained_until: The last time that it was trained on. Rows up to that are then refused in audits and in
            calibration. Without it you must say which rows are unseen, with `test_size`.
        takes_missing: Give it NaN for lost values, in place of stand-ins.
        id_col: The column that names the series.
        time_col: The column of times.
        target_col: The column to forecast.
    """
    if not callable(model):
        raise TypeError(f"model must be a function of (history, futr_df), got {type(model).__name__}.")
    if not all(isinstance(rows, int | np.integer) and rows >= 1 for rows in (h, input_size)):
        raise ValueError(f"h and input_size must be whole numbers, 1 or more, got {h!r} and {input_size!r}.")
    future = tuple(listed(futr_exog_list))
    past = tuple(name for name in listed(hist_exog_list) if name not in future)
    columns = Columns(id_col, time_col, target_col, future, past, tuple(listed(stat_exog_list)), dtype=np.float64)
    gaps = Gaps.ALL if takes_missing else Gaps.NONE
    trained = None
    if trained_until is not None:
        last = read_time(trained_until, "trained_until", to_its_end=True)
        is_naive = getattr(last, "tz", None) is None
        trained = TrainedRows(until=int(instants(pd.Index([last]))[0]), until_is_naive=is_naive)
    return FunctionForecaster(model, Needs(int(h), int(input_size), freq, columns, gaps, takes_frames=True), trained)


class FunctionForecaster:
    """Turns windows into frames for the user's function, and its answer back into forecasts.

    Many windows of one series go into one call as so many series, under made-up names. The first such call is
    compared with one under the real names. If the function looks at the names, or across series, the two differ,
    and from then on it is called once for each origin.
    """

    def __init__(self, model: Model, needs: Needs, trained: TrainedRows | None = None) -> None:
        self.model, self.needs, self._trained = model, needs, trained
        self._takes_batches: bool | None = None  # not known until the first batch
        self._one_at_a_time = threading.RLock()  # many models, mlforecast's among them, keep state while they predict

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionForecaster, (self.model, self.needs, self._trained)

    @property
    def members(self) -> Sequence[FunctionForecaster]:
        return [self]

    def trained(self, held_out: int | None = None) -> TrainedRows | None:
        return self._trained

    def fitted_times(self) -> None:
        return None

    def scaling(self, columns: Columns, series: Sequence[np.ndarray]) -> None:
        return None

    def predict(self, windows: Windows) -> dict[str, Forecast]:
        windows = windows.last(self.needs.input_size)
        turn = pd.Series(windows.series).groupby(windows.series).cumcount().to_numpy()  # within its series
        if not turn.any():
            return _by_model(self._ask(windows, windows.roster.ids[windows.series]))
        if self._takes_batches is None:
            self._takes_batches = self._batches_agree(windows, turn)
        if self._takes_batches:
            return _by_model(self._ask(windows, _made_up_names(len(windows))))
        return _by_model(self._ask_turn_by_turn(windows, turn))

    def _batches_agree(self, windows: Windows, turn: np.ndarray) -> bool:
        """Whether each series' first window gets the same forecast in a batch as alone under its real name."""
        alone = self._ask_turn(windows, turn, 0)
        try:
            batched = self._ask(windows, _made_up_names(len(windows)))
        except Exception:  # it has just worked under the real names, so it needs those
            return False
        return all(_same(batched[name][turn == 0], values) for name, values in alone.items())

    def _ask_turn_by_turn(self, windows: Windows, turn: np.ndarray) -> dict[str, np.ndarray]:
        turns = [self._ask_turn(windows, turn, number) for number in range(turn.max() + 1)]
        back_in_order = np.argsort(np.argsort(turn, kind="stable"))
        return {name: np.concatenate([part[name] for part in turns])[back_in_order] for name in turns[0]}

    def _ask_turn(self, windows: Windows, turn: np.ndarray, number: int) -> dict[str, np.ndarray]:
        """One window of each series, under their real names."""
        chosen = windows.take(turn == number)
        return self._ask(chosen, chosen.roster.ids[chosen.series])

    def _ask(self, windows: Windows, ids: pd.Index) -> dict[str, np.ndarray]:
        """Each column of the function's answer, [B, H]."""
        history, future = self._frames(windows, ids)
        asked = future[[windows.columns.id, windows.columns.time]].copy()
        with self._one_at_a_time:
            answer = to_pandas(self.model(history, future), "The model's result")
        rows = _matching_rows(answer, asked)
        given = {*asked.columns, *windows.columns.names, *windows.columns.static, "cutoff"}
        names = [name for name in answer.columns if name not in given]
        if not names:
            raise ValueError(
                f"The model returned only {list(answer.columns)}. Add a column of forecasts, under the model's name."
            )
        columns = {str(name): answer[name].to_numpy(np.float64, na_value=np.nan) for name in names}
        return {name: values[rows].reshape(len(windows), -1) for name, values in columns.items()}

    def _frames(self, windows: Windows, ids: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame]:
        columns, own = windows.columns, self.needs.columns
        is_history = np.arange(windows.present.shape[1]) < windows.behind

        def frame(rows: np.ndarray, temporal: Sequence[str], static: Sequence[str]) -> pd.DataFrame:
            window, _ = np.nonzero(rows)
            series = windows.series[window]
            cells = {columns.id: ids[window], columns.time: windows.roster.times(series, windows.positions[rows])}
            for name in temporal:
                cells[name] = columns.cells(windows.values[:, columns.names.index(name)][rows], name)
            for name in static:
                cells[name] = columns.cells(windows.roster.static[series, columns.static.index(name)], name)
            return pd.DataFrame(cells)

        history = frame(windows.present & is_history, [own.target, *own.future, *own.past], own.static)
        return history, frame(np.broadcast_to(~is_history, windows.present.shape), own.future, ())


def _made_up_names(count: int) -> pd.Index:
    return pd.Index([f"window {number:09}" for number in range(count)])


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=0, atol=SAME_FORECAST * np.nan_to_num(np.abs(second)).max(), equal_nan=True)


def _matching_rows(answer: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """The row of `answer` for each row of `asked`, whatever their order."""
    id_col, time_col = asked.columns
    require_columns(answer, [id_col, time_col], "The model's result")
    if all(pd.Index(answer[name]).equals(pd.Index(asked[name])) for name in asked):
        return np.arange(len(asked))
    theirs, ours = (
        pd.MultiIndex.from_arrays([as_text(frame[id_col]), instants(pd.Index(frame[time_col]))])
        for frame in (answer, asked)
    )
    if not theirs.is_unique:
        raise ValueError("The model returned several rows for one series and time. Return one for each of futr_df.")
    rows = theirs.get_indexer(ours)
    if (rows < 0).any():
        series, time = asked[rows < 0].iloc[0]
        raise ValueError(
            f"The model returned no forecast for {series!r} at {time}. It must return every row of futr_df, "
            "so check its h and freq."
        )
    return rows


def _by_model(columns: dict[str, np.ndarray]) -> dict[str, Forecast]:
    """Group the columns of one model, such as `LGBM`, `LGBM-lo-80` and `LGBM-hi-80`."""
    outputs: dict[str, dict[str, np.ndarray]] = {}
    for column, values in columns.items():
        name = QUANTILE_SUFFIX.sub("", column)
        outputs.setdefault(name, {})[column.removeprefix(name)] = values
    return {name: Forecast.of(own) for name, own in outputs.items()}
