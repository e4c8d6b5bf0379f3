"""ImageNet32 (Chrabaszcz et al., 2017), read from the user's own copy, since it needs a registration."""

import codecs
import pickle
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from lnoise.data.corpus import Corpus, corpus_of
from lnoise.data.sources import NUMPY_PARTS
from lnoise.errors import InputError, require
from lnoise.storage.npz import read_npz

# The official labels (from 1, in the ILSVRC devkit's order) of each CIFAR-10 class. ImageNet has no deer.
OVERLAP = {
    "airplane": "230 231 503",
    "automobile": "265-274",
    "bird": "383-441",
    "cat": "8 10 55 95 174",
    "dog": (
        "2-5 15 17-21 25-27 29 31-33 36 41-43 45-47 49-51 56 59-60 63-64 66 68-72 77 79 82 84 86-91 93-94 97-99 "
        "105-107 109-110 112-119 123-128 130-134 139-141 143-146 148-152 154 156 158 160-161 168 170-173 176-177 "
        "179-181 184 187 189 191-192 196-198 200 204 207-208 210-211"
    ),
    "frog": "499-501",
    "horse": "39 293",
    "ship": "221 235-248",
    "truck": "279-285",
}
# Its label numbers say which classes overlap, though a file hold only some.
NUMBERED = {"classes": np.arange(1000)}


def overlapping_labels(classes: list[str]) -> list[int]:
    """The ImageNet32 labels, from 0, that belong to any of `classes`."""
    spans = [span.split("-") for name in classes for span in OVERLAP.get(name.lower(), "").split()]
    return [label - 1 for span in spans for label in range(int(span[0]), int(span[-1]) + 1)]


def read_imagenet32(folder: Path) -> Corpus:
    """The prepared `train.npz`, or else one official training batch (128,000 images of all classes), zipped or not."""
    if (folder / "train.npz").exists():
        return corpus_of(NUMBERED | read_npz(folder / "train.npz"))
    found = sorted(folder.rglob("train_data_batch_*")) or sorted(folder.glob("*train*.zip"))
    require(found, f"ImageNet32 is missing: get Imagenet32_train_npz.zip from image-net.org and put it in {folder}")
    try:
        batch = _read_batch(found[0])
        images = np.asarray(batch["data"]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return corpus_of(NUMBERED | {"images": images, "labels": np.asarray(batch["labels"]) - 1})
    except (pickle.UnpicklingError, BadZipFile, EOFError, KeyError, ValueError) as error:
        raise InputError(f"{found[0]} is damaged or is not ImageNet32: {error}") from error


def _read_batch(path: Path) -> dict[str, Any]:
    if path.suffix != ".zip":
        with path.open("rb") as file:
            return _parse(file, path.name)
    with ZipFile(path) as archive:
        name = min(name for name in archive.namelist() if Path(name).name.startswith("train_data_batch_"))
        with archive.open(name) as member:
            return _parse(member, name)


def _parse(file: Any, name: str) -> dict[str, Any]:
    return dict(np.load(file)) if name.endswith(".npz") else _ArrayUnpickler(file, encoding="latin1").load()


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and nothing else, so a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = NUMPY_PARTS | {("_codecs", "encode"): codecs.encode}
        if (module, name) not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return allowed[module, name]
