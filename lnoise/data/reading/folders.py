"""What a folder holds: class folders, splits of them, images with a list of their labels, or shards."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lnoise.core.intake import counted, some
from lnoise.core.labels import UNLABELLED
from lnoise.data.photos.files import Files
from lnoise.data.photos.listing import entries, holds_images, image_files, loose_files, subfolders, walk
from lnoise.data.reading.labels import settled
from lnoise.data.reading.layout import split_folders
from lnoise.data.reading.lists import read_list, samples_of
from lnoise.data.reading.packed import packed_files, read_packed
from lnoise.data.reading.request import Request
from lnoise.data.reading.split_names import split_of
from lnoise.data.reading.splits import splits_of_paths
from lnoise.data.reading.table import Input, NoLabelsError, SampleTable
from lnoise.errors import InputError, require
from lnoise.storage.cells import class_name

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
LIST_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".json", ".xml")
# More than this are a file for each image, not lists.
MAX_LISTS = 12


def everything_in(folder: Path, request: Request) -> Input:
    """For predicting: the images at any depth, or else those in its shards."""
    paths = image_files(folder)
    if not paths and (packed := packed_files(folder, depth=2)):
        return samples_of(read_packed(packed, folder, folder, request), request)
    require(paths, f"there are no images in {folder}")
    return loose_images(folder, paths, folder / "*")


def loose_images(root: Path, paths: list[str], listing: Path) -> Input:
    where = str(listing).removesuffix("*")
    return Input(where, {"train": SampleTable(Files(root, paths, listing), where, np.arange(len(paths)))})


def read_folder(root: Path, request: Request) -> Input:
    folder = _unwrapped(root, request)
    inner = [found for found in subfolders(folder) if holds_images(found)]
    packed = packed_files(folder, depth=0 if inner else 2)
    # img2dataset can also write a folder of files beside each Parquet file.
    if packed and not loose_files(folder) and {found.name for found in inner} <= {file.stem for file in packed}:
        return samples_of(read_packed(packed, folder, root, request), request)
    lists = _lists_in(folder)
    by_split = split_folders(inner, lists, request)
    if request.label_column or (len(inner) < 2 and not by_split):
        # Lists are often in a folder of their own.
        apart = [file for found in subfolders(folder) if found not in inner for file in _lists_in(found)]
        own_splits = [file for file in lists if not (by_split and split_of(file.stem))]
        if listed := _listed(own_splits or apart, replace(request, root=request.root or folder)):
            return listed
    if by_split:
        result = _splits(root, folder, by_split, inner, request)
    else:
        require(not request.label_column, f"{folder} holds no list for the option `label_column`")
        result = class_folders(folder, root, None, request)
        _split_within_classes(result, request)
    lists += [
        file for folders in by_split.values() for found in folders if found != folder for file in _lists_in(found)
    ]
    is_by_folders = all(table.columns is None for table in result.tables.values())
    if is_by_folders and (unread := [file.name for file in lists if file.suffix.lower() in TABLE_SUFFIXES]):
        result.choices.append(f"labels from the folders, not from {some(unread)} (see the option `label_column`)")
    return result


def _split_within_classes(result: Input, request: Request) -> None:
    """As in cat/train and cat/test."""
    table = result.tables["train"]
    assert isinstance(table.origin, Files)
    kinds = splits_of_paths(table.origin.paths, request, table.names()) if request.splits != {} else None
    if kinds is not None:
        result.divide(table, kinds)
        result.choices.append("splits from the folders within each class")


def _unwrapped(folder: Path, request: Request) -> Path:
    """An archive often unpacks to a folder of just one folder."""
    while len(inner := subfolders(folder)) == 1 and not loose_files(folder):
        name = inner[0].name
        is_meant = name in (request.classes or ()) or (split_of(name, request) and name != folder.name)
        if is_meant or not subfolders(inner[0]) or _lists_in(folder) or loose_files(inner[0]):
            break
        folder = inner[0]
    return folder


def _lists_in(folder: Path) -> list[Path]:
    found = [Path(entry) for entry in entries(folder) if entry.name.lower().endswith(LIST_SUFFIXES)]
    found = [file for file in found if not file.name.lower().startswith(("readme", "licen", "sample", "synsets"))]
    tables = [file for file in found if file.suffix.lower() in TABLE_SUFFIXES]
    return found if len(found) <= MAX_LISTS else tables[:MAX_LISTS]


def _listed(files: list[Path], request: Request) -> Input | None:
    """From the one of `files` that labels these images, or from one for each split. None if none does."""
    read = {}
    refusals = []
    for file in sorted(files, key=lambda file: split_of(file.stem) != "train"):
        try:
            read[file] = read_list(file, request)
        except NoLabelsError:
            continue
        except InputError as error:
            refusals += [error] if file.suffix.lower() not in (".txt", ".json") or len(files) == 1 else []
    if not read and refusals:
        raise refusals[0]
    if len(read) < 2:
        found = next(iter(read.values()), None)
        if found:
            found.set_aside += [f"a list that cannot be used ({error})" for error in refusals]
        return found
    by_split = {split_of(file.stem): found for file, found in read.items()}
    require(
        None not in by_split and len(by_split) == len(read),
        f"several lists label these images: {some(read)}; give the right one in place of the folder",
    )
    result = Input(some(read), set_aside=[f"a list that cannot be used ({error})" for error in refusals])
    for split, found in by_split.items():
        result.add(str(split), found)
    return result


def _splits(root: Path, folder: Path, by_split: dict[str, list[Path]], inner: list[Path], request: Request) -> Input:
    result = Input(str(root))
    unused = [found for found in inner if not any(found in folders for folders in by_split.values())]
    for split, folders in by_split.items():
        if folders == [folder]:
            result.add(split, class_folders(folder, root, [(found, found.name) for found in unused], request))
            unused = []
            continue
        found = _one_split(root, folder, split, folders, result.knowing(request))
        if found and split == "train" and len(found.tables) > 1:
            result.tables, result.choices, result.set_aside = found.tables, found.choices, found.set_aside
        elif found and split not in result.tables:
            result.add(split, found)
        elif split == "train":
            raise NoLabelsError(f"{folders[0]} needs a folder per class, or a list of labels in or beside it")
        elif split not in result.tables:
            result.set_aside += [f"{_size(flat)}, which no class folder or list labels" for flat in folders]
    if not result.tables:
        raise NoLabelsError(f"{folder} needs a `train` folder with a folder per class in it")
    result.set_aside += [f"{_size(found)}, which is no split (see the option `splits`)" for found in unused]
    result.set_aside += [note for note in _loose(folder) if note not in result.set_aside]
    return result


def _one_split(root: Path, parent: Path, split: str, folders: list[Path], request: Request) -> Input | None:
    bare = [_unwrapped(folder, request) for folder in folders]
    classes = [found for folder in bare for found in subfolders(folder)]
    # One folder alone, such as `images`, is a class only if the training set says so.
    is_flat = len(classes) < 2 and not (classes and classes[0].name in (request.classes or (classes[0].name,)))
    if is_flat or request.label_column or (len(classes) < 2 and not request.classes):
        beside = _lists_in(parent)
        # A list beside the folders that names no split is the training set's.
        beside = [file for file in beside if split_of(file.stem) == split] or (
            [file for file in beside if not split_of(file.stem)] if split == "train" else []
        )
        request = replace(request, split=None if split == "train" else split)
        for files, start in ((_lists_in(bare[0]), bare[0]), (beside, parent)):
            if listed := _listed(files, replace(request, root=start)):
                return listed
    if is_flat or not any(map(holds_images, classes)):
        return None
    result = class_folders(bare[0], root, [(found, found.name) for found in classes], request)
    result.set_aside += [note for folder in bare[1:] for note in _loose(folder)]
    if [folder.name for folder in folders] != [split]:
        result.choices.append(f"{split} from {some(f'{folder.name}/' for folder in folders)}")
    return result


def _size(folder: Path) -> str:
    return f"{folder.name}/ with {counted(len(image_files(folder)), 'image')}"


def _loose(folder: Path) -> list[str]:
    files = loose_files(folder) if folder.is_dir() else []
    return [f"{counted(len(files), 'file')} in no class folder, such as {some([folder / files[0]])}"] if files else []


def class_folders(folder: Path, root: Path, classes: Sequence[tuple[Path, str]] | None, request: Request) -> Input:
    """The images of `classes`, each a folder and its name; by default of `folder`'s own. Paths start from `root`."""
    classes = [(found, found.name) for found in subfolders(folder)] if classes is None else classes
    found, repeats = walk([(path, f"{path.relative_to(root).as_posix()}/") for path, _ in classes])
    paths = [path for files in found for path in files]
    names = [class_name(name) for _, name in classes]
    if not paths:
        raise NoLabelsError(f"{folder} has no class folders with images in them; it needs one folder per class")
    codes = np.repeat(np.arange(len(names)), [len(files) for files in found])
    labels, lacking = settled(codes, names, [name for name in names if name.lower() not in UNLABELLED], request)
    if labels.isna().all():
        raise NoLabelsError(f"no image of {folder} has a label")
    table = SampleTable(Files(root, paths, folder), str(folder), np.flatnonzero(labels.codes >= 0), labels)
    result = Input(str(folder), {"train": table}, set_aside=[*lacking, *_loose(folder)])
    if empty := [name for name, files in zip(names, found, strict=True) if not files]:
        result.set_aside.append(f"folders with no image of their own, which are not classes: {some(empty)}")
    if repeats:
        result.set_aside.append(f"{counted(len(repeats), 'link')} to what is read already, such as {some(repeats[:1])}")
    return result
