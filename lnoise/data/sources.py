"""The public 32 x 32 sets: downloaded once, then kept in the prepared form."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torchvision import datasets
from torchvision.datasets.utils import download_url

from lnoise.data.corpus import Corpus, corpus_of
from lnoise.errors import InputError
from lnoise.storage.npz import read_npz, write_npz

HUMAN_LABELS_URL = "https://github.com/UCSC-REAL/cifar-10-100n/raw/49df7d8a69e355470c77c1c2f2424916325a394b/data/"
HUMAN_LABELS_MD5 = {
    "CIFAR-10_human.pt": "96644db5574813cae939af5f7f2a0aec",
    "CIFAR-100_human.pt": "a67b45c1d7992051865b5c755bd68bb1",
}
NUMPY_PARTS = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    **{
        (module, "_reconstruct"): np.zeros(0).__reduce__()[0]
        for module in ("numpy.core.multiarray", "numpy._core.multiarray")
    },
    **{
        (module, "scalar"): np.int8(0).__reduce__()[0] for module in ("numpy.core.multiarray", "numpy._core.multiarray")
    },
}


def prepared(root: Path, name: str, split: str) -> Corpus:
    """`<root>/<name>/<split>.npz`, made from the official release if it is not there."""
    path = root / name / f"{split}.npz"
    _fetch_once(path, lambda: _official(name, path.parent, split))
    corpus = corpus_of(path)
    corpus.name = name
    corpus.root = root
    return corpus


def human_labels(root: Path, name: str) -> dict[str, np.ndarray]:
    """The label sets of CIFAR-10N or CIFAR-100N (Wei et al., 2022), for `name` cifar10 or cifar100."""
    path = root / f"{name}n" / "labels.npz"
    _fetch_once(path, lambda: _official_human_labels(path.parent, f"CIFAR-{name.removeprefix('cifar')}_human.pt"))
    return read_npz(path)


def _official(name: str, folder: Path, split: str) -> dict[str, Any]:
    # torchvision checks each file's MD5 before it unpickles it.
    if name == "svhn":
        svhn = datasets.SVHN(folder, split, download=True)
        return {"images": svhn.data.transpose(0, 2, 3, 1), "labels": svhn.labels, "classes": [*"0123456789"]}
    cifar = (datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100)(folder, split == "train", download=True)
    return {"images": cifar.data, "labels": np.array(cifar.targets, np.int64), "classes": cifar.classes}


def _official_human_labels(folder: Path, file_name: str) -> dict[str, Any]:
    download_url(HUMAN_LABELS_URL + file_name, folder, md5=HUMAN_LABELS_MD5[file_name])
    allowed: list[Any] = [(part, ".".join(name)) for name, part in NUMPY_PARTS.items()]
    with torch.serialization.safe_globals([*allowed, np.dtypes.Int64DType]):
        return torch.load(folder / file_name, weights_only=True)


def _fetch_once(path: Path, fetch: Callable[[], dict[str, Any]]) -> None:
    if not path.exists():
        with downloading(path):
            if not path.exists():
                write_npz(path, **fetch())


@contextmanager
def downloading(path: Path) -> Iterator[None]:
    """Let one process at a time fetch `path`, and turn a failure into one line."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):
            yield
    except (OSError, HTTPException) as error:
        raise InputError(
            f"{path} is missing and cannot be downloaded ({error}); "
            "check the network and the option `root`, or copy it there"
        ) from error
    except (RuntimeError, UnpicklingError, EOFError) as error:
        raise InputError(f"the download in {path.parent} is damaged; delete it and run again") from error
