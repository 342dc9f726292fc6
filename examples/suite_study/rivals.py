"""What a forecaster would pick instead: each function fits on a task, and returns a function that forecasts."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from cached_chronos import CONTEXT, CachedChronos
from lightgbm import LGBMRegressor
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import NHITS
from tasks import LEVELS, QUANTILES, Task

from nf_exorobust.models.deciles import Deciles
from nf_exorobust.training.quiet import quiet

Frames = list[tuple[pd.DataFrame, pd.DataFrame]]  # a history and a future for each origin
Predict = Callable[[Frames], np.ndarray]  # -> [origin, h, quantile]

LIGHTGBM_ROWS, TREES = 100_000, 300
SEASONS_BACK = (1, 2, 3, 7)
SILENT = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def chronos(task: Task, max_steps: int | None = None) -> Predict:
    """Chronos-2 with every covariate. It has the outputs that `fit` asks for, so that Blend finds them cached."""
    return _fitted(CachedChronos(task.h, CONTEXT, loss=Deciles(), futr_exog_list=task.known), task)


def nhits(task: Task, max_steps: int | None = None) -> Predict:
    """The library's NHITS: 1,000 steps of 128 windows. With one series a step, it copies no other windows."""
    steps = {"max_steps": max_steps or 1000, "val_check_steps": max_steps or 1000}
    batches = {"batch_size": 1, "windows_batch_size": 128, "valid_batch_size": 256}
    options = {"loss": MQLoss(LEVELS), "scaler_type": "robust", "futr_exog_list": task.known}
    return _fitted(NHITS(task.h, task.about["lookback"], **steps, **batches, **options, **SILENT), task)


def _fitted(model: NHITS | CachedChronos, task: Task) -> Predict:
    columns = ["unique_id", "ds", "y", "available_mask", *task.known]
    nf = NeuralForecast([model], task.about["freq"])
    with quiet():
        nf.fit(task.train[columns])

    def predict(frames: Frames) -> np.ndarray:
        histories = [past[columns].tail(model.input_size).assign(unique_id=n) for n, (past, _) in enumerate(frames)]
        futures = [future.assign(unique_id=n) for n, (_, future) in enumerate(frames)]
        with quiet():
            forecast = nf.predict(pd.concat(histories), futr_df=pd.concat(futures))
        is_scored = np.isin(model.loss.quantiles.double().numpy().round(3), QUANTILES)
        quantiles = forecast.drop(columns=["unique_id", "ds"]).to_numpy()[:, is_scored]
        return np.sort(quantiles).reshape(len(frames), task.h, len(QUANTILES))

    return predict


def lightgbm(task: Task, max_steps: int | None = None) -> Predict:
    """One untuned model of the median for all series and leads, on lags, the calendar and the covariates."""
    rng, h, lookback = np.random.default_rng(0), task.h, task.about["lookback"]
    tables, targets, scales = [], [], {}
    for rows in (rows[: -task.test_size] for rows in task.series):
        name = rows["unique_id"].iloc[0]
        scales[name] = rows["y"].std()
        origins = rng.permutation(np.arange(lookback, len(rows) - h + 1))[: LIGHTGBM_ROWS // h // len(task.series)]
        table, level = _features(task, rows, origins, scales)
        ahead = origins[:, None] + np.arange(h)
        is_real = rows["available_mask"].to_numpy()[ahead].ravel() > 0
        tables.append(table[is_real])
        targets.append(((rows["y"].to_numpy()[ahead] - level) / scales[name]).ravel()[is_real])
    model = LGBMRegressor(n_estimators=max_steps or TREES, objective="l1", n_jobs=1, verbosity=-1)
    model.fit(np.concatenate(tables), np.concatenate(targets))

    def predict(frames: Frames) -> np.ndarray:
        medians = []
        for past, future in frames:
            table, level = _features(task, pd.concat([past.tail(lookback), future]), np.array([lookback]), scales)
            medians.append(level[0] + scales[past["unique_id"].iloc[0]] * model.booster_.predict(table))
        return np.repeat(np.array(medians)[..., None], len(QUANTILES), axis=-1)

    return predict


def _features(task: Task, rows: pd.DataFrame, origins: np.ndarray, scales: dict) -> tuple[np.ndarray, np.ndarray]:
    """A row for each origin and lead, and the level from which the target is counted, [origin, 1]."""
    name, lookback = rows["unique_id"].iloc[0], task.about["lookback"]
    season = task.about["season"] if task.about["season"] > 1 else task.h
    y, lead, origins = rows["y"].to_numpy(float), np.arange(task.h), origins[:, None]
    level = y[origins - 1 - np.arange(min(season, lookback))].mean(1, keepdims=True)
    earlier = [origins + lead % season - back * season for back in SEASONS_BACK if back * season <= lookback]
    lags = [y[origins - 1], y[origins - 2], y[origins - 1 - np.arange(lookback)].mean(1, keepdims=True)]
    columns = [(lag - level) / scales[name] for lag in [*lags, *(y[at] for at in earlier)]]
    for values in rows[task.known].to_numpy(float).T:
        columns += [values[origins + lead], values[origins + lead] - values[earlier[0]], values[origins + lead - 1]]
    times = rows["ds"].dt
    columns += [part.to_numpy()[origins + lead] for part in (times.hour, times.day_of_week, times.day_of_year)]
    columns += [lead, level / scales[name], np.array(list(scales).index(name))]
    return np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, len(columns)), level
