"""What an audit can be given: whatever the reader takes, or arrays of images, features or probabilities."""

import os
import sys
import zipfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from lnoise.core.feed import Labelled
from lnoise.core.intake import intake_line, unlabelled
from lnoise.core.labels import NO_LABEL, numbered
from lnoise.core.samples import Samples
from lnoise.errors import require
from lnoise.storage.npz import named_arrays

if TYPE_CHECKING:
    from lnoise.data.base import NoisyData

BATCH_SIZE = 256
ARRAY_NAMES = {"images", "features", "labels", "pred_probs"}
# No augmentation, and no image held out.
WHOLE = {"val_fraction": 0, "batch_size": BATCH_SIZE, "crop": False}


class Features(Labelled):
    """A user's own embeddings or probabilities, in the place of images."""

    def __init__(self, arrays: Mapping[str, Any], where: str, like: "Features | None" = None) -> None:
        require("labels" in arrays, f"{where} must hold `labels`, but holds {', '.join(arrays)}")
        given = np.atleast_1d(arrays["labels"])
        self.names: Any = arrays.get("classes", like.names if like else _names_of_columns(arrays, given))
        labels, self.classes = numbered(given, self.names, like.classes if like else None, where)
        self.labels = torch.from_numpy(labels.clip(0))
        self.index = torch.from_numpy(np.flatnonzero(labels != NO_LABEL))
        self.set_aside = unlabelled(len(labels) - len(self.index))
        self.features = None
        if like or "features" in arrays:
            require("features" in arrays, f"{where} must hold `features`, but holds {', '.join(arrays)}")
            self.features = _checked(np.asarray(arrays["features"]), len(labels), where, like)[self.index]
        sizes = {"test" if like else "train": len(self.index)}
        # Lightning's logger, which the DataModules use, would take seconds to import.
        print(intake_line(where, sizes, self.classes, (), self.set_aside), file=sys.stderr)


def _names_of_columns(arrays: Mapping[str, Any], labels: np.ndarray) -> list[int] | None:
    """Label numbers count the columns of `pred_probs`, though some class have no sample."""
    columns = np.shape(arrays.get("pred_probs", ()))[1:]
    return list(range(columns[0])) if columns and labels.dtype.kind in "iu" and labels.max() < columns[0] else None


def _checked(features: np.ndarray, count: int, where: str, like: Features | None) -> torch.Tensor:
    well_shaped = features.ndim == 2 and features.shape[0] and features.shape[1] >= 2
    require(well_shaped, f"the features of {where} have shape {features.shape}, not N x D with D of 2 or more")
    require(features.dtype.kind in "biuf", f"the features of {where} are not numbers")
    require(len(features) == count, f"{where} has {len(features)} rows but {count} labels")
    checked = torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
    for row in torch.nonzero(~checked.isfinite().all(1))[:1, 0].tolist():
        require(False, f"row {row} of the features of {where} holds NaN or infinity")
    if like:
        require(like.features is not None, "a test set is compared by its features, which the training set needs too")
        width = like.features.shape[1]  # type: ignore[union-attr]
        require(features.shape[1] == width, f"{where} has {features.shape[1]} features to a row, not {width}")
    return checked


def open_arrays(arrays: dict[str, Any], where: str, test: Any) -> Samples[Labelled]:
    tests = [] if test is None else [named_arrays(test)]
    has_evidence = {"images", "features", "pred_probs"} & set(arrays)
    require(has_evidence, f"{where} must hold `labels`, and `images` or `features` or `pred_probs`")
    if "images" in arrays and "features" not in arrays:
        return samples_of(data_modules().Arrays(arrays, tests[0][0] if tests else None, **WHOLE))
    train = Features(arrays, where)
    return Samples(train, None, [Features(*arrays, like=train) for arrays in tests], train.classes or [])


def open_images(source: Any, test: Any, size: int, **options: Any) -> Samples[Labelled]:
    """`options` are those of the DataModule."""
    if is_datamodule(source):
        require(test is None, "give the test set to the DataModule")
        return samples_of(source)
    return samples_of(data_modules().ImageList(source, test, image_size=size, **WHOLE, **options))


def is_arrays(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return path.suffix.lower() in (".npz", ".npy") or (not path.suffix and zipfile.is_zipfile(path))
    return isinstance(source, Mapping) and bool(ARRAY_NAMES & {str(key).lower() for key in source})


def is_datamodule(source: Any) -> bool:
    return hasattr(type(source), "train_set")


def data_modules() -> Any:
    """They bring Lightning with them, which an audit of features can do without."""
    return import_module("lnoise.data")


def samples_of(data: "NoisyData") -> Samples[Labelled]:
    return Samples(data.train_set, data.val_set, data.test_sets, data.classes)
