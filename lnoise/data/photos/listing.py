"""Finding the image files in a folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from lnoise.errors import InputError, require

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif"),
    *(".ppm", ".pgm", ".ico", ".jp2"),
)
# Images are recognised by content, so only what is surely something else is passed over.
OTHER_SUFFIXES = (
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".ini", ".db", ".log", ".py"),
    *(".ipynb", ".npz", ".npy", ".parquet", ".xlsx", ".ckpt", ".pt2", ".onnx", ".zip", ".tar", ".gz", ".xmp"),
    *(".aae", ".mp4", ".mov"),
)
SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_FOLDERS


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _may_be_image(name: str) -> bool:
    return not name.lower().endswith(OTHER_SUFFIXES)


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """What a folder holds, in order, without hidden and system files."""
    try:
        with os.scandir(folder) as found:
            visible = [entry for entry in found if is_visible(entry.name)]
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    return sorted(visible, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if _is_folder(entry) and not _leads_up(entry)]


def _leads_up(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and Path(entry).parent.resolve().is_relative_to(Path(entry).resolve())


def loose_files(folder: Path) -> list[str]:
    """The image files that are in the folder itself."""
    return [entry.name for entry in entries(folder) if not _is_folder(entry) and _may_be_image(entry.name)]


def holds_images(folder: Path) -> bool:
    return bool(loose_files(folder)) or any(
        holds_images(inner) for inner in subfolders(folder) if not inner.is_symlink()
    )


def image_files(folder: Path, prefix: str = "") -> list[str]:
    """The files at any depth, each as `prefix` and its path within `folder`."""
    return walk([(folder, prefix)])[0][0]


def walk(folders: Sequence[tuple[Path, str]]) -> tuple[list[list[str]], list[str]]:
    """`image_files` of each folder and prefix, with every file once. Also the links that lead to files already seen.

    Links are followed last, so a file is listed where it really is. One that leads to a folder above is not followed.
    """
    found: list[list[str]] = [[] for _ in folders]
    repeats = []
    visited: set[Path] = set()
    linked_files: set[Path] = set()
    links = [(owner, folder, prefix[:-1]) for owner, (folder, prefix) in enumerate(folders) if folder.is_symlink()]

    def visit(owner: int, real: Path, prefix: str) -> None:
        visited.add(real)
        for entry in entries(real):
            if entry.is_symlink():
                links.append((owner, Path(entry), prefix + entry.name))
            elif not entry.is_dir():
                if _may_be_image(entry.name) and not (linked_files and Path(entry) in linked_files):
                    found[owner].append(prefix + entry.name)
            elif Path(entry) not in visited:
                visit(owner, Path(entry), f"{prefix}{entry.name}/")

    for owner, (folder, prefix) in enumerate(folders):
        if not folder.is_symlink():
            visit(owner, folder.resolve(), prefix)
    tops = {above for folder, _ in folders for above in (*folder.resolve().parents, *folder.absolute().parents)}
    for owner, link, path in links:
        real = Path(os.path.realpath(link))
        is_folder = os.path.isdir(real)  # noqa: PTH112
        if is_folder and real not in visited and real not in tops:
            visit(owner, real, f"{path}/" if path else "")
        elif is_folder or real in linked_files or (real.parent in visited and _is_listed(real)):
            repeats.append(path)
        elif _may_be_image(path):
            linked_files.add(real)
            found[owner].append(path)
    return [sorted(paths, key=lambda path: path.split("/")) for paths in found] if links else found, repeats


def _is_listed(file: Path) -> bool:
    return is_visible(file.name) and _may_be_image(file.name) and not file.is_symlink() and file.exists()


def require_cache_outside(folder: Path, cache_dir: Path) -> None:
    cache, folder = cache_dir.resolve(), folder.resolve()
    inside = cache.is_relative_to(folder) and not str(cache.relative_to(folder)).startswith(".")
    require(not inside and cache != folder, f"the cache {cache_dir} is among the images; set the option `cache_dir`")
