"""What the DataModules for photos share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lnoise.core.view import SizedModel, View
from lnoise.data.base import NoisyData
from lnoise.data.corpus import Corpus, unlabelled_corpus
from lnoise.data.photos.listing import labelled_files
from lnoise.data.photos.origins import Files, Origin
from lnoise.data.photos.reader import PhotoReader, default_workers
from lnoise.data.photos.store import Photos
from lnoise.data.split import Loader
from lnoise.errors import require, require_range
from lnoise.storage.files import cache_folder
from lnoise.storage.npz import numbered

DEFAULT_SIZE = 224
CROP_SHARE = 0.875


class PhotoData(NoisyData):
    """Images of any size, decoded once into a cache on disk.

    Args:
        image_size: The side of the network's input. By default the network's own, or else 224.
        resize: The short side that images are scaled to before cropping. By default `image_size` / 0.875. With `crop`
            off and no `resize`, the whole image is stretched to `image_size`.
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

    def _view_for(self, network_size: int) -> View:
        size = self.image_size or min(network_size, self.resize or network_size)
        return View(size, size, self.resize or (round(size / CROP_SHARE) if self.crop else None))

    def adapt_to(self, model: object) -> None:
        """Take the view that the model was trained with, or else its network's input size."""
        if not isinstance(model, SizedModel):
            return
        if model.view is not None and self.image_size is None and self.resize is None:
            view = model.view
        else:
            view = self._view_for(self.image_size or model.photo_size() or DEFAULT_SIZE)
        if view != self.view:
            self.view = view
            self.forget()

    def photos(self, origin: Origin) -> Photos:
        return self.photo_reader.photos(origin, self.view)

    def labelled(self, files: Files, names: Sequence[str], classes: list[str] | None = None, name: str = "") -> Corpus:
        """A corpus of files and their class names. Given `classes`, the labels are made to number those."""
        photos = self.photos(files)
        corpus = named_corpus(photos, names, np.arange(len(photos)), classes, str(files.identity))
        corpus.name = name
        return corpus

    def class_folders(self, folder: Path, root: Path, classes: list[str] | None = None) -> Corpus:
        self.photo_reader.require_cache_outside(folder)
        paths, names = labelled_files(folder, root)
        require(paths, f"{folder} has no class folders with images in them; it needs one folder per class")
        return self.labelled(Files(root, paths, folder), names, classes)

    def unlabelled(self, folder: Path) -> Loader:
        """Every image in a folder, at any depth."""
        return self.whole_loader(unlabelled_corpus(self.photo_reader.everything_in(folder, self.view)))


def named_corpus(
    photos: Photos, names: Sequence[str], positions: np.ndarray, classes: list[str] | None, where: str
) -> Corpus:
    """The images at `positions`, labelled by name. Without `classes`, they are those that have a readable image."""
    readable = np.setdiff1d(positions, list(photos.unreadable))
    require(len(readable), f"none of the images of {where} can be read")
    found = sorted({names[position] for position in readable.tolist()})
    number_of = {name: number for number, name in enumerate(found)}
    labels = np.zeros(len(photos), np.int64)
    given = np.array([number_of[names[position]] for position in readable.tolist()])
    labels[readable], classes = numbered(given, found, classes, where)
    corpus = Corpus(photos, labels, classes)
    corpus.used = readable
    corpus.unreadable = {position: names[position] for position in np.setdiff1d(positions, readable).tolist()}
    return corpus
