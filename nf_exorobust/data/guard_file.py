"""The file of a saved guard, as far as it can be handled without the models' slow imports."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors

FILE, FORMAT, FORMAT_VERSION = "feedguard.zip", "nf_exorobust.FeedGuard", 3
MAX_UNPACKED_BYTES = 8 * 1024**3
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, json.JSONDecodeError, safetensors.SafetensorError)
_DAMAGED_STARTS = (b"PK", b"\0\0", b"P", b"")  # a zip that was cut short, or a file that a crash left blank


def check_destination(path: str | Path) -> Path:
    """The file that a guard saved at `path` goes to. Raises if something that never was a guard is in the way."""
    file = Path(path) / FILE
    if Path(path).exists() and not Path(path).is_dir():
        raise ValueError(f"{path} is a file. A guard is saved into a folder.")
    if file.exists() and not _is_or_was_a_guard(file):
        raise ValueError(f"{file} is not a saved guard, so it was left alone. Move it, or save elsewhere.")
    return file


def _is_or_was_a_guard(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return "guard.json" in archive.namelist()
    except _UNREADABLE:
        with file.open("rb") as content:
            return content.read(2) in _DAMAGED_STARTS


@contextmanager
def opened(path: str | Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """The zip in the folder `path`, and its document. Damage that shows inside the block is reported as such."""
    file = Path(path) / FILE
    if not file.is_file():
        raise FileNotFoundError(f"There is no saved guard in {path}: it has no {FILE}.")
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"{file} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, which no guard needs.")
            document = json.loads(archive.read("guard.json"))
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise KeyError("format")
            if document["format_version"] not in range(1, FORMAT_VERSION + 1):
                raise ValueError(f"{file} has format version {document['format_version']}. Upgrade nf_exorobust.")
            yield archive, document
    except _UNREADABLE as error:
        raise ValueError(f"{file} is damaged or is not a saved guard. Copy it again, or fit again.") from error
