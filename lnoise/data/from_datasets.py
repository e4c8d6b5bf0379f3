import threading
import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from lnoise.data.corpus import Corpus
from lnoise.data.images import ArrayImages, Images
from lnoise.data.photo_data import PhotoData
from lnoise.data.photos.decode import UnreadableError, decode, pixels_of, resized
from lnoise.data.photos.origins import Origin
from lnoise.errors import InputError, require
from lnoise.storage.npz import as_pixels, numbered

SMALL_SIDE = 64
IMAGE_KEYS = ("image", "img")
LABEL_KEYS = ("label", "labels", "fine_label")
# A user's data set may hold a file handle that threads cannot share.
_ONE_READER = threading.Lock()


class FromDatasets(PhotoData):
    """Any PyTorch or Hugging Face data set of images and labels. Give it no augmentation or normalisation.

    Items are (image, label) or dicts. An image is a PIL image, or an array or tensor of bytes or of floats in [0, 1].
    Images of one size up to 64 pixels are treated as Arrays does; others as photos.

    Args:
        train: The training set.
        val: A validation set, in place of `val_fraction`.
        test: A test set with clean labels.
        classes: The class names. By default the data set's own, or else the labels.
        image_key: The image's key in a dict. By default image or img.
        label_key: The label's key in a dict. By default label, labels or fine_label.
    """

    def __init__(
        self,
        train: Dataset,
        val: Dataset | None = None,
        test: Dataset | None = None,
        classes: list[str] | None = None,
        image_key: str | None = None,
        label_key: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        keys = ((image_key,) if image_key else IMAGE_KEYS, (label_key,) if label_key else LABEL_KEYS)
        self._train = _Items(train, *keys)
        self._val, self._test = (None if dataset is None else _Items(dataset, *keys) for dataset in (val, test))
        self._names = classes

    @cached_property
    def _small_size(self) -> tuple[int, int] | None:
        sizes = [*{(len(pixels), pixels.shape[1]) for pixels in self._train.sample()}]
        return sizes[0] if len(sizes) == 1 and max(sizes[0]) <= SMALL_SIDE and self.image_size is None else None

    @property
    def flips_by_default(self) -> bool:  # type: ignore[override]
        return self._small_size is None

    def _corpus_of(self, items: "_Items", classes: list[str] | None, where: str) -> Corpus:
        images: Images = self.photos(items) if self._small_size is None else items.as_array(self._small_size)
        readable = np.setdiff1d(np.arange(len(images)), list(images.unreadable))
        labels = np.zeros(len(images), np.int64)
        given = np.array([items.labels[p] for p in readable.tolist()])
        labels[readable], names = numbered(given, self._names or items.class_names(), classes, where)
        return Corpus(images, labels, names)

    def load_train(self) -> Corpus:
        return self._corpus_of(self._train, None, "the training set")

    def load_val(self, classes: list[str]) -> Corpus | None:
        return self._corpus_of(self._val, classes, "the validation set") if self._val else None

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [self._corpus_of(self._test, classes, "the test set")] if self._test else []


class _Items(Origin):
    """A data set's items. Loading an image notes its label, so that one pass finds both."""

    identity = None

    def __init__(self, dataset: Any, image_keys: tuple[str, ...], label_keys: tuple[str, ...]) -> None:
        require(not isinstance(dataset, Mapping), "give FromDatasets one split, such as dataset['train']")
        require(hasattr(dataset, "__len__") and len(dataset), "FromDatasets needs a data set with a length above 0")
        self.dataset = dataset
        self.image_keys = image_keys
        self.label_keys = label_keys
        self.keys = np.arange(len(dataset), dtype=np.uint64)
        self.labels: list[Any] = [None] * len(dataset)

    def class_names(self) -> list[str] | None:
        dataset = self.dataset
        features = getattr(dataset, "features", None)
        if isinstance(features, Mapping):
            return getattr(_first(features, self.label_keys), "names", None)
        while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
            dataset = dataset.dataset
        # A target_transform may have renumbered them.
        return None if getattr(dataset, "target_transform", None) else getattr(dataset, "classes", None)

    def load(self, position: int, short_side: int) -> tuple[Tensor, int]:
        try:
            with _ONE_READER:
                item = self.dataset[position]
            image, label = (
                (_first(item, self.image_keys), _first(item, self.label_keys))
                if isinstance(item, Mapping)
                else item[:2]
            )
            pixels = _pixels(image, short_side)
        except InputError:
            raise
        except Exception as error:  # The user's own loader meets bad files in its own way.
            raise UnreadableError(f"{type(error).__name__}: {error}") from error
        self.labels[position] = np.asarray(label).tolist()
        return pixels, zlib.crc32(pixels.contiguous().numpy().data)

    def _try(self, position: int, unreadable: dict[int, str]) -> Tensor | None:
        try:
            return self.load(position, SMALL_SIDE + 1)[0]
        except UnreadableError as error:
            unreadable[position] = str(error)
            return None

    def sample(self) -> list[Tensor]:
        tried = (self._try(position, {}) for position in range(0, len(self.keys), len(self.keys) // 16 + 1))
        return [pixels for pixels in tried if pixels is not None]

    def as_array(self, size: tuple[int, int]) -> ArrayImages:
        images = ArrayImages(np.zeros((len(self.keys), *size, 3), np.uint8))
        for position in range(len(self.keys)):
            if (pixels := self._try(position, images.unreadable)) is not None:
                images.pixels[position] = resized(pixels, size)
        return images


def _first(item: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    key = next((key for key in keys if key in item), None)
    require(key, f"the items have {', '.join(item)} but no {keys[0]}; name yours with image_key or label_key")
    return item[str(key)]


def _pixels(image: Any, short_side: int) -> Tensor:
    if isinstance(image, Mapping):  # Hugging Face's form for an image that is not decoded.
        image = image["bytes"] or Path(image["path"]).read_bytes()
    if isinstance(image, bytes):
        return decode(image, short_side)
    if not isinstance(image, Image.Image):
        image = Image.fromarray(as_pixels(np.asarray(image)[None], "the data set (it must not normalise)")[0])
    return pixels_of(image, short_side)
