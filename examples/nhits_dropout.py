"""NHITS as it comes, with exogenous dropout, and with fault training."""

import typer
from neuralforecast import NeuralForecast
from neuralforecast.models import NHITS

from nf_exorobust import ExoDropoutMixin, audit, load_dataset


class RobustNHITS(ExoDropoutMixin, NHITS): ...


def main(market: str = "DE", max_steps: int = 1000, rows: int = 52_416) -> None:
    data = load_dataset(market).tail(rows)
    shared = {"h": 24, "input_size": 168, "futr_exog_list": data.futr_exog_list, "max_steps": max_steps}
    shared |= {"scaler_type": "robust", "windows_batch_size": 128, "logger": False, "enable_progress_bar": False}
    models = [
        NHITS(**shared),
        RobustNHITS(**shared, exo_dropout=0.3, alias="NHITS+dropout"),
        RobustNHITS(**shared, exo_faults=True, alias="NHITS+faults"),
    ]
    nf = NeuralForecast(models=models, freq=data.freq)
    nf.fit(data.train)
    print(audit(nf, data.df, data.test_size, step_size=5))


if __name__ == "__main__":
    typer.run(main)
