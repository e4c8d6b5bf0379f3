"""InsCorr's Type II noise: images are damaged once, before training, and keep their labels.

InsCorr publishes no parameters. The defaults are those of its first author's Moderate Coreset code (Xia et al., 2023),
with lengths as shares of the image so that they serve any size.
"""

from abc import abstractmethod

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter1d

from lnoise.data.corpus import Corpus
from lnoise.data.noise.base import RatedNoise
from lnoise.errors import require_range


class _Damage(RatedNoise):
    @abstractmethod
    def change(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Damage float N x H x W x 3 images in [0, 1]."""

    def damage(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _bytes(self.change(pixels / np.float32(255), rng))

    def apply(self, corpus: Corpus, rng: np.random.Generator) -> None:
        positions = corpus.sample(self.rate, rng)
        corpus.images.damage(positions, self.damage, rng)
        corpus.damaged[positions] = True
        corpus.expect(self.rate)


def _bytes(images: np.ndarray) -> np.ndarray:
    return np.rint(images.clip(0, 1) * 255).astype(np.uint8)


class Gaussian(_Damage):
    """Add Gaussian noise to a share of the images.

    Args:
        mean: The noise's mean, for pixels in [0, 1].
        std: Its standard deviation.
    """

    def __init__(self, rate: float, mean: float = 0.2, std: float = 1.0) -> None:
        super().__init__(rate)
        require_range("mean", mean, -1, 1)
        require_range("std", std)
        self.mean = mean
        self.std = std

    def change(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return images + self.mean + self.std * rng.standard_normal(images.shape, np.float32)


class Corruption(_Damage):
    """Black out a square in a share of the images: rows and columns 5 to 20 of 32.

    Args:
        area: The share of the image that is covered. Wang et al. (2018) use 0.75.
        white_chance: The chance that the square is white. Wang et al. use both colours.
    """

    def __init__(self, rate: float, area: float = 0.25, white_chance: float = 0.0) -> None:
        super().__init__(rate)
        require_range("area", area, 0, 1)
        require_range("white_chance", white_chance, 0, 1)
        self.area = area
        self.white_chance = white_chance

    def change(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        side = self.area**0.5
        start = min(5 / 32, 1 - side)
        rows, columns = (slice(round(start * size), round((start + side) * size)) for size in images.shape[1:3])
        images[:, rows, columns] = rng.random((len(images), 1, 1, 1)) < self.white_chance
        return images


class Resolution(_Damage):
    """Shrink a share of the images and enlarge them again.

    Args:
        pixels: The side that they shrink to. Wang et al. (2018) use 4.
    """

    def __init__(self, rate: float, pixels: int = 8) -> None:
        super().__init__(rate)
        require_range("pixels", pixels, 1)
        self.pixels = pixels

    def change(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        pictures = (Image.fromarray(image) for image in _bytes(images))
        return np.stack([np.asarray(p.resize((self.pixels, self.pixels)).resize(p.size)) for p in pictures]) / 255


class Fog(_Damage):
    """Veil a share of the images in grey, most thickly in the middle.

    Args:
        density: At 0.4, a tenth of the light gets through in the middle.
    """

    def __init__(self, rate: float, density: float = 0.4) -> None:
        super().__init__(rate)
        require_range("density", density)
        self.density = density

    def change(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        down, across = (np.arange(size) * 32 / size - 16 for size in images.shape[1:3])
        transmission = np.exp(-self.density * (32**0.5 - 0.04 * np.hypot(down[:, None], across)))[..., None]
        return images * transmission + 0.5 * (1 - transmission)


class MotionBlur(_Damage):
    """Smear a share of the images sideways, then stretch each to the full range of brightness.

    Args:
        length: The smear's length as a share of the width: 15 of 32 pixels.
    """

    def __init__(self, rate: float, length: float = 15 / 32) -> None:
        super().__init__(rate)
        require_range("length", length, 0, 1)
        self.length = length

    def change(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        blurred = uniform_filter1d(images, max(1, round(self.length * images.shape[2])), axis=2, mode="mirror")
        low = blurred.min((1, 2, 3), keepdims=True)
        high = blurred.max((1, 2, 3), keepdims=True)
        return np.divide(blurred - low, high - low, out=blurred, where=high - low > 1e-6)
