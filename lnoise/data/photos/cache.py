"""Decoded photos on disk: a file of pixels and a file of records, both of which only grow.

Pixels reach the disk before the records that point to them, so a kill loses nothing but unfinished work.
"""

import mmap
import os
import shutil
import tempfile
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from filelock import FileLock
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor
from tqdm.auto import tqdm

from lnoise.data.photos.decode import Decoded, UnreadableError
from lnoise.data.photos.origins import Origin, key_of
from lnoise.data.photos.threads import pool_of
from lnoise.errors import InputError

# Part of the folder's name: raise it when decoding or the layout changes, and caches are built anew.
LAYOUT_VERSION = 3
RECORD = np.dtype(
    [
        ("key", "<u8"),
        ("offset", "<i8"),
        ("height", "<i4"),
        ("width", "<i4"),
        ("checksum", "<u4"),
        ("pixel_checksum", "<u4"),
        # Its Span; all 0 for an image of 8 bits.
        ("low", "<f4"),
        ("high", "<f4"),
        ("white", "<f4"),
    ]
)
NOT_STORED = -1
IMAGES_PER_CHUNK = 128
BYTES_PER_COMMIT = 1 << 29
USUAL_ASPECT = 1.5


class Cache:
    """Each wanted image of `origin`, decoded once. Where they would not fit the disk, they are decoded at each read.

    Attributes:
        records: One per image; one that is unreadable or not wanted has a height of 0.
        unreadable: The reason for each unreadable position. Those are tried again in every run.
    """

    def __init__(self, origin: Origin, short_side: int, folder: Path, store_pixels: bool, workers: int) -> None:
        self.origin = origin
        self.short_side = short_side
        self.unreadable: dict[int, str] = {}
        self._is_unchecked = np.ones(len(origin.keys), bool)
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            if origin.identity is None:
                self.folder = Path(tempfile.mkdtemp(prefix="temporary-", dir=folder))
                weakref.finalize(self, _remove, self.folder, os.getpid())
            else:
                self.folder = folder / f"{key_of(origin.identity, short_side, LAYOUT_VERSION):016x}"
                self.folder.mkdir(exist_ok=True, mode=0o700)
            with FileLock(self.folder / "lock"):
                self.records = self._known_records()
                self.records[~origin.is_wanted] = 0
                self._fill(store_pixels, workers)
                # Kept open, so that this run can read on if another starts the cache afresh.
                self._open()
        except OSError as error:
            raise InputError(
                f"cannot write the image cache in {folder} ({error}); set the option `cache_dir`"
            ) from error

    def _open(self) -> None:
        self._descriptor = os.open(self.folder / "pixels", os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def _known_records(self) -> np.ndarray:
        records = np.zeros(len(self.origin.keys), RECORD)
        pixels_file = self.folder / "pixels"
        records_file = self.folder / "records"
        if pixels_file.exists() and records_file.exists():
            saved = np.fromfile(records_file, RECORD, records_file.stat().st_size // RECORD.itemsize)
            # A kill can leave half a record.
            os.truncate(records_file, saved.nbytes)
            stored_bytes = pixels_file.stat().st_size
            is_whole = np.all((saved["offset"] == NOT_STORED) | (saved["offset"] + _bytes(saved) <= stored_bytes))
            keys, latest = np.unique(saved["key"][::-1], return_index=True)
            found = np.isin(self.origin.keys, keys)
            records[found] = saved[::-1][latest[keys.searchsorted(self.origin.keys[found])]]
            if is_whole and stored_bytes <= 2 * _bytes(records).sum() + BYTES_PER_COMMIT:
                return records
        # There is no cache, or most of it is of files that have gone.
        records_file.unlink(missing_ok=True)
        pixels_file.unlink(missing_ok=True)
        return np.zeros_like(records)

    def _fill(self, store_pixels: bool, workers: int) -> None:
        unknown = (self.records["height"] == 0) & self.origin.is_wanted
        unstored = unknown | (self.records["offset"] == NOT_STORED)
        room = shutil.disk_usage(self.folder).free * 0.8
        if store_pixels and unstored.sum() * 3 * USUAL_ASPECT * self.short_side**2 > room:
            rank_zero_info(
                f"The decoded images would not fit in {self.folder.parent}, so they are read from their files"
            )
            store_pixels = False
        missing = np.flatnonzero(unstored if store_pixels else unknown)
        with (
            (self.folder / "pixels").open("ab") as pixels_file,
            (self.folder / "records").open("ab") as records_file,
            tqdm(desc="Decoding images", total=len(missing), delay=1, leave=False, disable=None) as progress,
        ):
            committed = 0
            committed_bytes = pixels_file.tell()
            for start in range(0, len(missing), IMAGES_PER_CHUNK):
                chunk = missing[start : start + IMAGES_PER_CHUNK].tolist()
                for position, loaded in zip(chunk, pool_of(workers).map(self._try_load, chunk), strict=True):
                    if loaded is not None:
                        room -= loaded[0].pixels.nbytes
                        self._append(position, *loaded, pixels_file if store_pixels and room > 0 else None)
                    progress.update()
                done = start + len(chunk)
                if (
                    done == len(missing)
                    or done - committed >= 4096
                    or pixels_file.tell() - committed_bytes > BYTES_PER_COMMIT
                ):
                    self._commit(missing[committed:done], pixels_file, records_file)
                    committed = done
                    committed_bytes = pixels_file.tell()

    def _try_load(self, position: int) -> tuple[Decoded, int] | None:
        try:
            return self.origin.load(position, self.short_side)
        except UnreadableError as error:
            self.unreadable[position] = str(error)
            self.records[position] = 0
            return None

    def _append(self, position: int, decoded: Decoded, checksum: int, file: BinaryIO | None) -> None:
        pixels, span = decoded
        offset = NOT_STORED if file is None else file.tell()
        content = pixels.contiguous().numpy().data
        checksums = checksum, zlib.crc32(content)
        self.records[position] = self.origin.keys[position], offset, *pixels.shape[:2], *checksums, *(span or [0] * 3)
        if file is not None:
            file.write(content)

    def _commit(self, positions: np.ndarray, pixels_file: BinaryIO, records_file: BinaryIO) -> None:
        pixels_file.flush()
        os.fsync(pixels_file.fileno())
        records = self.records[positions]
        records_file.write(records[records["height"] > 0].tobytes())
        records_file.flush()

    def __getitem__(self, position: int) -> Tensor:
        """uint8 H x W x 3 pixels."""
        _, offset, height, width, _, pixel_checksum, *_ = self.records[position].item()
        if offset == NOT_STORED:
            try:
                return self.origin.load(position, self.short_side)[0].pixels
            except UnreadableError:
                # It has gone since the run began, which is no reason to lose the run.
                return torch.zeros(height, width, 3, dtype=torch.uint8)
        # Mapping one image at a time keeps the process's memory flat.
        lead = offset % mmap.ALLOCATIONGRANULARITY
        size = height * width * 3
        mapped = mmap.mmap(self._descriptor, lead + size, access=mmap.ACCESS_COPY, offset=offset - lead)
        pixels = torch.frombuffer(mapped, dtype=torch.uint8, count=size, offset=lead).view(height, width, 3)
        if self._is_unchecked[position] and zlib.crc32(pixels.numpy().data) != pixel_checksum:
            self._discard(position)
            return self[position]
        self._is_unchecked[position] = False
        return pixels

    def _discard(self, position: int) -> None:
        """Read a damaged image from its file in this run, and have the next one store it anew."""
        self.records["offset"][position] = NOT_STORED
        with suppress(OSError), FileLock(self.folder / "lock"), (self.folder / "records").open("ab") as records_file:
            records_file.write(self.records[position].tobytes())

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()


def _bytes(records: np.ndarray) -> np.ndarray:
    return 3 * records["height"].astype(np.int64) * records["width"]


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
