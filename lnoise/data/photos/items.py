"""Images that a program holds: the items of a data set, or the cells of a column."""

import threading
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from lnoise.data.images import ArrayImages
from lnoise.data.photos.decode import Decoded, UnreadableError, decode, pixels_of, resized
from lnoise.data.photos.origins import Origin
from lnoise.errors import InputError
from lnoise.storage.cells import path_text
from lnoise.storage.npz import as_pixels

SMALL_SIDE = 64
# A user's data set may hold a file handle that threads cannot share.
_ONE_READER = threading.Lock()


class Items(Origin):
    """Loading an image notes its label, so that one pass finds both.

    Args:
        items: Anything with a length.
        image_key: Where an item has its image. None if it is the image.
        label_key: Where it has its label, if that is to be noted.
        paths: The whole path of each one's file, if they have files.
    """

    identity = None

    def __init__(
        self, items: Any, image_key: Any = None, label_key: Any = None, paths: list[str] | None = None
    ) -> None:
        self.items = items
        self.image_key = image_key
        self.label_key = label_key
        self.keys = np.arange(1, len(items) + 1, dtype=np.uint64)
        self.labels: list[Any] = [None] * len(items)
        self._paths = paths
        if paths:
            self.root = Path(paths[0]).parents[-1]

    def load(self, position: int, short_side: int) -> tuple[Decoded, int]:
        try:
            with _ONE_READER:
                item = self.items[position]
            decoded = _decoded(item if self.image_key is None else item[self.image_key], short_side)
            if self.label_key is not None:
                self.labels[position] = np.asarray(item[self.label_key]).tolist()
        except (InputError, UnreadableError):
            raise
        except Exception as error:  # The user's own loader meets bad files in its own way.
            raise UnreadableError(f"{type(error).__name__}: {error}") from error
        return decoded, zlib.crc32(decoded.pixels.contiguous().numpy().data)

    def want(self, positions: np.ndarray) -> None:
        """One whose label is unknown may just have failed to load, which is to be reported."""
        if self.label_key is None:
            super().want(positions)

    def path(self, position: int) -> str:
        return path_text(self._paths[position]) if self._paths else ""

    def _try(self, position: int, unreadable: dict[int, str]) -> Decoded | None:
        try:
            return self.load(position, SMALL_SIDE + 1)[0]
        except UnreadableError as error:
            unreadable[position] = str(error)
            return None

    def small_size(self) -> tuple[int, int] | None:
        """Their height and width, if a sample of them has one small size and 8 bits."""
        tried = (self._try(position, {}) for position in range(0, len(self.keys), len(self.keys) // 16 + 1))
        kinds = {(image.pixels.shape[:2], image.span) for image in tried if image is not None}
        size, span = kinds.pop() if len(kinds) == 1 else (None, None)
        return (size[0], size[1]) if size and max(size) <= SMALL_SIDE and span is None else None

    def as_array(self, size: Any) -> ArrayImages:
        images = ArrayImages(np.zeros((len(self.keys), *size, 3), np.uint8))
        images.root = self.root
        images.paths = self._paths and [path_text(path) for path in self._paths]
        for position in np.flatnonzero(self.is_wanted).tolist():
            if (image := self._try(position, images.unreadable)) is not None:
                images.pixels[position] = resized(image.pixels, size)
        return images


def is_image(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray | Tensor) and value.ndim >= 2
    return is_array or isinstance(value, Image.Image | bytes) or (isinstance(value, Mapping) and "bytes" in value)


def _decoded(image: Any, short_side: int) -> Decoded:
    if isinstance(image, Mapping):  # Hugging Face's form for an image that is not decoded.
        image = image["bytes"] or image["path"]
    if image is None:
        raise UnreadableError("there is no image")
    if isinstance(image, str | Path):
        image = Path(image).read_bytes()
    if isinstance(image, bytes):
        return decode(image, short_side)
    if not isinstance(image, Image.Image):
        image = Image.fromarray(as_pixels(np.asarray(image)[None], "the data set (it must not normalise)")[0])
    return pixels_of(image, short_side)
