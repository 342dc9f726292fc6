"""What a guard or an audit needs of a model, and the adapters that provide it."""

from typing import Any

from neuralforecast import NeuralForecast

from nf_exorobust.forecasters.function import FunctionForecaster, from_function
from nf_exorobust.forecasters.neural import NeuralForecaster
from nf_exorobust.forecasters.protocol import Forecast, Forecaster, Gaps, Needs

__all__ = ["Forecast", "Forecaster", "FunctionForecaster", "Gaps", "Needs", "NeuralForecaster", "from_function"]


def as_forecaster(model: Any) -> Forecaster:
    """`model` itself, or the adapter around a copy of a fitted `NeuralForecast`."""
    if isinstance(model, NeuralForecast):
        return NeuralForecaster.of(model)
    if not isinstance(model, Forecaster):
        raise TypeError(
            f"Expected a fitted NeuralForecast or the result of from_function, got {type(model).__name__}. "
            "Wrap models in NeuralForecast, and a function in from_function(my_model, h=..., ...)."
        )
    return model
