"""Opening a checkpoint without running anything in it."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from lnoise import specs
from lnoise.errors import InputError, require
from lnoise.methods.classifier import Classifier, saved_state


def read_checkpoint(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"there is no checkpoint at {path}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (UnpicklingError, RuntimeError, OSError, EOFError) as error:
        raise InputError(f"{path} is damaged, or is not an lnoise checkpoint") from error
    saved_state(checkpoint)
    return checkpoint


def load_method(path: Path | str, **arguments: Any) -> Classifier:
    """The method in a checkpoint, whichever it is, in evaluation mode on the CPU."""
    saved = saved_state(read_checkpoint(Path(path)))
    kind = specs.factory({"class_path": saved["method"]}, "the method", specs.subclass_of(Classifier)).func
    require(isinstance(kind, type), f"{path} is not a checkpoint of an lnoise method")
    return kind.load_from_checkpoint(path, map_location="cpu", weights_only=True, **arguments).eval()
