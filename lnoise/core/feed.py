"""Where data and methods meet: a set of labelled images that can be read by sample index."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from lnoise.core import ranks, threads
from lnoise.core.view import View
from lnoise.errors import require

MAX_CLASSES = 100_000
BATCH_FORM = (
    "a batch must be (image, label, index), with float N x C x H x W pixels in [0, 1]; "
    "wrap your data set in FromDatasets, or leave normalisation to the network"
)


class Labelled:
    """The samples of one split, and their labels.

    Attributes:
        index: The samples of this split, as positions in the user's input.
        labels: The given label at every position, whichever split it is in.
        classes: The class names, or None where only label numbers are known.
        root: The folder that `paths` start from, where the images are files.
        groups: A number at every position; those that share one belong on one side of a validation split.
        columns: The user's other columns, with a row at every position.
        set_aside: What the input holds that is not used, in words.
    """

    index: Tensor
    labels: Tensor
    classes: list[str] | None = None
    root: Path | None = None
    groups: np.ndarray | None = None
    columns: pd.DataFrame | None = None
    set_aside: Sequence[str] = ()

    def paths(self) -> list[str]:
        """The file of each sample of this split, relative to the data's root; empty for arrays."""
        return [""] * len(self.index)

    def unreadable(self) -> list[dict[str, Any]]:
        """The `index`, `path`, `given_label` and `reason` of each image of the input that cannot be used."""
        return []

    def is_split_from(self, other: "Labelled") -> bool:
        """Whether both are parts of one input, so that their indices mean the same."""
        return False


class StandIns:
    """A row for each of the samples `index`, to be looked up by sample index."""

    def __init__(self, index: Tensor, rows: Tensor) -> None:
        self.rows = rows
        index = index.to(rows.device)
        self._row_of = index.new_zeros(int(index.max()) + 1)
        self._row_of[index] = torch.arange(len(index), device=rows.device)

    def __getitem__(self, index: Tensor) -> Tensor:
        return self.rows[self._row_of[index.to(self.rows.device)]]


