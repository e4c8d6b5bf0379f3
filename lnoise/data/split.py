"""One split of a DataModule, and the loader that serves it in batches."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset, default_collate
from torchvision.transforms.functional import to_tensor

from lnoise.core import ranks, seeds, threads
from lnoise.core.feed import Feed, Labelled, checksum
from lnoise.data.corpus import Corpus


class Split(Feed, Dataset[tuple[Tensor, int, int]]):
    """Part of a corpus. As a PyTorch data set it gives (image, label, index), with no `crop` or `flip`."""

    transform: Callable[..., Any] | None = None
    eval_transform: Callable[..., Any] | None = None

    def __init__(
        self, corpus: Corpus, positions: Any, batch_size: int, seed: int, crop: bool = False, flip: bool = False
    ) -> None:
        self.images = corpus.images
        self.classes = corpus.classes
        self.name = corpus.name
        self.view = self.images.view
        self.is_photos = self.images.is_slow
        self.index = torch.as_tensor(positions)
        self.labels = torch.from_numpy(corpus.labels)
        self.batch_size = batch_size
        self.seed = seed
        self.crop = crop
        self.flip = flip
        self.root = self.images.root
        self.groups = corpus.groups
        self.columns = corpus.columns
        self.set_aside = corpus.set_aside
        self.corpus = corpus
        self._draws: dict[tuple[int, int], Tensor] = {}

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, item: int) -> tuple[Tensor, int, int]:
        position = self.index[item]
        image = self._transformed(position[None], self.transform) if self.transform else self.read(position[None])
        return image[0], int(self.labels[position]), int(position)

    def pixels(self, index: Tensor, boxes: Tensor | None = None) -> Tensor:
        if self.eval_transform and boxes is None:
            return self._transformed(index, self.eval_transform)
        return self.images.read(index.to(self.images.device), boxes)

    def views(self, index: Tensor, draw: tuple[int, int]) -> Tensor:
        if self.transform and self.stand_ins is None:
            return self._transformed(index, self.transform)
        return super().views(index, draw)

    def _transformed(self, index: Tensor, transform: Callable[..., Any]) -> Tensor:
        views = [transform(self.images.picture(position)) for position in index.tolist()]
        return default_collate([to_tensor(view) if hasattr(view, "getbands") else view for view in views])

    def boxes(self, index: Tensor, draw: tuple[int, int] | None = None) -> Tensor | None:
        if not (self.crop or self.flip) or self.stand_ins is not None:
            return None
        index = index.to(self.images.device)
        uniform = torch.rand(len(index), 5, device=index.device) if draw is None else self._uniform(draw)[index]
        boxes = self.images.crops(index, uniform[:, :4]) if self.crop else self.images.centre(index)
        left, top, right, bottom = boxes.T
        return torch.where(self.flip & (uniform[:, 4:] < 0.5), torch.stack([right, top, left, bottom], dim=1), boxes)

    def _uniform(self, draw: tuple[int, int]) -> Tensor:
        # One row per sample, so that a view depends on neither the batch size nor the number of ranks.
        if (table := self._draws.get(draw)) is None:
            numbers = seeds.generator(self.seed, seeds.VIEW, *draw).random((len(self.labels), 5), "float32")
            # Flips alternate from epoch to epoch, so no two epochs in a row repeat an image.
            first_flips = seeds.generator(self.seed, seeds.FLIP, draw[1]).random(len(self.labels), "float32")
            numbers[:, 4] = (first_flips < 0.5) ^ (draw[0] % 2)
            table = torch.from_numpy(numbers).to(self.images.device)
            self._draws = {key: value for key, value in self._draws.items() if key[0] == draw[0]} | {draw: table}
        return table

    def short_sides(self, index: Tensor) -> Tensor:
        sizes = self.images.sizes
        return super().short_sides(index) if sizes is None else sizes[index].amin(1)

    def picture(self, position: int) -> Image.Image:
        return self.images.picture(position)

    def paths(self) -> list[str]:
        return [self.images.path(position) for position in self.index.tolist()]

    def unreadable(self) -> list[dict[str, Any]]:
        reasons = self.images.unreadable
        path = self.images.path
        rows = sorted(self.corpus.unreadable.items())
        return [{"index": p, "path": path(p), "given_label": label, "reason": reasons[p]} for p, label in rows]

    def is_split_from(self, other: Labelled) -> bool:
        return isinstance(other, Split) and other.corpus is self.corpus

    def fingerprint(self) -> dict[str, int]:
        view = checksum(torch.tensor([*self.view.size, self.view.resize or 0]))
        return self._label_fingerprint() | {"images": self.images.checksum(), "image size": view}

    def to(self, device: torch.device) -> None:
        super().to(device)
        self.images.to(device)
        self.index = self.index.to(self.images.device)
        self.labels = self.labels.to(self.images.device)
        self._draws = {}


class Loader:
    """Whole batches, augmented at once on the device. Under DDP each rank gets its share of every batch.

    Each pass takes the next epoch's order and views. `set_epoch` chooses the epoch, and Lightning calls it.
    """

    batch_sampler = None

    def __init__(
        self,
        dataset: Split,
        training: bool,
        with_index: bool = True,
        finish: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.dataset = dataset
        self.training = training
        self.with_index = with_index
        self.finish = finish
        self.batch_size = dataset.batch_size
        self._next_epoch = 0
        self._progress = self._resume = (0, 0)

    @property
    def sampler(self) -> "Loader":
        return self

    def set_epoch(self, epoch: int) -> None:
        self._next_epoch = epoch

    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        split = self.dataset
        epoch = self._next_epoch
        self._next_epoch += 1
        order = split.index
        if self.training:
            order = order[torch.from_numpy(seeds.generator(split.seed, seeds.ORDER, epoch).permutation(len(order)))]
        skipped = self._resume[1] if self._resume[0] == epoch else 0
        self._resume = (0, 0)
        parts = [ranks.own(part) for part in order.split(self.batch_size)[skipped:]]
        # On a CPU, reading ahead would only take cores from the network.
        read = threads.map_ahead if split.is_photos and split.stand_ins is None and split.target.type != "cpu" else map
        for number, batch in enumerate(read(partial(self._batch, epoch=epoch), parts), 1):
            self._progress = epoch, skipped + number
            yield batch

    def _batch(self, index: Tensor, epoch: int) -> tuple[Tensor, ...]:
        split = self.dataset
        images = split.views(index, (epoch, 0))
        images = images if self.finish is None else self.finish(images)
        return (images, split.labels[index], index) if self.with_index else (images, split.labels[index])

    def state_dict(self) -> dict[str, Any]:
        return {"progress": self._progress}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._progress = self._resume = state_dict["progress"]
