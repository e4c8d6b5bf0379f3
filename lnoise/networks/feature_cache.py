"""Features on disk, keyed by their pixels or words, so that a moved or relabelled image is not embedded anew."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lnoise.errors import InputError

# Part of the file's name: raise it when embedding changes, and features are made anew.
LAYOUT_VERSION = 2


def keys_of_images(images: Tensor) -> list[bytes]:
    pixels = (images.detach() * 255).round().byte().cpu().contiguous().numpy()
    return [hashlib.blake2b(image, digest_size=16, salt=np.array(image.shape[1:])).digest() for image in pixels]  # type: ignore[arg-type]


def keys_of_phrases(phrases: Sequence[str]) -> list[bytes]:
    return [hashlib.blake2b(phrase.encode(), digest_size=16).digest() for phrase in phrases]


class FeatureCache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def features(self, keys: list[bytes], embed: Callable[[list[int]], Tensor]) -> Tensor:
        """`embed` is given the places of the keys that are not in the cache, or are damaged there."""
        query = "SELECT value, checksum FROM features WHERE key = ?"
        rows = ((key, *row) for key in keys for row in self.database.execute(query, (key,)))
        found = {key: value for key, value, checksum in rows if zlib.crc32(value) == checksum}
        if missing := {key: row for row, key in enumerate(keys) if key not in found}:
            made = embed(list(missing.values())).float().cpu().numpy()
            new = {key: row.tobytes() for key, row in zip(missing, made, strict=True)}
            with self.database:
                checked = [(key, value, zlib.crc32(value)) for key, value in new.items()]
                self.database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", checked)
            found |= new
        return torch.from_numpy(np.stack([np.frombuffer(found[key], np.float32) for key in keys]))


@contextmanager
def opened(folder: Path, encoder: str, size: int) -> Iterator[FeatureCache]:
    path = folder / f"features-{encoder.replace('/', '-')}-{size}-v{LAYOUT_VERSION}.sqlite"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with closing(sqlite3.connect(path, timeout=600)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB, checksum INT)")
            yield FeatureCache(database)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"cannot use the feature cache {path} ({error}); delete it, or set LNOISE_CACHE") from error
