"""A labelled set of images on its way from the disk, through the noise, to its splits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lnoise.data.images import ArrayImages, Images
from lnoise.errors import require
from lnoise.feed import Feed
from lnoise.npz import as_pixels, named_arrays, numbered

NO_CLASS = -1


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
    """

    images: Images
    labels: np.ndarray
    classes: list[str]
    name: str = ""
    root: Path = Path("data")
    groups: np.ndarray | None = None
    unreadable: dict[int, str] = field(init=False)
    input_classes: list[str] = field(init=False)
    used: np.ndarray = field(init=False)
    true_labels: np.ndarray = field(init=False)
    damaged: np.ndarray = field(init=False)
    risk: np.ndarray = field(init=False)
    expectations: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.labels, self.input_classes = self.labels.astype(np.int64), self.classes
        self.unreadable = dict.fromkeys(self.images.unreadable, "")
        self.used, self.true_labels = np.delete(np.arange(len(self.labels)), list(self.unreadable)), self.labels.copy()
        self.damaged, self.risk = np.zeros(len(self.labels), bool), np.zeros(len(self.labels))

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


@dataclass(frozen=True)
class Truth:
    """What the injected noise did, by sample index. It is for metrics alone; no method reads it."""

    labels: Tensor
    corrupted: Tensor
    expected_rate: float | None
    realised_rate: float

    @property
    def out_of_set(self) -> Tensor:
        return self.labels == NO_CLASS

    def to(self, device: torch.device) -> "Truth":
        return replace(self, labels=self.labels.to(device), corrupted=self.corrupted.to(device))

    def matrix(self, feed: Feed) -> Tensor:
        """For each given label of `feed`, the share of its images that is truly of each class."""
        index, classes = feed.index.cpu(), len(feed.classes or ())
        given, true = feed.labels.cpu()[index], self.labels.cpu()[index]
        counts = (given * classes + true)[true != NO_CLASS].bincount(minlength=classes**2).view(classes, classes)
        return counts / given.bincount(minlength=classes).clamp(min=1)[:, None]


def corpus_of(source: Path | Mapping[str, Any], classes: list[str] | None = None, labelled: bool = True) -> Corpus:
    """Check arrays and put them in one form. Given `classes`, the labels are made to number those."""
    arrays, where = named_arrays(source)
    for key in ("images", "labels") if labelled else ("images",):
        require(key in arrays, f"{where} must hold `{key}`, but holds {', '.join(arrays) or 'nothing'}")
    pixels = as_pixels(arrays["images"], where)
    if not labelled:
        return unlabelled_corpus(ArrayImages(pixels))
    labels, names = numbered(arrays["labels"], arrays.get("classes"), classes, where)
    require(len(labels) == len(pixels), f"{where} has {len(pixels)} images but {len(labels)} labels")
    return Corpus(ArrayImages(pixels), labels, names)
