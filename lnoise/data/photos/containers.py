"""Files that hold many images, which are read in place."""

import json
import tarfile
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lnoise.data.photos.decode import MAX_FILE_BYTES, UnreadableError
from lnoise.data.photos.listing import has_image_suffix, is_visible
from lnoise.data.photos.origins import version_of
from lnoise.errors import InputError, RunError, require
from lnoise.storage import cells, files

# Part of an index's name: raise it when its columns change.
LAYOUT_VERSION = 1
MEMBER, OFFSET, SIZE = "__member__", "__offset__", "__size__"
# A WebDataset sample's members that are a column each, by suffix.
TEXT_MEMBERS = {"cls": "cls", "txt": "caption"}
MAX_TEXT_BYTES = 1 << 20
ROWS_PER_READ = 128


class Container(Protocol):
    def numbers(self, names: list[str]) -> np.ndarray:
        """The number of each image so named, or -1."""

    def read(self, number: int) -> bytes: ...


class Shard:
    """A tar file. Its index is made in one pass over the headers, and kept in `cache_dir`."""

    def __init__(self, file: Path, cache_dir: Path) -> None:
        self.file = file
        self._index_file = cache_dir / "shards" / f"{version_of(file):016x}-v{LAYOUT_VERSION}.parquet"

    def index(self, columns: list[str] | None = None) -> pd.DataFrame:
        """A row per image: its MEMBER, OFFSET and SIZE, and what the members of the same key say of it, as text."""
        with suppress(OSError, pa.ArrowException):
            return pq.ParquetFile(self._index_file, page_checksum_verification=True).read(columns).to_pandas()
        index = self._scan()
        # The cache of images is what reports a folder that cannot be written.
        with suppress(OSError, RunError):
            self._index_file.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with files.atomic(self._index_file) as scratch:
                index.to_parquet(scratch, write_page_checksum=True)
        return index

    def _scan(self) -> pd.DataFrame:
        images = []
        fields: dict[str, dict[str, Any]] = defaultdict(dict)
        try:
            with self.file.open("rb") as raw, tarfile.open(fileobj=raw, mode="r:") as archive:
                for member in archive:
                    if not member.isfile() or not all(map(is_visible, _name(member).split("/"))):
                        continue
                    folder, _, name = _name(member).rpartition("/")
                    key, suffix = f"{folder}/{name.partition('.')[0]}", name.rpartition(".")[2].lower()
                    if has_image_suffix(name):
                        images.append((key, _name(member), member.offset_data, member.size))
                    elif suffix in ("json", *TEXT_MEMBERS) and member.size <= MAX_TEXT_BYTES:
                        raw.seek(member.offset_data)
                        fields[key] |= _fields(suffix, raw.read(member.size).decode(errors="backslashreplace"))
                # tarfile takes a damaged header for the end.
                raw.seek(archive.offset)
                if raw.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise tarfile.ReadError("it ends too early")
        except tarfile.TarError as error:
            raise InputError(f"{self.file} is damaged or is not a plain tar file ({error}); mend or move it") from error
        images = _one_for_each_sample(images, fields)
        described = pd.DataFrame([fields[key] for key, *_ in images], range(len(images)), dtype=str).fillna("")
        return pd.DataFrame([image[1:] for image in images], columns=[MEMBER, OFFSET, SIZE]).join(described)

    def numbers(self, names: list[str]) -> np.ndarray:
        index = self.index([MEMBER, OFFSET, SIZE])
        self._spans = index[[OFFSET, SIZE]].to_numpy(np.int64)
        number_of = {name: number for number, name in enumerate(index[MEMBER].tolist())}
        require(len(number_of) == len(index), f"{self.file} holds several images of one name")
        return np.array([number_of.get(name, -1) for name in names])

    def read(self, number: int) -> bytes:
        offset, size = self._spans[number].tolist()
        if size > MAX_FILE_BYTES:
            raise UnreadableError(f"the file has more than {MAX_FILE_BYTES:,} bytes")
        with self.file.open("rb", buffering=0) as raw:
            raw.seek(offset)
            return raw.read(size)


