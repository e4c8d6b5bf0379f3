"""Images of more than 8 bits. No file says how much of its range is in use, so a set's values decide.

Each image is cached as bytes that span its own values, and is put on the set's scale when it is read.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import ImageFile
from torch import Tensor

Levels = tuple[float, float]
# The share of an image's pixels, at each end, that may be dead or stuck.
OUTLIERS = 1e-4
# An image that is so many times brighter than most would leave them black.
TOO_BRIGHT = 4
# What maps and scans hold where nothing was measured, besides NaN.
NO_DATA = (-9999, -32767, -32768, -99999)
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class Span(NamedTuple):
    """The values that an image's bytes 0 and 255 stand for, and the `white` of its type, if it is taken alone."""

    low: float
    high: float
    white: float


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def has_deep_colour(picture: ImageFile.ImageFile) -> bool:
    return bool(picture.tile) and _raw_mode(picture.tile[0])[:-1] == "RGB;16"


def deep_colour(picture: ImageFile.ImageFile, twin: ImageFile.ImageFile) -> np.ndarray:
    """Pillow keeps only the high bytes of 16-bit colour. The same file, opened again as `twin`, gives the low ones."""
    mode = "RGB;16" + _OTHER_BYTE[_raw_mode(picture.tile[0])[-1]]
    twin.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode) for tile in twin.tile
    ]
    return np.asarray(picture).astype(np.uint16) << 8 | np.asarray(twin)


def as_bytes(values: np.ndarray) -> tuple[np.ndarray, Span]:
    is_sixteen_bits = values.dtype.kind == "u"
    values = values.astype(np.float32)
    is_data = (abs(values) < 1e30) & ~np.isin(values, NO_DATA)
    values = np.where(is_data, values, values[is_data].min() if is_data.any() else 0)
    sample = values.ravel()[:: values.size // 250_000 | 1]
    low, high = np.quantile(sample, [OUTLIERS, 1 - OUTLIERS], method="nearest").tolist()
    if high == low:
        low, high = float(values.min()), float(values.max())
    # A plain image still needs a range.
    low = low if high > low else high - max(abs(high) / 256, 1e-6)
    white = 65535 if is_sixteen_bits or values.max() > 255 else 255 if values.max() > 1 else 1
    return np.rint((values.clip(low, high) - low) * (255 / (high - low))).astype(np.uint8), Span(low, high, white)


def common(lows: np.ndarray, highs: np.ndarray) -> Levels | None:
    """Black and white for a set, from each image's own. None if all of its images have 8 bits."""
    lows, highs = lows[highs > lows], highs[highs > lows]
    if not len(lows):
        return None
    sizes = np.maximum(-lows, highs)
    is_usual = sizes <= TOO_BRIGHT * np.quantile(sizes, 0.9, method="higher")
    low, high = float(lows[is_usual].min()), float(highs[is_usual].max())
    # Signed values and those far from 0, as in CT and thermal images, do not count up from black.
    if high <= 0 or not -high / 100 <= low <= high / 2:
        return low, high
    # The sensor's bits, or 1 for floats, which resampling may have overshot a little.
    white = 2.0 ** math.ceil(math.log2(high / 1.01))
    return 0.0, white - 1 if white >= 256 else white


def rescaled(pixels: Tensor, own: Span, wanted: Levels | None) -> Tensor:
    """Onto the set's scale or, where there is none, that of the image's type."""
    black, white = wanted or (0, own.white)
    table = (np.linspace(own.low, own.high, 256) - black) * (255 / (white - black))
    return torch.from_numpy(np.rint(table.clip(0, 255)).astype(np.uint8)[pixels.numpy()])
