"""What the DataModules for photos share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lnoise.core.labels import class_numbers, name_of
from lnoise.core.view import SizedModel, View
from lnoise.data.base import NoisyData, announce
from lnoise.data.corpus import Corpus, unlabelled_corpus
from lnoise.data.images import Images
from lnoise.data.photos.files import Files
from lnoise.data.photos.listing import require_cache_outside
from lnoise.data.photos.origins import Origin
from lnoise.data.photos.reader import PhotoReader, default_workers
from lnoise.data.photos.store import Photos
from lnoise.data.reading.folders import class_folders
from lnoise.data.reading.request import Request
from lnoise.data.reading.table import SampleTable
from lnoise.errors import require, require_range
from lnoise.storage.files import cache_folder

DEFAULT_SIZE = 224
CROP_SHARE = 0.875


class PhotoData(NoisyData):
    """Images of any size, decoded once into a cache on disk.

    Args:
        image_size: The side of the network's input. By default the network's own, or else 224.
        resize: Scale the short side to this, and evaluate on the centre. By default the whole image is stretched to
            `image_size`, so nothing at its edge is lost.
        min_crop_area: The least share of an image that a random crop covers. None for crops of `image_size` pixels.
        cache: Keep decoded images on disk. False decodes them in every epoch, as happens where they would not fit.
        cache_dir: Where to keep them. By default $LNOISE_CACHE, or else ~/.cache/lnoise.
        workers: The threads that decode and crop. By default one per core, up to 16.
        batch_size: The size of a batch over all devices.
    """

    def __init__(
        self,
        image_size: int | None = None,
        resize: int | None = None,
        min_crop_area: float | None = 0.35,
        cache: bool = True,
        cache_dir: Path | str | None = None,
        workers: int | None = None,
        batch_size: int = 32,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, **kwargs)
        require_range("image_size", image_size, 1, 4096)
        require_range("resize", resize, image_size or 1, 8192)
        require_range("min_crop_area", min_crop_area, 0.001, 1)
        require_range("workers", workers, 1)
        self.image_size = image_size
        self.resize = resize
        self.photo_reader = PhotoReader(
            min_crop_area, cache, Path(cache_dir or cache_folder()), workers or default_workers()
        )
        self.view = self._view_for(DEFAULT_SIZE)
        self.model_view: View | None = None

    def _view_for(self, network_size: int) -> View:
        size = self.image_size or min(network_size, self.resize or network_size)
        # Crops of a fixed size need a larger picture to be cut from.
        needs_margin = self.crop and self.photo_reader.min_crop_area is None
        return View(size, size, self.resize or (round(size / CROP_SHARE) if needs_margin else None))

    def adapt_to(self, model: object) -> None:
        """Take the view that the model was trained with, or else its network's input size."""
        super().adapt_to(model)
        if not isinstance(model, SizedModel):
            return
        self.model_view = view = model.view
        if view is None or self.image_size not in (None, view.height) or self.resize not in (None, view.resize):
            asked = self._view_for(self.image_size or model.photo_size() or DEFAULT_SIZE)
            view = replace(view or asked, height=asked.height, width=asked.width, resize=asked.resize)
        view = replace(view, levels=view.levels or self.view.levels)
        if view != self.view:
            self.view = view
            self.forget()

    def photos(self, origin: Origin, training: np.ndarray | None = None) -> Photos:
        """The first with more than 8 bits settle the levels for all, by the images at `training` if that is given."""
        photos = self.photo_reader.photos(origin, self.view, training)
        self.view = photos.view
        return photos

    def labelled(self, files: Files, names: Sequence[str], classes: list[str] | None = None, name: str = "") -> Corpus:
        """A corpus of files and their class names. Given `classes`, the labels are made to number those."""
        table = SampleTable(files, str(files.identity), np.arange(len(names)), pd.Categorical(names))
        corpus = corpus_of_table(table, self.photos(files), classes)
        corpus.name = name
        return corpus

    def class_folders(self, folder: Path, root: Path, classes: list[str] | None = None) -> Corpus:
        require_cache_outside(folder, self.photo_reader.cache_dir)
        found = class_folders(folder, root, None, Request(classes=classes))
        found.want_only_its_images()
        table = found.tables["train"]
        announce(found.where, {"train": len(table)}, table.names(), found.choices, found.set_aside)
        return corpus_of_table(table, self.photos(table.origin), classes)


def corpus_of_table(table: SampleTable, images: Images, classes: list[str] | None) -> Corpus:
    """Without `classes`, they are the table's own, or else those that have a readable image."""
    is_readable = np.ones(len(images), bool)
    is_readable[list(images.unreadable)] = False
    readable = table.positions[is_readable[table.positions]]
    require(len(readable), f"none of the images of {table.where} can be read")
    if table.labels is None:
        corpus = unlabelled_corpus(images)
    else:
        names = table.part(readable, table.where).names()
        classes = classes or table.classes or names
        numbers = np.zeros(len(table.labels.categories), np.int64)
        numbers[table.labels.categories.get_indexer(names)] = class_numbers(names, classes, table.where)
        labels = np.zeros(len(images), np.int64)
        labels[readable] = numbers[table.labels.codes[readable]]
        corpus = Corpus(images, labels, classes, groups=table.groups)
        # An item of a data set that cannot be loaded has no label either.
        is_own = table.labels.isna()
        is_own[table.positions] = True
        lost = np.flatnonzero(is_own & ~is_readable)
        corpus.unreadable = dict(zip(lost.tolist(), map(name_of, table.labels[lost]), strict=True))
    corpus.used = readable
    corpus.columns = table.columns
    return corpus
