"""Guard and audit an mlforecast LightGBM model. It needs `pip install mlforecast lightgbm`."""

import tempfile

import pandas as pd
import typer
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.target_transforms import Differences

from nf_exorobust import FeedGuard, Forecaster, audit, from_function, synthetic_market

H, LOOKBACK = 24, 168


def with_daily_changes(df: pd.DataFrame, feeds: list[str]) -> pd.DataFrame:
    """The model forecasts the change from yesterday, so it reads each feed's change too."""
    return df.join(df.groupby("unique_id")[feeds].diff(24).add_suffix("_change"))


def fit_lightgbm(train: pd.DataFrame, feeds: list[str], trees: int = 300) -> Forecaster:
    """An ordinary mlforecast model, and the few lines that make it a forecaster."""
    mlf = MLForecast(
        {"LightGBM": LGBMRegressor(n_estimators=trees, objective="l1", verbosity=-1)},
        freq="h",
        lags=[24, 48, 144],
        date_features=["hour", "dayofweek"],
        target_transforms=[Differences([24])],
    )
    mlf.fit(with_daily_changes(train[["unique_id", "ds", "y", *feeds]], feeds).dropna(), static_features=[])

    def forecast(history: pd.DataFrame, futr_df: pd.DataFrame) -> pd.DataFrame:
        rows = with_daily_changes(pd.concat([history, futr_df], ignore_index=True), feeds)
        return mlf.predict(H, new_df=rows[: len(history)], X_df=rows[len(history) :].drop(columns="y"))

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
