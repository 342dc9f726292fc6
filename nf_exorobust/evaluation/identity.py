"""A hash of everything that decides a result, so that kept work is reused only where it would come out the same."""

import functools
import hashlib
import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
import torch

from nf_exorobust._upstream import loss_arguments
from nf_exorobust.data.dataset import fingerprint
from nf_exorobust.data.storage import versions

KEY_LENGTH = 24
DEEPEST = 4  # objects within objects, and functions that functions call
COVERED_BY_VERSIONS = ("nf_exorobust", "neuralforecast", "torch", "pytorch_lightning")
NO_SAY_ON_SCORES = ("cli/", "report/", "data/files/", "study/claims.py", "study/tables.py")
Parents = tuple[Any, ...]  # the values within which this one was found


def key_of(*settings: Any) -> str:
    """For these settings, under this package's code and its libraries' versions."""
    described = _describe([settings, versions(), package_source()], parents=(), depth=0)
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:KEY_LENGTH]


@functools.cache
def package_source(package: Path = Path(__file__).parents[1]) -> str:
    """A hash of this package's code, which can change while its version stays. Printing and reading files aside."""
    digest = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        if not file.relative_to(package).as_posix().startswith(NO_SAY_ON_SCORES):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _describe(value: Any, parents: Parents, depth: int) -> Any:
    """Plain data that changes whenever `value` does, and is the same in every process."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if any(value is parent for parent in parents):
        return type(value).__name__
    beside = functools.partial(_describe, parents=(*parents, value), depth=depth)
    deeper = functools.partial(beside, depth=depth + 1)

    if inspect.ismodule(value):
        return deeper(_settings(value)) if depth < DEEPEST and _is_users_own(value.__name__) else value.__name__
    if isinstance(value, functools.partial):
        return beside([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return beside([value.__func__, value.__self__])
    if isinstance(value, type) or inspect.isroutine(value):
        code = getattr(value, "__mro__", [value])
        surroundings = [_surroundings(one) for one in code if _is_users_own(_module_of(one))]
        reads = deeper(surroundings) if depth < DEEPEST else None
        return [getattr(value, "__qualname__", None), *map(_source, code), reads]
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return beside(value.tolist())
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index) or hasattr(type(value), "to_pandas"):
        return _table(value)
    if isinstance(value, Mapping):
        return {str(key): beside(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(beside, value))
    if isinstance(value, set | frozenset):
        return sorted(map(beside, value), key=repr)
    if (arguments := loss_arguments(value)) is not None:
        return deeper([type(value), arguments])
    if getattr(value, "__dict__", None) is not None and depth < DEEPEST:
        return deeper([type(value), vars(value), _text(value)])
    return _text(value)


def _text(value: Any) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))


def _table(value: Any) -> str:
    frame = pd.DataFrame(value.to_pandas() if hasattr(value, "to_pandas") else value)
    frame = frame.reset_index(allow_duplicates=True)
    try:
        return fingerprint(frame)
    except TypeError:  # cells such as lists have no hash of their own
        return fingerprint(frame.map(repr))


def _module_of(code: Any) -> str:
    return str(getattr(code, "__module__", None))


def _is_users_own(module: str) -> bool:
    """Whether it is no part of an installed library."""
    package = module.split(".")[0]
    is_installed = "site-packages" in str(getattr(sys.modules.get(package), "__file__", ""))
    return not (is_installed or package in COVERED_BY_VERSIONS or package in sys.stdlib_module_names)


def _settings(owner: Any) -> dict[str, Any]:
    """What a module or a class holds, such as `settings.TREES`."""
    return {
        name: value
        for name, value in vars(owner).items()
        if name in ("__init__", "__call__") or not name.startswith("__")
    }


def _functions_of(code: Any) -> list[Any]:
    members = vars(code).values() if isinstance(code, type) else [code]
    return [member for member in members if inspect.isfunction(member)]


def _names_in(code: CodeType) -> Iterator[str]:
    """With those of the functions that it defines."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _surroundings(code: Any) -> dict[str, Any]:
    """What a function takes from around it: the globals that it names, its closure and its defaults. Or a class's."""
    if isinstance(code, type):
        return _settings(code)
    if not inspect.isfunction(code):
        return {}
    read = {name: code.__globals__[name] for name in _names_in(code.__code__) if name in code.__globals__}
    for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            read[name] = cell.cell_contents
    return read | {"(defaults)": [code.__defaults__, code.__kwdefaults__]}


def _source(code: Any) -> str | None:
    if _module_of(code).split(".")[0] in COVERED_BY_VERSIONS:
        return None
    try:
        return inspect.getsource(code)
    except OSError, TypeError:  # defined at a prompt
        return _text([_compiled(function.__code__) for function in _functions_of(code)])


def _compiled(code: CodeType) -> list[Any]:
    constants = [_compiled(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    return [code.co_code, constants, code.co_names]
