"""Opening a checkpoint without running anything in it."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from lnoise.errors import InputError, require
from lnoise.methods.classifier import saved_state


def read_checkpoint(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"there is no checkpoint at {path}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (UnpicklingError, RuntimeError, OSError, EOFError) as error:
        raise InputError(f"{path} is damaged, or is not an lnoise checkpoint") from error
    saved_state(checkpoint)
    return checkpoint
