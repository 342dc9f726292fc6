"""A saved guard: one zip of JSON and safetensors, replaced in one step."""

import io
import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
from neuralforecast import NeuralForecast
from torch import Tensor

from nf_exorobust._upstream import loads_as_itself, snapshot
from nf_exorobust.data.storage import write_atomically
from nf_exorobust.evaluation.results import versions

FILE, FORMAT, FORMAT_VERSION = "feedguard.zip", "nf_exorobust.FeedGuard", 1
MAX_UNPACKED_BYTES = 8 * 1024**3
_UNREADABLE = (zipfile.BadZipFile, KeyError, json.JSONDecodeError, safetensors.SafetensorError)


def _header(archive: zipfile.ZipFile) -> dict[str, Any]:
    document = json.loads(archive.read("guard.json"))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise KeyError("format")
    return document


def check_destination(path: str | Path) -> Path:
    """The file that a guard saved at `path` goes to. Raises if something that is not a guard is in the way."""
    file = Path(path) / FILE
    if Path(path).exists() and not Path(path).is_dir():
        raise ValueError(f"{path} is a file. A guard is saved into a folder.")
    if file.exists():
        try:
            with zipfile.ZipFile(file) as archive:
                _header(archive)
        except _UNREADABLE as error:
            raise ValueError(
                f"{file} is not a saved guard, so it was left alone. Move it, or save elsewhere."
            ) from error
    return file


def save(path: str | Path, nf: NeuralForecast, document: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Write the models, a JSON document and tensors."""
    file, nf = check_destination(path), snapshot(nf)
    names = [repr(model) for model in nf.models]
    for number, model in enumerate(nf.models):
        if not loads_as_itself(model):
            raise TypeError(
                f"{type(model).__name__} would load as another class. Add ExoDropoutMixin to it, which registers it; "
                "exo_dropout=0 turns the dropout off."
            )
        model.alias = f"model{number:04}"  # the library makes file names of aliases, and loads in their order
        for option in ("accelerator", "devices"):  # the machine that loads it decides these
            model.hparams.pop(option, None)
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "versions": versions(), "models": names}
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(buffer, "w") as archive:
        nf.save(folder, save_dataset=False, overwrite=True)
        for member in sorted(Path(folder).iterdir()):
            archive.write(member, f"models/{member.name}")
        archive.writestr("guard.json", json.dumps({**header, **document}))
        archive.writestr(
            "guard.safetensors", safetensors.torch.save({k: v.contiguous().clone() for k, v in tensors.items()})
        )
    write_atomically(file, buffer.getvalue())


def load(path: str | Path) -> tuple[NeuralForecast, dict[str, Any], dict[str, Tensor]]:
    """Read what `save` wrote. Only JSON and safetensors are opened, so no code runs."""
    file = Path(path) / FILE
    if not file.is_file():
        raise FileNotFoundError(f"There is no saved guard in {path}: it has no {FILE}.")
    try:
        with zipfile.ZipFile(file) as archive, tempfile.TemporaryDirectory() as folder:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"{file} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, which no guard needs.")
            document = _header(archive)
            if document["format_version"] != FORMAT_VERSION:
                raise ValueError(f"{file} has format version {document['format_version']}. Upgrade nf_exorobust.")
            archive.getinfo("models/configuration.json")  # without it the library would look for pickles
            for name in archive.namelist():
                if name.startswith("models/") and name.endswith((".json", ".safetensors")):
                    (Path(folder) / Path(name).name).write_bytes(archive.read(name))
            nf, tensors = NeuralForecast.load(folder), safetensors.torch.load(archive.read("guard.safetensors"))
    except _UNREADABLE as error:
        raise ValueError(f"{file} is damaged or is not a saved guard. Copy it again, or fit again.") from error
    for model, name in zip(nf.models, document["models"], strict=True):
        model.alias = name
    return nf, document, tensors
