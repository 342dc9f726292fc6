"""Guard and audit an mlforecast LightGBM model. It needs `pip install mlforecast lightgbm`."""

import tempfile

import pandas as pd
import typer
from lightgbm import LGBMRegressor
from mlforecast import MLForecast

from nf_exorobust import FeedGuard, Forecaster, audit, from_function, synthetic_market

H, LOOKBACK = 24, 168


def fit_lightgbm(train: pd.DataFrame, feeds: list[str], trees: int = 300) -> Forecaster:
    """An ordinary mlforecast model, and the few lines that make it a forecaster."""
    model = LGBMRegressor(n_estimators=trees, learning_rate=0.05, objective="l1", verbosity=-1)
    mlf = MLForecast({"LightGBM": model}, freq="h", lags=[1, 2, 24, 48, LOOKBACK], date_features=["hour", "dayofweek"])
    mlf.fit(train[["unique_id", "ds", "y", *feeds]], static_features=[])

    def forecast(history: pd.DataFrame, futr_df: pd.DataFrame) -> pd.DataFrame:
        return mlf.predict(H, new_df=history, X_df=futr_df)

    return from_function(forecast, H, LOOKBACK, freq="h", futr_exog_list=feeds, trained_until=train["ds"].max())


def main(days: int = 365, trees: int = 300) -> None:
    df = synthetic_market(days).df
    fifth = len(df) // 5
    model = fit_lightgbm(df[: -2 * fifth], ["load", "wind"], trees)
    guard = FeedGuard(model).calibrate(df[:-fifth], level=[80])

    results = audit(guard, df, test_size=fifth, step_size=H, faults=["zero_fill", "unit_change", "stale"])
    print(results.summary("mae").round(2))

    with tempfile.TemporaryDirectory() as folder:
        guard.save(folder)  # the calibration only: the model is yours to keep
        guard = FeedGuard.load(folder, model)
    tomorrow = df[-H:].drop(columns="y")
    forecast, status = guard.predict(df[:-H], tomorrow.assign(wind=1000 * tomorrow["wind"]))
    print(forecast.head(3), status.to_string(), sep="\n")


if __name__ == "__main__":
    typer.run(main)
