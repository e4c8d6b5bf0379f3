"""Cached photos as a data set's images."""

import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lnoise.core.view import View
from lnoise.data.images import Damage, Images
from lnoise.data.photos import levels
from lnoise.data.photos.cache import Cache
from lnoise.data.photos.decode import pixels_of, resized
from lnoise.data.photos.threads import pool_of

# A crop that does not fit is drawn again. The later draws are the lower digits of the first.
REDRAWS = torch.tensor([1.0, 29, 97, 211, 389, 577, 811, 1087, 1399, 1741])


class Photos(Images):
    """Images of any size, cropped to one view on several threads.

    A random crop covers from `min_crop_area` to all of the picture, with an aspect from 3/4 to 4/3. With no
    `min_crop_area` it is as large as the centre crop. Where the view stretches the picture, crops are stretched alike.
    """

    is_slow = True
    sizes: Tensor

    def __init__(self, cache: Cache, view: View, min_crop_area: float | None, workers: int) -> None:
        self.cache = cache
        self.view = view
        self.min_crop_area = min_crop_area
        self.workers = workers
        self.sizes = torch.from_numpy(np.stack([cache.records["width"], cache.records["height"]], axis=1)).float()
        self.unreadable = cache.unreadable
        self._target = torch.device("cpu")
        self.root = cache.origin.root
        self._edits: dict[int, list[Callable[[Tensor], Tensor]]] = {}

    def __len__(self) -> int:
        return len(self.sizes)

    def _pixels(self, position: int) -> Tensor:
        pixels = self.cache[position]
        span = levels.Span(*self.cache.records[position].item()[-3:])
        if span.high > span.low:
            pixels = levels.rescaled(pixels, span, self.view.levels)
        for edit in self._edits.get(position, ()):
            pixels = edit(pixels)
        return pixels

    def read(self, index: Tensor, boxes: Tensor | None) -> Tensor:
        positions = index.tolist()
        chosen = [None] * len(index) if boxes is None else boxes.tolist()
        batch = np.empty((len(positions), 3, *self.view.size), np.float32 if self._target.type == "cpu" else np.uint8)

        def fill(rows: range) -> None:
            for row in rows:
                pixels = self._pixels(positions[row])
                box = chosen[row]
                planes = (self._centre(pixels) if box is None else self._crop(pixels, box)).numpy().transpose(2, 0, 1)
                planes = np.ascontiguousarray(planes[..., ::-1] if box and box[0] > box[2] else planes)
                # A GPU is sent bytes, which are a quarter of the size.
                if batch.dtype == np.uint8:
                    batch[row] = planes
                else:
                    np.divide(planes, np.float32(255), out=batch[row])

        threads = min(self.workers, len(positions))
        list(pool_of(self.workers).map(fill, (range(first, len(positions), threads) for first in range(threads))))
        images = torch.from_numpy(batch).to(self._target)
        return images if images.is_floating_point() else images / 255

    def _crop(self, pixels: Tensor, box: list[float]) -> Tensor:
        height, width = pixels.shape[:2]
        left, right = sorted(round(edge * width) for edge in box[::2])
        top, bottom = (round(edge * height) for edge in box[1::2])
        return resized(pixels[top : max(bottom, top + 1), left : max(right, left + 1)], self.view.size)

    def _centre(self, pixels: Tensor) -> Tensor:
        """What torchvision's Resize and CenterCrop give, so that an exported model is fed the same."""
        view = self.view
        sides = pixels.shape[:2]
        if view.resize is None:
            return resized(pixels, view.size)
        height, width = (view.resize * side // min(sides) for side in sides)
        top = round((height - view.height) / 2)
        left = round((width - view.width) / 2)
        return resized(pixels, (height, width))[top : top + view.height, left : left + view.width]

    def _centre_extent(self, sizes: Tensor) -> Tensor:
        view = self.view
        if view.resize is None:
            return sizes
        return (torch.tensor([view.width, view.height]) * sizes.amin(1, keepdim=True) / view.resize).round()

    def centre(self, index: Tensor) -> Tensor:
        sizes = self.sizes[index]
        return _placed(self._centre_extent(sizes), sizes, torch.tensor(0.5))

    def crops(self, index: Tensor, uniform: Tensor) -> Tensor:
        # On the calling thread this would wake torch's team, which then spins on the cores that cropping needs.
        return pool_of(self.workers).submit(self._crops, self.sizes[index], uniform).result()

    def _crops(self, sizes: Tensor, uniform: Tensor) -> Tensor:
        if self.min_crop_area is None:
            return _placed(self._centre_extent(sizes), sizes, uniform[:, :2])
        if self.view.resize is None:
            sizes = sizes.amin(1, keepdim=True).expand(-1, 2)
        area_draws, aspect_draws = (uniform[:, 2:, None] * REDRAWS).frac().unbind(1)
        area = sizes.prod(1, keepdim=True) * (self.min_crop_area + (1 - self.min_crop_area) * area_draws)
        aspect = torch.exp((2 * aspect_draws - 1) * math.log(4 / 3))
        extents = torch.stack([area * aspect, area / aspect], dim=2).sqrt().round()
        fits = (extents <= sizes[:, None]).all(2)
        widest = torch.minimum(sizes, sizes.flip(1) * 4 / 3).round()
        extent = torch.where(fits.any(1, keepdim=True), extents[range(len(sizes)), fits.byte().argmax(1)], widest)
        return _placed(extent, sizes, uniform[:, :2])

    def picture(self, position: int) -> Image.Image:
        return Image.fromarray(self._pixels(position).contiguous().numpy())

    def replace(self, positions: np.ndarray, pool: Images, chosen: np.ndarray) -> None:
        for position, choice in zip(positions.tolist(), chosen.tolist(), strict=True):
            self._edits[position] = [partial(_replaced, pool, choice, self.view.short_side)]
            self.sizes[position] = torch.tensor(self._pixels(position).shape[1::-1])

    def damage(self, positions: np.ndarray, damage: Damage, rng: np.random.Generator) -> None:
        for position in positions.tolist():
            self._edits.setdefault(position, []).append(partial(_damaged, damage, int(rng.integers(2**63))))

    def checksum(self) -> int:
        edited = sorted(self._edits)
        parts = [self.cache.records["checksum"], np.array(edited), *(self._pixels(p).numpy() for p in edited[:8])]
        return zlib.crc32(b"".join(part.tobytes() for part in parts))

    def path(self, position: int) -> str:
        return self.cache.origin.path(position)

    def to(self, device: torch.device) -> None:
        self._target = device


def _placed(extent: Tensor, sizes: Tensor, where: Tensor) -> Tensor:
    """Boxes of `extent` pixels, on whole pixels, `where` (0 to 1) along the room that is left."""
    extent = extent.clamp(min=1)
    corner = (where * (sizes - extent + 1)).floor().minimum(sizes - extent)
    return torch.cat([corner / sizes, (corner + extent) / sizes], dim=1)


def _replaced(pool: Images, choice: int, short_side: int, _: Tensor) -> Tensor:
    return pixels_of(pool.picture(choice), short_side).pixels


def _damaged(damage: Damage, seed: int, pixels: Tensor) -> Tensor:
    return torch.from_numpy(damage(pixels.numpy()[None], np.random.default_rng(seed))[0])
