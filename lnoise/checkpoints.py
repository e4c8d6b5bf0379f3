"""Loading a checkpoint's method, whichever it is."""

from pathlib import Path
from typing import Any

from lnoise import specs
from lnoise.checkpoint_file import read_checkpoint
from lnoise.errors import require
from lnoise.methods.classifier import Classifier


def load_method(path: Path | str, **arguments: Any) -> Classifier:
    """The method in a checkpoint, in evaluation mode on the CPU."""
    saved = read_checkpoint(Path(path))["lnoise"]
    kind = specs.factory({"class_path": saved["method"]}, "method", specs.subclass_of(Classifier)).func
    require(isinstance(kind, type), f"{path} is not a checkpoint of an lnoise method")
    return kind.load_from_checkpoint(path, map_location="cpu", weights_only=True, **arguments).eval()
