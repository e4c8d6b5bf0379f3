"""Fetching and unpacking the web data sets' archives."""

import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

from torchvision.datasets.utils import download_url
from tqdm.auto import tqdm

from lnoise.data.sources import downloading
from lnoise.errors import InputError, require


def unpacked(root: Path, folder: str, url: str, wanted: Callable[[str], bool] = lambda _: True) -> Path:
    """`root/folder`. If it is missing it is unpacked from its archive in `root`, which is downloaded if need be."""
    target, archive = root / folder, root / url.rpartition("/")[2]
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
        partial.replace(archive)


def _unpack(archive: Path, target: Path, wanted: Callable[[str], bool]) -> None:
    # The folder appears only when it is whole.
    scratch = target.with_name(f".{target.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        with tarfile.open(archive, "r|*") as members:
            for member in tqdm(members, f"Unpacking {archive.name}", unit=" files", delay=1, disable=None):
                if member.isfile() and wanted(member.name):
                    members.extract(member, scratch, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{archive} is damaged ({error}); delete it and run again") from error
    found = sorted(scratch.rglob(target.name), key=lambda path: len(path.parts))
    require(scratch.exists(), f"{archive} does not hold {target.name}")
    (found[0] if found else scratch).replace(target)
    shutil.rmtree(scratch, ignore_errors=True)
