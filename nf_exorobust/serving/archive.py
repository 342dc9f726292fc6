"""A saved guard: one zip of JSON and safetensors, replaced in one step."""

import io
import json
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy
import safetensors.torch
from neuralforecast import NeuralForecast

from nf_exorobust._upstream.fitted import snapshot
from nf_exorobust._upstream.registry import is_registered
from nf_exorobust.data.guard_file import FILE, FORMAT, FORMAT_VERSION, check_destination, opened
from nf_exorobust.data.storage import versions, write_atomically
from nf_exorobust.forecasters import Forecaster, FunctionForecaster, Gaps, Needs, NeuralForecaster
from nf_exorobust.models.steadyex import ChecksFeeds
from nf_exorobust.serving import format_1, packing
from nf_exorobust.serving.calibration import Calibration
from nf_exorobust.training.quiet import quiet, seeds_untouched

_MODELS, _EARLIER = "models/", "earlier/"  # folders in the zip


class Saved(NamedTuple):
    """What a guard consists of."""

    forecaster: Forecaster
    calibration: Calibration
    level: list[float]
    metadata: dict[str, Any]
    earlier: Forecaster | None  # see `FeedGuard.earlier`
    look_back: int | None  # as the user chose it


def save(path: str | Path, saved: Saved) -> None:
    """Write the calibration, and the models if they are neuralforecast's."""
    file = check_destination(path)
    document, arrays = packing.pack(saved.calibration)
    document |= {"format": FORMAT, "format_version": FORMAT_VERSION, "versions": versions()}
    document |= {"level": saved.level, "metadata": saved.metadata, "gaps": saved.forecaster.needs.gaps.name}
    document["chosen_look_back"] = saved.look_back
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        if isinstance(saved.forecaster, NeuralForecaster):
            document["models"] = [repr(model) for model in saved.forecaster.models]
            _write_models(archive, _MODELS, saved.forecaster.nf, saved.calibration)
        if isinstance(saved.earlier, NeuralForecaster):
            _write_models(archive, _EARLIER, saved.earlier.nf, saved.calibration)
        archive.writestr("guard.json", json.dumps(document))
        archive.writestr("guard.safetensors", safetensors.numpy.save(arrays))
    write_atomically(file, buffer.getvalue())


def _write_models(archive: zipfile.ZipFile, prefix: str, nf: NeuralForecast, known: Calibration) -> None:
    nf = snapshot(nf)
    nf.freq = known.grid.freq  # the library cannot save a calendar, and the guard keeps the closures
    for number, model in enumerate(nf.models):
        if not is_registered(model) and not isinstance(model, ChecksFeeds):  # `SteadyEx.load` finds its old network
            raise TypeError(
                f"{type(model).__name__} would load as another class. Add ExoDropoutMixin to it, which registers it; "
                "exo_dropout=0 turns the dropout off."
            )
        model.alias = f"model{number:04}"  # the library makes file names of aliases, and loads in their order
        for option in ("accelerator", "devices"):  # the machine that loads it decides these
            model.hparams.pop(option, None)
    with tempfile.TemporaryDirectory() as folder:
        nf.save(folder, save_dataset=False, overwrite=True)
        for member in sorted(Path(folder).iterdir()):
            archive.write(member, prefix + member.name)


def load(path: str | Path, function: Any) -> Saved:
    """Read what `save` wrote. Only JSON and safetensors are opened, so no code runs."""
    with opened(path) as (archive, document):
        return _read(archive, document, Path(path) / FILE, function)


def _read(archive: zipfile.ZipFile, document: dict[str, Any], file: Path, function: Any) -> Saved:
    arrays = safetensors.numpy.load(archive.read("guard.safetensors"))

    forecaster: Forecaster
    if not _has_folder(archive, _MODELS):
        known = packing.unpack(document, arrays)
        forecaster = _around(function, known, Gaps[document["gaps"]], file)
    elif function is not None:
        raise ValueError(f"{file} holds its own models. Load it without a function.")
    else:
        forecaster = _read_models(archive, _MODELS, document["models"])
        is_old = document["format_version"] == 1
        known = format_1.unpack(document, arrays, forecaster.needs) if is_old else packing.unpack(document, arrays)
    earlier = _read_models(archive, _EARLIER, document["models"]) if _has_folder(archive, _EARLIER) else None
    return Saved(forecaster, known, document["level"], document["metadata"], earlier, document.get("chosen_look_back"))


def _has_folder(archive: zipfile.ZipFile, prefix: str) -> bool:
    return any(name.startswith(prefix) for name in archive.namelist())


def _read_models(archive: zipfile.ZipFile, prefix: str, names: list[str]) -> NeuralForecaster:
    archive.getinfo(prefix + "configuration.json")  # without it the library would look for pickles
    with tempfile.TemporaryDirectory() as folder:
        for name in archive.namelist():
            if name.startswith(prefix) and name.endswith((".json", ".safetensors")):
                content = archive.read(name)
                if name.endswith(".safetensors"):  # the library goes by content, and would hand a pickle to torch
                    safetensors.torch.load(content)
                (Path(folder) / Path(name).name).write_bytes(content)
        with quiet(), seeds_untouched():
            nf = NeuralForecast.load(folder)
    for model, name in zip(nf.models, names, strict=True):
        model.alias = name
    return NeuralForecaster.of(nf)


def _around(function: Any, known: Calibration, gaps: Gaps, file: Path) -> Forecaster:
    """The forecaster of a guard that was saved without one."""
    columns = replace(known.columns, trusted=(), categories={}, kinds={})
    needs = Needs(known.timing.h, known.input_size, known.grid.freq, columns, gaps, takes_frames=True)
    if isinstance(function, Forecaster):
        if _essentials(function.needs) != _essentials(needs):
            raise ValueError(
                f"{file} was calibrated for {_essentials(needs)}, and this model has {_essentials(function.needs)}. "
                "Give the same one, or calibrate again."
            )
        return function
    if not callable(function):
        raise ValueError(
            f"{file} guards a function, which is not saved. Give it again: FeedGuard.load(path, my_model)."
        )
    return FunctionForecaster(function, needs, known.trained)


def _essentials(needs: Needs) -> dict[str, Any]:
    return {
        "h": needs.h,
        "input_size": needs.input_size,
        "futr_exog_list": sorted(needs.columns.future),
        "hist_exog_list": sorted(needs.columns.past),
        "stat_exog_list": sorted(needs.columns.static),
        "takes_missing": needs.gaps == Gaps.ALL,
    }
