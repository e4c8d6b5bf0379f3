"""Whether a folder's own folders are classes or splits. Splits are told by their names, and by their shape."""

from pathlib import Path

from lnoise.core.intake import some
from lnoise.data.photos.listing import loose_files, subfolders
from lnoise.data.reading.request import Request
from lnoise.data.reading.split_names import USUAL_NAMES, says_only_a_split, split_of
from lnoise.data.reading.table import SPLITS
from lnoise.errors import InputError, require
from lnoise.storage.cells import class_name


def split_folders(inner: list[Path], lists: list[Path], request: Request) -> dict[str, list[Path]]:
    """The folders of each split among `inner`, beside which are `lists`. Empty if they are classes.

    Where the training set's classes stand beside the held-out splits, its folder is their parent.
    """
    if request.splits == {}:
        return {}
    named = {found: split for found in inner if (split := split_of(found.name, request))}
    if request.splits and {found.name for found in inner} & {*request.splits}:
        return _by_split(named)
    held = {found: _names_within(found) for found in inner}
    listed = {split_of(file.stem) for file in lists}

    def is_like_another(folder: Path) -> bool:
        return any(held[folder] & held[other] for other in inner if other != folder)

    named = {
        found: split
        for found, split in named.items()
        if says_only_a_split(found.name) or split in listed or is_like_another(found)
    }
    others = [found for found in inner if found not in named]
    trained = [found for found, split in named.items() if split == "train"]
    if named and (not others or (trained and "train" in listed and len(named) > 1)):
        return _by_split(named)
    # "train" may be a class, beside "car" and "bus".
    if any(held[found] and (is_like_another(found) or not loose_files(found)) for found in trained):
        return _by_split(named)
    if not trained and any(held[found] & {_name(other) for other in others} for found in named):
        return _by_split(named | {inner[0].parent: "train"})
    if trained or not all(held[found] and not loose_files(found) for found in others):
        return {}
    if named and len(others) == 1:
        return _by_split(named | {others[0]: "train"})
    shared = set.intersection(*(held[found] for found in others)) if len(others) > 1 else set()
    if len(others) > 1 and any(map(says_only_a_split, shared)):
        deeper = [{name for part in subfolders(found) for name in _names_within(part)} for found in others]
        require(
            len(set.intersection(*deeper)) < 2,
            f"each of {some(found.name for found in others)} in {inner[0].parent} holds splits of the same classes; "
            "give one of them, or set the option `splits` to '{}' if they are the classes",
        )
    if len(shared) > 1 and (named or len(others) <= len(SPLITS)) and not any(map(says_only_a_split, shared)):
        raise InputError(
            f"cannot tell whether {some(found.name for found in others)} in {inner[0].parent} are classes or splits, "
            "since they hold the same folders; set the option `splits` to '{}' for classes, or else as in "
            f"'{{{others[0].name}: train, {others[-1].name}: test}}', or give just one of them"
        )
    return {}


def _name(folder: Path) -> str:
    return class_name(folder.name).lower()


def _names_within(folder: Path) -> set[str]:
    return set(map(_name, subfolders(folder / folder.name if (folder / folder.name).is_dir() else folder)))


def _by_split(named: dict[Path, str]) -> dict[str, list[Path]]:
    """`train` itself goes before `train_old`."""
    by_split = {split: [found for found in named if named[found] == split] for split in SPLITS}
    usual = {split: [f for f in folders if f.name.lower() in USUAL_NAMES] for split, folders in by_split.items()}
    return {split: usual[split] or folders for split, folders in by_split.items() if folders}
