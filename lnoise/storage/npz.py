"""The prepared form: an .npz of `images`, `labels` and, optionally, `classes`."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from lnoise.errors import InputError, require
from lnoise.storage import files


def read_npz(path: Path) -> dict[str, np.ndarray]:
    require(path.is_file(), f"there is no file {path}")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, TypeError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not an .npz of plain arrays (pickles are not read)") from error


def write_npz(path: Path, **arrays: Any) -> None:
    with files.atomic(path) as scratch:
        np.savez(scratch, **arrays)


def named_arrays(source: str | Path | Mapping[str, Any]) -> tuple[dict[str, np.ndarray], str]:
    """The arrays by their names in lower case, and what to call their source in a message."""
    given, where = (source, "the arrays") if isinstance(source, Mapping) else (read_npz(Path(source)), str(source))
    return {key.lower(): np.asarray(value) for key, value in given.items()}, where


def as_pixels(images: np.ndarray, where: str) -> np.ndarray:
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim == 4 and images.shape[3] not in (1, 3) and images.shape[1] in (1, 3):
        images = images.transpose(0, 2, 3, 1)
    well_shaped = images.ndim == 4 and images.shape[3] in (1, 3) and images.size > 0
    require(well_shaped, f"the images of {where} have shape {images.shape}, not N x H x W x 3, or N x H x W for grey")
    if images.dtype != np.uint8:
        require(images.dtype.kind in "biuf", f"the images of {where} are not numbers")
        low = images.min()
        high = images.max()
        is_scaled = images.dtype.kind in "bf" and high <= 1
        is_bytes = high <= 255 and not is_scaled and np.array_equal(images, images.astype(np.uint8))
        require(
            low >= 0 and (is_scaled or is_bytes),
            f"the pixels of {where} run from {low:g} to {high:g}; give whole numbers to 255 or floats in [0, 1]",
        )
        images = (np.rint(images * np.float32(255)) if is_scaled else images).astype(np.uint8)
    return np.require(images.repeat(3, axis=3) if images.shape[3] == 1 else images, requirements=["C", "W"])
