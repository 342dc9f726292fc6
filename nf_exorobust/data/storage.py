"""Writing files safely."""

import os
import uuid
from pathlib import Path
from typing import Any

import pandas as pd


def write_atomically(path: str | Path, content: bytes) -> None:
    """Write `content` so that a reader, or a crash, sees the old file or the new one and never half of one."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a device or a pipe, such as /dev/stdout; a folder raises here
        path.write_bytes(content)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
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
