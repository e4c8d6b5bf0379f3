"""Parquet files and WebDataset shards, one or many."""

import glob
import json
import re
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from lnoise.data.photos.containers import MEMBER, OFFSET, SIZE, Shard, image_columns, opened_parquet
from lnoise.data.photos.listing import entries, subfolders
from lnoise.data.reading.columns import image_column
from lnoise.data.reading.request import Request
from lnoise.data.reading.sheet import FILE, Sheet
from lnoise.errors import require

SUFFIXES = (".tar", ".parquet")
IMG2DATASET_COLUMNS = frozenset(
    {"url", "key", "status", "error_message", "width", "height", "original_width", "original_height", "exif", "sha256"}
)
MAX_SHARDS = 1_000_000


def matching(pattern: str) -> list[Path]:
    """The files of a pattern such as `train-*.tar` or `{00000..00099}.tar`."""
    if not (match := re.search(r"\{(\d+)\.\.(\d+)\}", pattern)):
        return sorted(map(Path, glob.glob(pattern)))  # noqa: PTH207
    numbers = range(int(match[1]), int(match[2]) + 1)
    require(len(numbers) <= MAX_SHARDS, f"{pattern} names more than {MAX_SHARDS:,} files")
    files = [Path(pattern.replace(match[0], str(number).zfill(len(match[1])), 1)) for number in numbers]
    for file in [file for file in files if not file.is_file()][:1]:
        require(False, f"there is no file {file}")
    return files


def packed_files(folder: Path, depth: int = 0) -> list[Path]:
    """Its shards or else its Parquet files, since img2dataset repeats a shard's columns in a Parquet file."""
    found = [Path(entry) for entry in entries(folder) if entry.name.lower().endswith(SUFFIXES)]
    found = [file for file in found if file.is_file()]
    found = [file for file in found if file.suffix.lower() == ".tar"] or found
    inner = subfolders(folder) if depth and not found else []
    return found or [*chain.from_iterable(packed_files(below, depth - 1) for below in inner)]


def read_packed(files: list[Path], root: Path, where: Path, request: Request) -> Sheet:
    """`root` is a folder that holds all of `files`."""
    names = [file.relative_to(root).as_posix() for file in files]
    parts = [_part(file, name, request) for file, name in zip(files, names, strict=True)]
    cells = pd.concat([part.cells.assign(**{FILE: name}) for part, name in zip(parts, names, strict=True)])
    cells[FILE] = cells[FILE].astype("category")
    require(len(cells), f"{where} holds no images")
    rows = cells.index.to_numpy()
    sheet = Sheet(cells, str(where), where, root, class_names=parts[0].class_names)
    sheet.place = lambda row: f"row {rows[row]} of {root / sheet.cells[FILE][row]}"
    for part, file in zip(parts, files, strict=True):
        require((part.paths is None) == (parts[0].paths is None), f"only one of {files[0]} and {file} holds images")
        require(part.class_names in ({}, sheet.class_names), f"{files[0]} and {file} name their classes differently")
    if parts[0].paths is not None:
        sheet.paths = [*chain.from_iterable(part.paths or () for part in parts)]
    sheet.bookkeeping = IMG2DATASET_COLUMNS if {"key", "status"} <= set(cells) else frozenset()
    return sheet


def _part(file: Path, name: str, request: Request) -> Sheet:
    require(file.suffix.lower() in SUFFIXES, f"{file} is not a .tar or .parquet file")
    if file.suffix.lower() == ".tar":
        index = Shard(file, request.cache_dir).index()
        paths = [f"{name}/{member}" for member in index[MEMBER].tolist()]
        return Sheet(index.drop(columns=[MEMBER, OFFSET, SIZE]), name, paths=paths)
    with opened_parquet(file) as parquet:
        schema = parquet.schema_arrow
        images = image_columns(schema)
        table = parquet.read([column for column in schema.names if column not in images])
        # pandas' own metadata could make a column of paths the index, and whole numbers with gaps would turn to floats.
        cells = table.to_pandas(ignore_metadata=True, types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        cells = cells.reindex(range(parquet.metadata.num_rows))
    sheet = Sheet(cells, str(file), class_names=_class_names(schema))
    if column := image_column(images, cells.columns, str(file), request):
        sheet.paths = [f"{name}/{column}/{row}" for row in range(len(cells))]
    return sheet


def _class_names(schema: pa.Schema) -> dict[str, dict[Any, str]]:
    """Hugging Face keeps them beside the columns."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    named = {column: kind for column, kind in described.items() if isinstance(kind, dict) and "names" in kind}
    return {column: dict(enumerate(kind["names"])) for column, kind in named.items()}
