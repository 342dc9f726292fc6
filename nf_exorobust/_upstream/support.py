"""A clear refusal when a library has moved a private name, in place of an obscure error or a wrong forecast."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

SUPPORTED = {"neuralforecast": ">=3.3.0,<3.5", "ray": ">=2.58,<2.62"}  # as in pyproject.toml


def _unsupported(library: str, cause: object) -> ImportError:
    return ImportError(
        f"nf_exorobust uses a private part of {library} that version {version(library)} has changed: {cause}. "
        f'Upgrade nf_exorobust, or run: pip install "{library}{SUPPORTED[library]}"'
    )


@contextmanager
def private_names_of(library: str) -> Iterator[None]:
    """Around the code that first reaches for them."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        if isinstance(error, ModuleNotFoundError) and not f"{error.name}".startswith(f"{library}."):
            raise  # something is not installed, and the error says what
        raise _unsupported(library, error) from error


def check_signatures(library: str, owner: Any, parameters: Mapping[str, str]) -> None:
    """Raise unless each named method of `owner` has these parameters. An override of one that moved never runs."""
    for name, expected in parameters.items():
        method = getattr(owner, name, None)
        if method is None or list(inspect.signature(method).parameters) != expected.split():
            raise _unsupported(library, f"{owner.__name__}.{name} no longer takes ({', '.join(expected.split())})")
