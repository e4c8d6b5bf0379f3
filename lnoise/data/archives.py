"""Fetching and unpacking the web data sets' archives."""

import gzip
import shutil
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchvision.datasets.utils import download_url
from tqdm.auto import tqdm

from lnoise.data.sources import downloading
from lnoise.errors import InputError, require

# Their publishers give no checksums. A .tar.gz has its own; a plain .tar has none, so it is held to its size.
SIZES = {
    "https://data.vision.ee.ethz.ch/cvl/webvision/google_resized_256.tar": 16_980_316_160,
    "https://data.vision.ee.ethz.ch/cvl/webvision/val_images_256.tar": 873_574_400,
    "https://data.vision.ee.ethz.ch/cvl/webvision/info.tar": 190_914_560,
}


def unpacked(root: Path, folder: str, url: str, wanted: Callable[[str], bool] = lambda _: True) -> Path:
    """`root/folder`. If it is missing it is unpacked from its archive in `root`, which is downloaded if need be."""
    target = root / folder
    archive = root / url.rpartition("/")[2]
    if not target.is_dir():
        with downloading(archive):
            if not target.is_dir():
                _download(url, archive)
                _unpack(archive, target, wanted)
    return target


def _download(url: str, archive: Path) -> None:
    if not archive.exists():
        partial = archive.with_name(f".{archive.name}.partial")
        partial.unlink(missing_ok=True)
        try:
            download_url(url, archive.parent, partial.name)
        except OSError as error:
            raise InputError(f"cannot download {url} ({error}); fetch it yourself and put it at {archive}") from error
        size = partial.stat().st_size
        require(size == SIZES.get(url, size), f"the download of {url} is damaged: it has {size:,} bytes; run again")
        partial.replace(archive)


def _unpack(archive: Path, target: Path, wanted: Callable[[str], bool]) -> None:
    # The folder appears only when it is whole.
    scratch = target.with_name(f".{target.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        # tarfile's own decompression never compares gzip's checksum.
        with (gzip.open if archive.suffix == ".gz" else open)(archive, "rb") as content:
            _extract(content, scratch, wanted, archive.name)
            while content.read(1 << 20):
                pass
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{archive} is damaged ({error}); delete it and run again") from error
    found = sorted(scratch.rglob(target.name), key=lambda path: len(path.parts))
    require(scratch.exists(), f"{archive} does not hold {target.name}")
    (found[0] if found else scratch).replace(target)
    shutil.rmtree(scratch, ignore_errors=True)


def _extract(content: Any, folder: Path, wanted: Callable[[str], bool], name: str) -> None:
    """Only the bytes of plain files, and only within `folder`. tarfile's filter for that needs Python 3.11.4."""
    with tarfile.open(fileobj=content, mode="r|") as members:
        for member in tqdm(members, f"Unpacking {name}", unit=" files", delay=1, disable=None):
            if member.isfile() and wanted(member.name):
                path = (folder / member.name).resolve()
                require(path.is_relative_to(folder.resolve()), f"{name} holds {member.name}, which is outside it")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(members.extractfile(member).read())  # type: ignore[union-attr]
