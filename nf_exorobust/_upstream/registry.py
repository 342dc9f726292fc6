"""How `NeuralForecast.load` finds a class. The library knows a saved model only by its class's name, in lower case."""

import json
from typing import Any

import fsspec

from nf_exorobust._upstream.support import private_names_of

with private_names_of("neuralforecast"):
    from neuralforecast.core import MODEL_FILENAME_DICT

ORIGIN = "defined_in"  # the saved argument that holds the module of a model's class
OUR_MARKS = {"held_out", "model_name"}  # a tensor of all our trained models, and an argument of Chronos
SCRIPT = "__main__"
_STOCK = dict(MODEL_FILENAME_DICT)
_LENGTH_BYTES, _LONGEST_HEADER = 8, 100_000_000  # as the safetensors format sets them
_by_name: dict[str, dict[str, type]] = {}  # and then by module


class _Namesakes:
    """Stands in the library's table for several classes of one name, and loads with the one that saved the file."""

    def __init__(self, name: str) -> None:
        self.name = name

    def load(self, path: Any, **options: Any) -> Any:
        classes, header = _by_name[self.name], _header(path)
        arguments = json.loads(header.get("__metadata__", {}).get("hyper_parameters", "{}"))
        origin = arguments.get(ORIGIN)
        if self.name in _STOCK and not OUR_MARKS & {*header, *arguments}:
            return _STOCK[self.name].load(path, **options)
        if origin not in classes and len(classes) > 1:
            raise ValueError(
                f"{path} holds a model named {self.name!r}, and classes in {sorted(classes)} all have that name. "
                f"Import only the module that defined it{f', {origin}' if origin else ''}."
            )
        cls: Any = classes.get(origin) or next(iter(classes.values()))
        return cls.load(path, **options)


def register_model(name: str, cls: type) -> None:
    """Let `NeuralForecast.save` and `load` find `cls` under `name`."""
    key, is_ours = name.lower(), cls.__module__.startswith("nf_exorobust.")
    if key in _STOCK and not is_ours:
        raise TypeError(f"{name!r} is the name of a stock model, so it would load as that model. Rename the class.")
    classes = _by_name.setdefault(key, {})
    classes[cls.__module__] = cls
    MODEL_FILENAME_DICT[key] = _Namesakes(key) if key in _STOCK or len(classes) > 1 else cls


def check_origin(cls: type, origin: str | None) -> None:
    """Raise if a model that a class in the module `origin` saved is being loaded into a namesake from elsewhere."""
    if origin not in (None, cls.__module__, SCRIPT) and cls.__module__ != SCRIPT:
        raise ValueError(
            f"This model was saved by the class in {origin}, and {cls.__name__} here is from {cls.__module__}. "
            f"Import {origin} before you load it."
        )


def is_registered(model: Any) -> bool:
    """Whether `NeuralForecast.load` would bring back this model's own class."""
    cls = type(model)
    key = cls.__name__.lower()
    return _STOCK.get(key) is cls or cls in _by_name.get(key, {}).values()


def saved_tensor_names(path: Any) -> set[str]:
    """Of a model that the library saved. Empty if the file is not safetensors."""
    return set(_header(path))


def _header(path: Any) -> dict[str, Any]:
    with fsspec.open(path, "rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        try:
            return dict(json.loads(file.read(min(length, _LONGEST_HEADER))))
        except ValueError, TypeError:  # the library's own loader says what is wrong with it
            return {}
