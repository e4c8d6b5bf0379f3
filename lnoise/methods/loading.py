"""Loading a checkpoint's method, whichever it is."""

from pathlib import Path

from lnoise.core.lightning_internals import module_from
from lnoise.errors import require
from lnoise.methods.base import Method
from lnoise.storage import specs
from lnoise.storage.checkpoint import SavedRun


def load_method(path: Path | str) -> Method:
    """The method in a checkpoint, in evaluation mode on the CPU."""
    return method_of(SavedRun.read(Path(path)))


def method_of(saved: SavedRun) -> Method:
    kind = specs.factory({"class_path": saved.method}, "method", specs.subclass_of(Method)).func
    require(isinstance(kind, type), "this is not a checkpoint of an lnoise method")
    return module_from(kind, saved.content).eval()
