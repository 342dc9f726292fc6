"""The `exorobust` command: a file for each command. Slow imports wait until one runs."""

import typer

from nf_exorobust.cli.audit import audit
from nf_exorobust.cli.backtest import backtest
from nf_exorobust.cli.benchmark import benchmark
from nf_exorobust.cli.demo import demo
from nf_exorobust.cli.fit import fit
from nf_exorobust.cli.inspect import inspect
from nf_exorobust.cli.predict import predict
from nf_exorobust.cli.process import short_lived
from nf_exorobust.cli.update import update

app = typer.Typer(
    help="Forecast with covariate feeds that break.\n\nExit codes: 0 healthy, 3 degraded, 1 failed, 2 wrong usage.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (demo, benchmark, inspect, fit, predict, update, backtest, audit):
    app.command()(command)


def main() -> None:
    """Run the command."""
    with short_lived():
        app()
