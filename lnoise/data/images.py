"""Where a data set's pixels are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lnoise.core import hardware
from lnoise.core.feed import checksum
from lnoise.core.view import View
from lnoise.functional.warp import warp

Damage = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class Images(ABC):
    """Images by position, with their augmentation.

    Attributes:
        view: What a network is given of each image.
        unreadable: The reason for each position whose image cannot be used.
        is_slow: Whether reading takes long enough to be worth doing a batch ahead.
        root: The folder that paths start from, where the images are files.
        sizes: N x 2 widths and heights, where they differ from the view's.
    """

    view: View
    unreadable: dict[int, str]
    device = torch.device("cpu")
    is_slow = False
    root: Path | None = None
    sizes: Tensor | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, index: Tensor, boxes: Tensor | None) -> Tensor:
        """Float N x 3 x H x W pixels in [0, 1]: the parts in `boxes`, or else the view for evaluation."""

    @abstractmethod
    def picture(self, position: int) -> Image.Image:
        """One whole image."""

    @abstractmethod
    def crops(self, index: Tensor, uniform: Tensor) -> Tensor:
        """A random crop's box for each image, from four uniform numbers each."""

    @abstractmethod
    def replace(self, positions: np.ndarray, pool: "Images", chosen: np.ndarray) -> None:
        """Put the images `chosen` from `pool` in the place of those at `positions`."""

    @abstractmethod
    def damage(self, positions: np.ndarray, damage: Damage, rng: np.random.Generator) -> None:
        """Pass the images at `positions`, as uint8 N x H x W x 3, through `damage`."""

    @abstractmethod
    def checksum(self) -> int: ...

    def centre(self, index: Tensor) -> Tensor:
        """The box of each image's view for evaluation."""
        return torch.tensor([0.0, 0.0, 1.0, 1.0], device=self.device).expand(len(index), 4)

    def path(self, position: int) -> str:
        return ""

    def to(self, device: torch.device) -> None:  # noqa: B027
        """Move to `device`, if there is room."""


class ArrayImages(Images):
    """Images of one size, as uint8 N x H x W x 3. Augmentation shifts them by up to an eighth of their size."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = torch.from_numpy(pixels)
        self.view = View(*pixels.shape[1:3])
        self.unreadable = {}
        self.paths: list[str] | None = None
        self._shared = True

    def __len__(self) -> int:
        return len(self.pixels)

    def read(self, index: Tensor, boxes: Tensor | None) -> Tensor:
        images = self.pixels[index].permute(0, 3, 1, 2).contiguous().float().div_(255)
        return images if boxes is None else warp(images, boxes, images.shape[2:], mode="nearest")

    def picture(self, position: int) -> Image.Image:
        return Image.fromarray(self.pixels[position].cpu().numpy())

    def crops(self, index: Tensor, uniform: Tensor) -> Tensor:
        height, width = self.pixels.shape[1:3]
        left, top = (
            ((draw * (2 * (side // 8) + 1)).floor() - side // 8) / side
            for draw, side in zip(uniform.T, (width, height), strict=False)
        )
        return torch.stack([left, top, left + 1, top + 1], dim=1)

    def replace(self, positions: np.ndarray, pool: Images, chosen: np.ndarray) -> None:
        pixels = self._own_pixels()
        height, width = self.pixels.shape[1:3]
        for position, choice in zip(positions, chosen, strict=True):
            pixels[position] = pool.picture(choice).resize((width, height))

    def damage(self, positions: np.ndarray, damage: Damage, rng: np.random.Generator) -> None:
        pixels = self._own_pixels()
        # In pieces, since damage works in floating point.
        for part in np.array_split(positions, len(positions) * pixels[0].size // 2**22 + 1):
            if len(part):
                pixels[part] = damage(pixels[part], rng)

    def _own_pixels(self) -> np.ndarray:
        # The array may be the user's, which is never changed.
        if self._shared:
            self.pixels = self.pixels.clone()
            self._shared = False
        return self.pixels.numpy()

    def checksum(self) -> int:
        return checksum(self.pixels)

    def path(self, position: int) -> str:
        return self.paths[position] if self.paths else ""

    def to(self, device: torch.device) -> None:
        if device != self.device and hardware.fits_on(device, self.pixels.nbytes):
            self.pixels = self.pixels.to(device)
            self.device = self.pixels.device
