"""Progress, errors and results on the terminal."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import typer

FAILED, DEGRADED = 1, 3


def records(table: Any) -> Any:
    """The rows, for JSON. Times keep their zone, where pandas would give them in UTC."""
    zoned = [name for name, kind in table.dtypes.items() if getattr(kind, "tz", None)]
    table = table.assign(**{name: table[name].map(lambda time: time.isoformat(), na_action="ignore") for name in zoned})
    return json.loads(table.to_json(orient="records", date_format="iso", date_unit="s"))


@contextmanager
def working(label: str, as_json: bool) -> Iterator[Callable[[int, int], None]]:
    """Show progress on stderr, keep stdout for the result, and turn any error into one message."""
    from tqdm import tqdm

    bars: list[Any] = []

    def progress(done: int, total: int) -> None:
        if not bars:
            pause = 0.1 if sys.stderr.isatty() else 5
            bars.append(stack.enter_context(tqdm(desc=label, total=total, disable=as_json, mininterval=pause)))
        bars[0].update(done - bars[0].n)

    try:
        with ExitStack() as stack, redirect_stdout(sys.stderr):
            yield progress
    except Exception as error:  # the libraries underneath raise plain Exception for bad input
        message = str(error) or type(error).__name__
        if as_json:
            print(json.dumps({"state": "failed", "error": message}))
        print(f"Error: {message}", file=sys.stderr)
        raise typer.Exit(FAILED) from error


def save_results(results: Any, html: Path | None, csv: Path | None) -> None:
    if html:
        results.to_html(html)
    if csv:
        results.to_csv(csv)


def show_results(results: Any, as_json: bool, *text: object) -> None:
    failed = bool(results.scores["mse"].isna().any())
    if as_json:
        print(
            json.dumps(
                {"state": "failed" if failed else "healthy", "meta": results.meta, "scores": records(results.scores)}
            )
        )
    else:
        print(*text, sep="\n")
    raise typer.Exit(FAILED * failed)
