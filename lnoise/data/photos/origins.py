"""Where photos come from before they are cached."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import numpy as np

from lnoise.data.photos.decode import Decoded

ABSENT = 0


class Origin(ABC):
    """Numbered images.

    Attributes:
        identity: Names the cache; None for images that cannot be recognised in a later run.
        keys: A number per image that changes when the image does; ABSENT where there is no such file.
        root: The folder that paths start from, where the images are files.
    """

    identity: str | None
    keys: np.ndarray
    root: Path | None = None

    @cached_property
    def is_wanted(self) -> np.ndarray:
        """Which images to decode."""
        return np.ones(len(self.keys), bool)

    def want(self, positions: np.ndarray) -> None:
        self.is_wanted = np.zeros(len(self.keys), bool)
        self.is_wanted[positions] = True

    @abstractmethod
    def load(self, position: int, short_side: int) -> tuple[Decoded, int]:
        """The pixels, and a checksum of the original."""

    def path(self, position: int) -> str:
        return ""


def key_of(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest())


def version_of(file: Path) -> int:
    status = file.stat()
    return key_of(str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
