"""What an audit can be given: a folder, a list, or arrays of images or of features."""

import os
import zipfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np
import torch

from lnoise.core.feed import Labelled
from lnoise.core.samples import Samples
from lnoise.errors import require
from lnoise.storage.npz import named_arrays, numbered

if TYPE_CHECKING:
    from lnoise.data.base import NoisyData

Source = Union[str, Path, Mapping[str, Any], "NoisyData"]
BATCH_SIZE = 256


class Features(Labelled):
    """A user's own embeddings, in the place of images."""

    def __init__(self, arrays: Mapping[str, Any], where: str, like: "Features | None" = None) -> None:
        for key in ("features", "labels"):
            require(key in arrays, f"{where} must hold `{key}`, but holds {', '.join(arrays)}")
        features = np.asarray(arrays["features"])
        well_shaped = features.ndim == 2 and features.shape[0] and features.shape[1] >= 2
        require(well_shaped, f"the features of {where} have shape {features.shape}, not N x D with D of 2 or more")
        require(features.dtype.kind in "biuf", f"the features of {where} are not numbers")
        self.features = torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
        for row in torch.nonzero(~self.features.isfinite().all(1))[:1, 0].tolist():
            require(False, f"row {row} of the features of {where} holds NaN or infinity")
        width = like.features.shape[1] if like else features.shape[1]
        require(features.shape[1] == width, f"{where} has {features.shape[1]} features to a row, not {width}")
        given = np.asarray(arrays["labels"])
        require(len(np.atleast_1d(given)) == len(features), f"{where} has {len(features)} rows but {given.size} labels")
        labels, self.classes = numbered(given, arrays.get("classes"), like.classes if like else None, where)
        self.labels = torch.from_numpy(labels)
        self.index = torch.arange(len(labels))


def open_input(source: Source, test: Any, size: int, **options: Any) -> Samples[Labelled]:
    """`options` are those of the DataModule."""
    if not isinstance(source, str | os.PathLike | Mapping):
        require(test is None, "give the test set to the DataModule")
        return _samples_of(source)
    common: dict[str, Any] = {"val_fraction": 0, "batch_size": BATCH_SIZE, "crop": False}
    if isinstance(source, Mapping) or is_npz(Path(source)):
        arrays, where = named_arrays(source)
        tests = [] if test is None else [named_arrays(test)]
        require({"images", "features"} & set(arrays), f"{where} must hold `labels`, and `images` or `features`")
        if "images" in arrays and "features" not in arrays:
            return _samples_of(_data().Arrays(arrays, tests[0][0] if tests else None, **common))
        train = Features(arrays, where)
        return Samples(train, None, [Features(*arrays, like=train) for arrays in tests], train.classes or [])
    path = Path(source)
    common |= {"image_size": size, "cache_dir": options.pop("cache_dir")}
    if path.is_dir():
        require(
            test is None, f"for a folder, put the test images in {path / 'test'} and the others in {path / 'train'}"
        )
        return _samples_of(_data().ImageFolder(path, **common))
    require(path.exists(), f"there is no file or folder {path}")
    return _samples_of(_data().ImageList(path, test, **options, **common))


def is_npz(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy") or (zipfile.is_zipfile(path) and path.suffix.lower() != ".xlsx")


def _data() -> Any:
    """The DataModules bring Lightning with them, which an audit of features can do without."""
    return import_module("lnoise.data")


def _samples_of(data: "NoisyData") -> Samples[Labelled]:
    return Samples(data.train_set, data.val_set, data.test_sets, data.classes)