def _one_for_each_sample(images: list[Any], fields: dict[str, dict[str, Any]]) -> list[Any]:
    """Beside `0.json` and `0.jpg`, a `0.mask.png` only describes the sample, and so goes into a column."""
    chosen: dict[str, str] = {}
    for key, name, *_ in sorted(images, key=lambda image: image[1].count(".")):
        if fields.get(key) and chosen.setdefault(key, name).count(".") < name.count("."):
            fields[key][name.rpartition("/")[2].partition(".")[2]] = name
    return [image for image in images if chosen.get(image[0], image[1]).count(".") == image[1].count(".")]


def _name(member: tarfile.TarInfo) -> str:
    return cells.as_text(member.name.removeprefix("./"))


def _fields(suffix: str, text: str) -> dict[str, str]:
    if suffix != "json":
        return {TEXT_MEMBERS[suffix]: text.strip()}
    with suppress(ValueError, AttributeError):
        return {name: cells.text_of(value) for name, value in json.loads(text).items()}
    return {"json": text}


@contextmanager
def opened_parquet(file: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file) as parquet:
            yield parquet
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file} is damaged or is not a Parquet file ({error})") from error


def image_columns(schema: pa.Schema) -> list[str]:
    """Those of bytes, or of Hugging Face's bytes and path."""

    def holds_bytes(kind: pa.DataType) -> bool:
        is_record = pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
        return is_record or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

    return [field.name for field in schema if holds_bytes(field.type)]


class ParquetImages:
    """A Parquet file's images, each named by its column and row. They are streamed, so reading in order is quick."""

    _lock = threading.Lock()
    # Of all files, so that memory does not grow with their number.
    _recent: deque[tuple["ParquetImages", int, pa.Array]] = deque(maxlen=4)  # noqa: RUF012
    stream: tuple["ParquetImages", int, Iterator[pa.RecordBatch]] | None = None

    def __init__(self, file: Path) -> None:
        self.file = file
        with opened_parquet(file) as parquet:
            self._columns = image_columns(parquet.schema_arrow)
            sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])

    @cached_property
    def _rows(self) -> int:
        return int(self._starts[-1])

    def numbers(self, names: list[str]) -> np.ndarray:
        def number(column: str, _: str, row: str) -> int:
            exists = column in self._columns and row.isdecimal() and int(row) < self._rows
            return self._columns.index(column) * self._rows + int(row) if exists else -1

        return np.array([number(*name.rpartition("/")) for name in names])

    def read(self, number: int) -> bytes:
        try:
            with self._lock:
                first, values = self._batch_with(number)
        except pa.ArrowException as error:
            raise UnreadableError(f"it is damaged: {error}") from error
        value = values[number - first].as_py()
        if isinstance(value, dict):
            value = value["bytes"] or (value.get("path") and (self.file.parent / value["path"]).read_bytes())
        return value or b""

    def _batch_with(self, number: int) -> tuple[int, pa.Array]:
        for owner, first, values in self._recent:
            if owner is self and first <= number < first + len(values):
                return first, values
        column, row = divmod(number, self._rows)
        group = int(self._starts.searchsorted(row, "right")) - 1
        start = column * self._rows + int(self._starts[group])
        owner, first, batches = self.stream or (self, -1, iter(()))
        if owner is not self or not start < first <= number:
            parquet = pq.ParquetFile(self.file, buffer_size=1 << 20, pre_buffer=False)
            first, batches = start, parquet.iter_batches(ROWS_PER_READ, [group], [self._columns[column]])
        while True:
            values = next(batches).column(0)
            self._recent.append((self, first, values))
            ParquetImages.stream = self, first + len(values), batches
            if number < first + len(values):
                return first, values
            first += len(values)
