"""Writing files safely."""

import glob
import os
import stat
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

_ANY_DRAFT_ID = "[0-9a-f]" * 32
_NEW_FILE_MODE = 0o666  # less the umask


def versions() -> dict[str, str]:
    """Versions of the packages that decide a score. Saved files note them."""
    return {name: version(name) for name in ("nf_exorobust", "neuralforecast", "torch", "pytorch-lightning")}


def write_atomically(path: str | Path, content: bytes) -> None:
    """Write `content` so that a reader, or a crash, sees the old file or the new one and never half of one.

    The file keeps its permissions, and drafts that a killed writer left beside it are removed.
    """
    path = Path(path)
    if path.exists() and not path.is_file():  # a device or a pipe, such as /dev/stdout; a folder raises here
        path.write_bytes(content)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    while not _replace(path, content):
        pass
    for pattern in (f".{glob.escape(_stem(path))}.{_ANY_DRAFT_ID}.tmp", f".{_ANY_DRAFT_ID}.tmp"):
        for left_over in path.parent.glob(pattern):
            left_over.unlink(missing_ok=True)


def _stem(path: Path) -> str:
    return path.name[:40]  # so that the draft's name is never too long


def _replace(path: Path, content: bytes) -> bool:
    """False if another writer, who finished first, took our draft for a left-over."""
    draft = path.with_name(f".{_stem(path)}.{uuid.uuid4().hex}.tmp")
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode or _NEW_FILE_MODE)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            if mode is not None:
                draft.chmod(mode)
            draft.replace(path)
        except FileNotFoundError:
            return False
        return True
    finally:
        draft.unlink(missing_ok=True)


def csv_text(table: pd.DataFrame) -> str:
    """`table` as CSV, with an apostrophe before any text that a spreadsheet would take for a formula."""

    def quoted(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    safe = (
        table.apply(lambda column: column.astype(object).map(quoted) if column.dtype.kind in "OU" else column)
        if len(table)
        else table
    )
    return safe.rename(columns=quoted).to_csv(index=False, lineterminator="\n")
