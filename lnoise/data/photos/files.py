"""Images by their paths. A path may lead into a tar or Parquet file: `00000.tar/000000017.jpg`, `train.parquet/17`."""

import os
import re
import stat
import zlib
from collections import defaultdict
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pandas as pd

from lnoise.data.photos.containers import Container, ParquetImages, Shard
from lnoise.data.photos.decode import MAX_FILE_BYTES, Decoded, UnreadableError, decode
from lnoise.data.photos.origins import ABSENT, Origin, version_of
from lnoise.storage.cells import path_text
from lnoise.storage.files import cache_folder

_CONTAINER = re.compile(r"\.(tar|parquet)/", re.IGNORECASE)


class Files(Origin):
    """Paths are relative to `root`. `listing` is the folder or list that named them."""

    root: Path

    def __init__(self, root: Path, paths: list[str], listing: Path, cache_dir: Path | None = None) -> None:
        self.root = root.resolve()
        self._prefix = f"{self.root}/"
        self.paths = list(paths)
        self.identity = str(listing.resolve())
        self.keys = np.zeros(len(paths), np.uint64)
        self._cache_dir = cache_dir or cache_folder()
        self._containers: list[Container] = []
        # For each image, its container or -1, and its number there.
        self._places = np.full((len(paths), 2), -1, np.int32)
        self._look_up(np.arange(len(paths)))

    def move(self, positions: np.ndarray, paths: list[str]) -> None:
        """Look for these images at other paths."""
        for position, path in zip(positions.tolist(), paths, strict=True):
            self.paths[position] = path
        self._look_up(positions)

    def _look_up(self, positions: np.ndarray) -> None:
        packed = defaultdict(list)
        loose = []
        for position in positions.tolist():
            if match := _CONTAINER.search(self.paths[position]):
                packed[self.paths[position][: match.end() - 1]].append(position)
            else:
                loose.append(position)
        for name, inside in packed.items():
            if _version(self._whole_path(name)):
                self._look_into(name, inside)
            else:
                loose += inside
        versions = (_version(self._whole_path(self.paths[position])) for position in loose)
        self.keys[loose] = np.fromiter(versions, np.uint64, len(loose))

    def _look_into(self, name: str, positions: list[int]) -> None:
        file = self.root / name
        container = Shard(file, self._cache_dir) if name.lower().endswith(".tar") else ParquetImages(file)
        numbers = container.numbers([self.paths[position][len(name) + 1 :] for position in positions])
        keys = pd.util.hash_array(numbers) ^ np.uint64(version_of(file))
        self.keys[positions] = np.where(numbers < 0, ABSENT, keys)
        self._places[positions, 0] = len(self._containers)
        self._places[positions, 1] = numbers
        self._containers.append(container)

    def _whole_path(self, path: str) -> str:
        # Several times quicker than pathlib, which shows at a million files.
        return path if path[:1] == "/" or (os.name == "nt" and path[1:2] == ":") else self._prefix + path

    def load(self, position: int, short_side: int) -> tuple[Decoded, int]:
        if self.keys[position] == ABSENT:
            raise UnreadableError("there is no such file")
        container, number = self._places[position].tolist()
        try:
            content = self._containers[container].read(number) if container >= 0 else self._read(position)
        except OSError as error:
            raise UnreadableError(error.strerror or str(error)) from error
        return decode(content, short_side), zlib.crc32(content)

    def _read(self, position: int) -> bytes:
        path = self.root / self.paths[position]
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"the file has more than {MAX_FILE_BYTES:,} bytes")
        return path.read_bytes()

    def path(self, position: int) -> str:
        return path_text(self.paths[position])


def _version(path: str) -> int:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(status.st_mode):
        return ABSENT
    # Python's hash of numbers is the same in every run. Some file systems number their files anew at each mount.
    name = int.from_bytes(blake2b(path.encode(errors="surrogatepass"), digest_size=8).digest())
    return hash((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)) % 2**64 or 1