class Feed(Labelled, ABC):
    """One split of a data set, with its images.

    Attributes:
        batch_size: The size of a batch over all ranks.
        view: What a network is given of each image.
        is_photos: Whether the images are of any size, for which the default is to fine-tune.
        flip: Whether training mirrors the images, and so a mirror image has the same class.
        noise_rate: The expected share of corrupted samples, where noise was injected.
        name: What this split's metrics are called, where there are several test sets.
        target: The device that the images are for. Whether they fit on it may differ from rank to rank.
        stand_ins: While a frozen network is fitted, the features that are read in the place of any view of the images.
    """

    batch_size: int
    view: View
    is_photos = False
    flip = False
    noise_rate: float | None = None
    name: str | None = None
    target = torch.device("cpu")
    stand_ins: StandIns | None = None

    @abstractmethod
    def pixels(self, index: Tensor, boxes: Tensor | None = None) -> Tensor:
        """Float images in [0, 1]: the parts in `boxes`, or the view used for evaluation."""

    def read(self, index: Tensor, boxes: Tensor | None = None) -> Tensor:
        """What a network is given: the pixels, or what stands in for them."""
        return self.pixels(index, boxes) if self.stand_ins is None else self.stand_ins[index]

    @abstractmethod
    def fingerprint(self) -> dict[str, int]:
        """Checksums by which a checkpoint recognises its training data."""

    def boxes(self, index: Tensor, draw: tuple[int, int] | None = None) -> Tensor | None:
        """Augmented views (see `functional.warp`): those of `draw`, an (epoch, view number), or else fresh ones.

        None where lnoise does not augment this data.
        """
        return None

    def views(self, index: Tensor, draw: tuple[int, int]) -> Tensor:
        """Augmented images."""
        return self.read(index, self.boxes(index, draw))

    @property
    def pass_size(self) -> int:
        """The size of a batch where nothing is learnt. Small images on a GPU need many to keep it busy."""
        return self.batch_size * (8 if self.target.type == "cuda" and max(self.view.size) <= 64 else 1)

    def batches(self, index: Tensor, size: int | None = None, ahead: bool = False) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch of `index` in turn, with this rank's share of its evaluation views.

        With `ahead`, photos are read on another thread while the batch before them is in use.
        """
        parts = list(index.split(size or self.pass_size)) if len(index) else []
        read = threads.map_ahead if ahead and self.is_photos else map
        return zip(parts, read(self.read, [ranks.own(part) for part in parts]), strict=True)

    def short_sides(self, index: Tensor) -> Tensor:
        """N, on the CPU: of the images as they are kept, which is never larger than they came."""
        return torch.full(index.shape, float(min(self.view.size)))

    def picture(self, position: int) -> Image.Image:
        """One image of the input, to look at."""
        pixels = (self.pixels(torch.tensor([position]))[0].clamp(0, 1) * 255).byte().cpu().numpy()
        return Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0])

    def to(self, device: torch.device) -> None:
        """Keep the images on `device`, if they can be."""
        self.target = device

    def _label_fingerprint(self) -> dict[str, int]:
        index = self.index.sort().values
        return {"sample count": len(index), "split": checksum(index), "labels": checksum(self.labels[index])}


class LoaderFeed(Feed):
    """A user's own DataLoader. One pass over it finds the labels, so a bad one is refused before training starts."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        require(
            isinstance(loader, DataLoader) and not isinstance(loader.dataset, IterableDataset),
            "a method needs one DataLoader over a data set with a length, or an lnoise DataModule",
        )
        self._loader = loader
        self._own_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", 128)
        self.batch_size = self._own_size * ranks.count()
        positions = sorted(getattr(loader.sampler, "indices", range(len(loader.dataset))))  # type: ignore[arg-type]
        require(positions, "the DataLoader is empty")
        labels = []
        index = []
        for batch in self._load(torch.tensor(positions).split(self._own_size)):
            require_batch_form(batch)
            self.view = View(*batch[0].shape[2:])
            labels.append(batch[1].cpu().long())
            index.append(batch[2].cpu().long())
        self.index = torch.cat(index)
        given = torch.cat(labels)
        require(self.index.min() >= 0, "a sample index is negative")
        require(len(self.index.unique()) == len(given), "two samples have the same index; each needs its own")
        require_labels(given.numpy(), MAX_CLASSES, "the DataLoader")
        self.labels = torch.zeros(int(self.index.max()) + 1, dtype=torch.long)
        self._position = torch.zeros_like(self.labels)
        self.labels[self.index] = given
        self._position[self.index] = torch.tensor(positions)

    def _load(self, positions: Iterable[Tensor]) -> DataLoader[Any]:
        loader = self._loader
        return DataLoader(
            loader.dataset,
            batch_sampler=[part.tolist() for part in positions],
            num_workers=loader.num_workers,
            collate_fn=loader.collate_fn,
            worker_init_fn=loader.worker_init_fn,
        )

    def pixels(self, index: Tensor, boxes: Tensor | None = None) -> Tensor:
        loader = self._loader
        return loader.collate_fn([loader.dataset[i] for i in self._position[index.cpu()].tolist()])[0]

    def batches(self, index: Tensor, size: int | None = None, ahead: bool = False) -> Iterator[tuple[Tensor, Tensor]]:
        if self.stand_ins is not None:
            return super().batches(index, size)
        parts = index.split(size or self.batch_size) if len(index) else ()
        loaded = self._load(self._position[ranks.own(part).cpu()] for part in parts)
        return ((part, batch[0]) for part, batch in zip(parts, loaded, strict=True))

    def fingerprint(self) -> dict[str, int]:
        # The loader may augment, so its pixels cannot be compared.
        return self._label_fingerprint()


def feed_of(loader: Any) -> Feed:
    dataset = getattr(loader, "dataset", None)
    return dataset if isinstance(dataset, Feed) and not isinstance(loader, DataLoader) else LoaderFeed(loader)


def whole_batch_size(loader: Any, batch_number: int, own_size: int) -> int:
    """How many distinct samples all ranks hold in this batch. Padding comes last, so cutting to this drops it."""
    if not isinstance(loader, DataLoader):
        feed = loader.dataset
        return min(feed.batch_size, len(feed.index) - batch_number * feed.batch_size)
    size = own_size * ranks.count()
    if isinstance(loader.sampler, DistributedSampler) and loader.batch_size:
        samples = len(loader.sampler.dataset)  # type: ignore[arg-type]
        return min(size, samples - batch_number * loader.batch_size * ranks.count())
    return size


def require_batch_form(batch: Any) -> None:
    require(isinstance(batch, tuple | list) and len(batch) == 3 and all(map(torch.is_tensor, batch)), BATCH_FORM)
    images, labels, _ = batch
    # Resampling overshoots a little.
    in_range = images.is_floating_point() and images.min() >= -0.01 and images.max() <= 1.01
    require(images.ndim == 4 and in_range, BATCH_FORM)
    require(labels.ndim == 1 and not labels.is_floating_point(), "each label must be one whole number")


def require_labels(labels: np.ndarray, num_classes: int, where: str) -> None:
    for position in np.flatnonzero((labels < 0) | (labels >= num_classes))[:1]:
        require(False, f"sample {position} of {where} has label {labels[position]}, outside 0 to {num_classes - 1}")


def checksum(values: Tensor) -> int:
    return zlib.crc32(values.cpu().contiguous().numpy().data)
