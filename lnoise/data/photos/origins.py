"""Where photos come from before they are cached."""

import hashlib
import os
import zlib
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
from torch import Tensor

from lnoise.data.photos.decode import MAX_FILE_BYTES, UnreadableError, decode
from lnoise.data.photos.listing import as_text


class Origin(ABC):
    """Numbered images.

    Attributes:
        identity: Names the cache; None for images that cannot be recognised in a later run.
        keys: A number per image that changes when the image does.
    """

    identity: str | None
    keys: np.ndarray
    root: Path | None = None

    @abstractmethod
    def load(self, position: int, short_side: int) -> tuple[Tensor, int]:
        """The pixels, and a checksum of the original."""

    def path(self, position: int) -> str:
        return ""


def key_of(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest())


class Files(Origin):
    """Image files, by their paths relative to `root`. `listing` is the folder or list that named them."""

    root: Path

    def __init__(self, root: Path, paths: list[str], listing: Path) -> None:
        self.root = root.resolve()
        self.paths = paths
        self.identity = str(listing.resolve())
        self.keys = np.fromiter(map(self._key, paths), np.uint64, len(paths))

    def _key(self, path: str) -> int:
        try:
            # os.path is several times quicker than pathlib, which shows at 100,000 files.
            status = os.stat(os.path.join(self.root, path))  # noqa: PTH116, PTH118
        except (OSError, ValueError):
            return 0
        return key_of(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def load(self, position: int, short_side: int) -> tuple[Tensor, int]:
        path = self.root / self.paths[position]
        try:
            if not path.is_file():
                raise UnreadableError("there is no such file")
            if path.stat().st_size > MAX_FILE_BYTES:
                raise UnreadableError(f"the file has more than {MAX_FILE_BYTES:,} bytes")
            content = path.read_bytes()
        except OSError as error:
            raise UnreadableError(error.strerror) from error
        return decode(content, short_side), zlib.crc32(content)

    def path(self, position: int) -> str:
        return as_text(self.paths[position])
