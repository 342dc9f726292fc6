"""BoundEx in an ordinary neuralforecast pipeline, on German prices in raw units."""

import typer
from neuralforecast import NeuralForecast

from nf_exorobust import BoundEx, gate_diagnostic, load_dataset


def main(market: str = "DE", max_steps: int = 2000, rows: int = 52_416) -> None:
    data = load_dataset(market).tail(rows)
    model = BoundEx(h=24, input_size=168, futr_exog_list=data.futr_exog_list, max_steps=max_steps)
    nf = NeuralForecast(models=[model], freq=data.freq)
    nf.fit(data.train, val_size=data.val_size)

    tomorrow = data.df.iloc[len(data.train) :].head(24)
    print(nf.predict(futr_df=tomorrow.drop(columns="y")).assign(truth=tomorrow["y"].to_numpy()))

    gates = gate_diagnostic(nf, data.df, data.test_size, step_size=24)
    print(gates.groupby("fault")[["gate", "tightness"]].mean())


if __name__ == "__main__":
    typer.run(main)
