"""Finding the image files in a folder."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from lnoise.errors import InputError

# Images are recognised by content, so only what is surely something else is passed over.
OTHER_SUFFIXES = (
    *(".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".ini", ".db", ".log", ".py", ".ipynb"),
    *(".npz", ".npy", ".ckpt", ".pt2", ".onnx", ".zip", ".tar", ".gz", ".xmp", ".aae", ".mp4", ".mov"),
)
SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """What a folder holds, in order, without hidden and system files."""
    try:
        with os.scandir(folder) as found:
            visible = [entry for entry in found if not entry.name.startswith(".") and entry.name not in SYSTEM_FOLDERS]
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    return sorted(visible, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if entry.is_dir()]


def loose_files(folder: Path) -> list[str]:
    """The image files that are in the folder itself."""
    return [
        entry.name
        for entry in entries(folder)
        if not entry.is_dir() and not entry.name.lower().endswith(OTHER_SUFFIXES)
    ]


def image_files(folder: Path, prefix: str = "", above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """The files at any depth, each as `prefix` and its path within `folder`. Links are followed, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    for entry in entries(folder):
        if entry.is_dir():
            yield from image_files(Path(entry), f"{prefix}{entry.name}/", above | {real})
        elif not entry.name.lower().endswith(OTHER_SUFFIXES):
            yield prefix + entry.name


def as_text(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no table can. They become escapes such as \\udce9."""
    return name.encode(errors="backslashreplace").decode()


def class_name(text: str) -> str:
    """Accents are stored in two ways, and a class is the same in both."""
    return unicodedata.normalize("NFC", as_text(text))


def labelled_files(folder: Path, root: Path) -> tuple[list[str], list[str]]:
    """The files of a folder of class folders, relative to `root`, and the class of each."""
    paths = []
    names = []
    for class_folder in subfolders(folder):
        files = list(image_files(class_folder, f"{class_folder.relative_to(root).as_posix()}/"))
        paths += files
        names += [class_name(class_folder.name)] * len(files)
    return paths, names
