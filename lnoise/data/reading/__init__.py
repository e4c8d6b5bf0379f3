"""The one reader: it turns a folder, a list, shards or a program's own data into tables of samples."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lnoise.data.photos.listing import has_image_suffix, require_cache_outside
from lnoise.data.reading.folders import everything_in, loose_images, read_folder
from lnoise.data.reading.lists import read_list, samples_of
from lnoise.data.reading.objects import read_arrays, read_object
from lnoise.data.reading.packed import SUFFIXES, matching, read_packed
from lnoise.data.reading.request import Request
from lnoise.data.reading.table import Input
from lnoise.errors import require
from lnoise.storage.npz import named_arrays


def read(source: Any, request: Request, names: list[str] | None = None) -> Input:
    """`names` are those of the label numbers in a program's own data."""
    if isinstance(source, Mapping) and "images" in source:
        return read_arrays(*named_arrays(source), request)
    if isinstance(source, list) and source and isinstance(source[0], str | Path) and str(source[0]).endswith(SUFFIXES):
        return _several([Path(item) for item in source], Path(source[0]).parent / "...", request)
    if not isinstance(source, str | os.PathLike):
        return read_object(source, request, f"the {type(source).__name__}", names)
    path = Path(source)
    if path.is_dir():
        require_cache_outside(path, request.cache_dir)
        return read_folder(path, request) if request.labelled else everything_in(path, request)
    if path.suffix.lower() == ".npz":
        return read_arrays(*named_arrays(path), request)
    if path.is_file():
        is_image = not request.labelled and (has_image_suffix(path.name) or _starts_as_image(path))
        return loose_images(path.parent, [path.name], path) if is_image else read_list(path, request)
    files = matching(str(source))
    require(files, f"there is no file or folder {path}")
    return _several(files, path, request)


def _several(files: list[Path], where: Path, request: Request) -> Input:
    root = Path(os.path.commonpath([file.absolute().parent for file in files]))
    if not request.labelled and all(has_image_suffix(file.name) for file in files):
        return loose_images(root, [file.absolute().relative_to(root).as_posix() for file in files], where)
    return samples_of(read_packed([file.absolute() for file in files], root, where, request), request)


def _starts_as_image(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(4).startswith((b"\xff\xd8", b"\x89PNG", b"RIFF", b"GIF8"))
