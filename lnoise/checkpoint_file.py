"""A checkpoint as a file: written whole, and opened without running anything in it."""

from io import BytesIO
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from lnoise import files
from lnoise.errors import InputError, require

FORMAT_VERSION = 1


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    # Through memory, since PyTorch's own writer hides why a write failed.
    content = BytesIO()
    torch.save(checkpoint, content)
    files.write_bytes(path, content.getbuffer())


def require_whole(path: Path) -> None:
    """PyTorch writes a checksum for each tensor, but never reads it."""
    require(path.is_file(), f"there is no checkpoint at {path}")
    try:
        with ZipFile(path) as archive:
            require(archive.testzip() is None, f"{path} is damaged: its content does not match its checksums")
    except (BadZipFile, OSError, EOFError) as error:
        raise _unusable(path) from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    require_whole(path)
    try:
        # Not memory-mapped: Windows would then refuse to replace the file.
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (UnpicklingError, RuntimeError, OSError, EOFError) as error:
        raise _unusable(path) from error
    saved_state(checkpoint)
    return checkpoint


def saved_state(checkpoint: Any) -> dict[str, Any]:
    require(isinstance(checkpoint, dict) and "lnoise" in checkpoint, "this is not a checkpoint of an lnoise method")
    require(checkpoint["lnoise"]["format"] <= FORMAT_VERSION, "this checkpoint is from a newer lnoise; upgrade it")
    return checkpoint["lnoise"]


def _unusable(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or is not an lnoise checkpoint")
