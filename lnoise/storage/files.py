"""Writing output files: whole or not at all, and safe to open in a spreadsheet."""

import csv
import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from lnoise.errors import RunError
from lnoise.storage import cells


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_csv(path: Path, table: pd.DataFrame, labels: Sequence[str] = (), classes: Sequence[str] = ()) -> None:
    """Text stays text, in a spreadsheet and when it is read back. The columns `labels` hold names from `classes`."""
    cell_of = cells.label_cells([*classes, *(name for column in labels for name in table[column].dropna().unique())])
    worded = table.select_dtypes(exclude=["number", "bool"])
    texts = {name: cells.written(column, cell_of if name in labels else None) for name, column in worded.items()}
    header = cells.guarded(pd.Series(table.columns, dtype=str))
    # Unless they are quoted, these end a cell or a row for some reader.
    is_delicate = any(column.str.contains(r"[\r\t;]|^ ").any() for column in (header, *texts.values()))
    with atomic(path) as scratch:
        pd.DataFrame(dict(table.items()) | texts).to_csv(
            scratch,
            header=header.tolist(),
            index=False,
            float_format="%.6g",
            quoting=csv.QUOTE_ALL if is_delicate else csv.QUOTE_MINIMAL,
        )


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LNOISE_CACHE") or user_cache / "lnoise")
