"""A labelled set of images on its way from the disk, through the noise, to its splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lnoise.core.intake import unlabelled
from lnoise.core.labels import NO_LABEL, class_numbers, numbered
from lnoise.data.images import ArrayImages, Images
from lnoise.data.photos.reader import PhotoReader
from lnoise.errors import require
from lnoise.storage.npz import as_pixels, named_arrays


@dataclass
class Corpus:
    """Arrays have one entry per position in the user's input.

    Attributes:
        input_classes: The classes before noise held any out.
        used: The positions that take part.
        true_labels: The labels before any noise, or NO_CLASS for an image that belongs to none.
        damaged: Which images were damaged.
        risk: Each sample's chance of having been corrupted by the noise so far.
        expectations: How many times noise has stated that chance.
        unreadable: The given label's name for each position whose image cannot be used.
        groups: A number per sample; those that share one stay on one side of the validation split.
        root: Where data sets are kept, for noise that needs another.
        reader: What opens a folder of images, for noise that needs one.
        columns: The user's other columns.
        set_aside: What the input holds that is not used, in words.
    """

    images: Images
    labels: np.ndarray
    classes: list[str]
    name: str = ""
    root: Path = Path("data")
    groups: np.ndarray | None = None
    reader: PhotoReader = field(default_factory=PhotoReader)
    columns: pd.DataFrame | None = None
    set_aside: Sequence[str] = ()
    unreadable: dict[int, str] = field(init=False)
    input_classes: list[str] = field(init=False)
    used: np.ndarray = field(init=False)
    true_labels: np.ndarray = field(init=False)
    damaged: np.ndarray = field(init=False)
    risk: np.ndarray = field(init=False)
    expectations: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        labelled = np.flatnonzero(self.labels != NO_LABEL)
        self.labels = self.labels.astype(np.int64).clip(0)
        self.input_classes = self.classes
        self.unreadable = dict.fromkeys(self.images.unreadable, "")
        self.used = labelled[~np.isin(labelled, list(self.unreadable))]
        self.true_labels = self.labels.copy()
        self.damaged = np.zeros(len(self.labels), bool)
        self.risk = np.zeros(len(self.labels))

    def number_by(self, classes: list[str]) -> None:
        """Before any noise. They must include its own."""
        self.labels = class_numbers(self.classes, classes, "the data")[self.labels]
        self.true_labels = self.labels.copy()
        self.classes = self.input_classes = classes

    def keep_only(self, positions: np.ndarray, labels: np.ndarray) -> None:
        """Before any noise: use these samples alone, with these labels."""
        self.labels[positions] = self.true_labels[positions] = labels
        self.used = np.intersect1d(self.used, positions)

    def by_class(self) -> list[np.ndarray]:
        """The used positions of each given label."""
        labels = self.labels[self.used]
        bounds = np.bincount(labels, minlength=len(self.classes)).cumsum()[:-1]
        return np.split(self.used[np.argsort(labels, kind="stable")], bounds)

    def sample(self, rate: float, rng: np.random.Generator) -> np.ndarray:
        """Exactly round(rate x size) positions of each class."""
        return np.concatenate([rng.permutation(members)[: round(rate * len(members))] for members in self.by_class()])

    def expect(self, chance: float | np.ndarray) -> None:
        """Note that the used samples had this further chance of being corrupted."""
        self.risk[self.used] = 1 - (1 - self.risk[self.used]) * (1 - chance)
        self.expectations += 1


def unlabelled_corpus(images: Images) -> Corpus:
    return Corpus(images, np.zeros(len(images)), [])


def corpus_of(
    source: Path | str | Mapping[str, Any], classes: list[str] | None = None, labelled: bool = True
) -> Corpus:
    """Check arrays and put them in one form. Given `classes`, the labels are made to number those."""
    return corpus_of_arrays(*named_arrays(source), classes, labelled)


def corpus_of_arrays(
    arrays: dict[str, Any], where: str, classes: list[str] | None = None, labelled: bool = True
) -> Corpus:
    for key in ("images", "labels") if labelled else ("images",):
        require(key in arrays, f"{where} must hold `{key}`, but holds {', '.join(arrays) or 'nothing'}")
    pixels = as_pixels(arrays["images"], where)
    if not labelled:
        return unlabelled_corpus(ArrayImages(pixels))
    labels, names = numbered(arrays["labels"], arrays.get("classes"), classes, where)
    require(len(labels) == len(pixels), f"{where} has {len(pixels)} images but {len(labels)} labels")
    return Corpus(ArrayImages(pixels), labels, names, set_aside=unlabelled(int((labels == NO_LABEL).sum())))
