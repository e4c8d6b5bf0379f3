"""Writing output files: whole or not at all, and safe to open in a spreadsheet."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from lnoise.errors import RunError

FORMULA_START = r"[=+\-@\t\r']"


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


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: text[name].str.replace(f"^({FORMULA_START})", r"'\1", regex=True) for name in text})
    with atomic(path) as scratch:
        table.to_csv(scratch, index=False, float_format="%.6g", errors="backslashreplace")


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LNOISE_CACHE") or user_cache / "lnoise")
