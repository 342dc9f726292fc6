"""A grid of markets, models and seeds on Ray Tune. Run it again to resume."""

from pathlib import Path

import typer

from nf_exorobust import BoundEx, ModelSpec, SteadyEx, evaluate_robustness


def main(
    markets: str = "NP,PJM,BE,FR,DE",
    seeds: int = 1,
    max_steps: int = 800,
    step_size: int = 1,
    backend: str = "ray",
    out: Path = Path("exorobust-results"),
) -> None:
    models = [
        ModelSpec(BoundEx, exo_dropout=0.0, max_steps=max_steps),
        ModelSpec(BoundEx, "BoundEx+dropout", max_steps=max_steps),
        ModelSpec(SteadyEx, max_steps=max_steps),
    ]
    results = evaluate_robustness(
        models, markets.split(","), range(seeds), step_size=step_size, backend=backend, out_dir=out
    )
    print(results)
    results.to_html(out / "benchmark.html")


if __name__ == "__main__":
    typer.run(main)
