"""`exorobust demo`."""

from nf_exorobust.cli.options import Backend, Html, Json
from nf_exorobust.cli.output import save_results, show_results, working


def demo(html: Html = None, backend: Backend = "ray", as_json: Json = False) -> None:
    """Train and audit a few models on a synthetic market, offline."""
    with working("fits", as_json) as progress:
        from nf_exorobust.study.presets import run_preset

        results = run_preset("demo", backend=backend, progress=progress)
        save_results(results, html, None)
    title = "Synthetic electricity market (made-up data). MSE in training standard deviations, and against the floor:"
    show_results(results, as_json, title, "", results)
