"""Finding the files that a list means, though its paths be from another machine or lack their folder or suffix."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from lnoise.core.intake import some
from lnoise.data.photos.files import Files
from lnoise.data.photos.listing import has_image_suffix, image_files, loose_files
from lnoise.data.photos.origins import ABSENT
from lnoise.data.reading.split_names import says_only_a_split, split_of
from lnoise.errors import InputError
from lnoise.storage.cells import path_in, plain

# With more files of one name than this, only those in the likely folder are weighed.
MANY = 8
# Their files have the names of the images that they describe.
MASK_FOLDERS = {"masks", "trimaps", "segmentations", "annotation"}
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")

# What else a row says about where its file is: its label, and its split.
Hints = tuple[str, str]


def _tidy(path: str) -> str:
    """Without stray spaces, backslashes, and the address of a server or of Label Studio's local files."""
    path = path.strip().replace("\\", "/")
    if "?d=" in path:
        return unquote(path.partition("?d=")[2])
    return unquote(path.partition("://")[2].partition("?")[0]) if "://" in path else path


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def _key(stem: str) -> str:
    """A spreadsheet drops the zeros of 007."""
    return stem.lstrip("0") if stem.isdecimal() else stem


class _Index:
    """Files by their names, without letter case or suffix."""

    def __init__(self, paths: Iterable[str]) -> None:
        # Most names are of one file, and a list for each would keep the garbage collector busy.
        self._first: dict[str, str] = {}
        self._repeated: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[str, dict[str, list[str]]] = {}
        folders = set()
        for path in paths:
            folder, _, name = path.rpartition("/")
            folders.add(folder)
            key = _key(_folded(name.rpartition(".")[0] or name))
            if self._first.setdefault(key, path) is not path:
                self._repeated[key].append(path)
        for key, others in self._repeated.items():
            others.append(self._first[key])
        self.folder_names = {_folded(name) for folder in folders for name in folder.split("/")}

    def named(self, name: str, folder: str = "") -> list[str]:
        """The files that `name` may mean. Of many, those in a folder so named, if there are any."""
        folded = _folded(name)
        stem, _, suffix = folded.rpartition(".")
        found = [path for path in self._with_stem(stem, folder) if _folded(path).endswith(f".{suffix}")] if stem else []
        found = found or self._with_stem(plain(folded) if suffix == "0" else folded, folder)
        return found or (self.named(name[9:], folder) if _UPLOAD_PREFIX.match(name) else [])

    def _with_stem(self, stem: str, folder: str) -> list[str]:
        key = _key(stem)
        paths = self._repeated.get(key) or ([self._first[key]] if key in self._first else [])
        if len(paths) <= MANY:
            return paths
        if key not in self._by_folder:
            self._by_folder[key] = defaultdict(list)
            for path in paths:
                self._by_folder[key][_folded(path.rpartition("/")[0].rpartition("/")[2])].append(path)
        return self._by_folder[key].get(_folded(folder), paths)

    def is_repeated(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        return bool(self._repeated) and _key(_folded(name.rpartition(".")[0] or name)) in self._repeated


class Locator:
    """Looks under `root`, which it walks only if the paths do not lead to their files as they stand."""

    def __init__(self, root: Path, cache_dir: Path) -> None:
        self.root = root
        self.cache_dir = cache_dir

    @cached_property
    def _everything(self) -> _Index:
        return _Index(image_files(self.root) if self.root.is_dir() else ())

    def _present(self, paths: Sequence[str]) -> int:
        distinct = {*paths, *map(_tidy, paths)}
        return int((Files(self.root, list(distinct), self.root, self.cache_dir).keys != ABSENT).sum())

    def none_found(self, where: str, paths: list[str]) -> InputError:
        return InputError(
            f"no file of {where} is under {self.root}, such as {some(paths[:1])}; "
            "the option `root` says where its images are"
        )

    def present(self, cells: Sequence[str]) -> int:
        """How many different files these lead to as they stand."""
        return self._present([path_in(cell) for cell in cells])

    def evidence(self, cells: Sequence[str]) -> int:
        """How many different files these may mean, or look as if they did."""
        names = {_tidy(path_in(cell)).rpartition("/")[2] for cell in cells} - {""}
        return sum(map(has_image_suffix, names)) or self.present(cells) or self.found(cells)

    def found(self, cells: Sequence[str]) -> int:
        """How many different files under `root` these may mean."""
        names = {_tidy(path_in(cell)).rpartition("/")[2] for cell in cells} - {""}
        return sum(bool(self._everything.named(name)) for name in names)

    def files(
        self, cells: Sequence[str], hints: Sequence[Hints], listing: Path, is_training: bool
    ) -> tuple[Files, str | None]:
        """Also says how they were found, if they had to be looked for. A training list means no test folder's file."""
        paths = [path_in(cell) for cell in cells]
        sample = set(paths[:: len(paths) // 200 + 1])
        if 2 * self._present(list(sample)) < len(sample):
            found = _Search(self._everything, self.root, is_training).paths(paths, hints)
            moved = next(
                (f"files such as {old} at {new}" for old, new in zip(paths, found, strict=True) if old != new), None
            )
            return Files(self.root, found, listing, self.cache_dir), moved
        files = Files(self.root, paths, listing, self.cache_dir)
        lost = np.flatnonzero(files.keys == ABSENT)
        files.move(lost, [_tidy(paths[row]) for row in lost.tolist()])
        lost = np.flatnonzero(files.keys == ABSENT)
        files.move(lost, self._respelt([files.paths[row] for row in lost.tolist()]))
        return files, None

    def _respelt(self, paths: list[str]) -> list[str]:
        """Most of the list is in its place, so these are looked for only in their own folders."""
        indexes: dict[str, _Index] = {}
        respelt = []
        for path in paths:
            folder, slash, name = path.rpartition("/")
            if folder not in indexes:
                is_folder = os.path.isdir(self.root / folder)  # noqa: PTH112
                indexes[folder] = _Index(loose_files(self.root / folder) if is_folder else ())
            found = indexes[folder].named(name)
            respelt.append(folder + slash + found[0] if len(found) == 1 else path)
        return respelt


class _Search:
    """Takes for each path the file whose folders agree best with it, and never one whose folders contradict it."""

    def __init__(self, index: _Index, root: Path, is_training: bool) -> None:
        self.index = index
        self.is_training = is_training
        self.root = root
        self._agreements: dict[tuple[str, str, Hints], int] = {}

    def paths(self, listed: list[str], hints: Sequence[Hints]) -> list[str]:
        self._labels = {_folded(label) for label, _ in set(hints)} - {""}
        found = list(listed)
        scores = np.full(len(listed), -1)
        is_repeated = np.zeros(len(listed), bool)
        for row, (path, hint) in enumerate(zip(listed, hints, strict=True)):
            folder, _, name = _tidy(path).rpartition("/")
            candidates = self.index.named(name, folder.rpartition("/")[2] or hint[0])
            if best := self._best(path, folder, name, hint, candidates):
                scores[row], found[row] = best
                is_repeated[row] = len(candidates) > 1 or self.index.is_repeated(found[row])
        # Where names repeat from folder to folder, a file that is the only one of its name may be another row's.
        if 2 * is_repeated.sum() > len(listed):
            for row in np.flatnonzero(scores < np.median(scores[is_repeated]).clip(max=1)).tolist():
                found[row] = listed[row]
        return found

    def _best(self, path: str, folder: str, name: str, hint: Hints, candidates: list[str]) -> tuple[int, str] | None:
        if len(candidates) == 1:
            score = self._agreement(folder, candidates[0].rpartition("/")[0], hint)
            return (score, candidates[0]) if score >= 0 else None
        ranked = sorted(
            ((self._agreement(folder, real, hint), name in (file, file.rpartition(".")[0])), candidate)
            for candidate in candidates
            for real, _, file in [candidate.rpartition("/")]
        )
        if not ranked or ranked[-1][0][0] < 0:
            return None
        if ranked[-1][0] == ranked[-2][0]:
            raise InputError(
                f"{path} could be {self.root / ranked[-2][1]} or {self.root / ranked[-1][1]}; "
                "set the option `root` to the folder that holds the right one"
            )
        return ranked[-1][0][0], ranked[-1][1]

    def _agreement(self, listed: str, real: str, hint: Hints) -> int:
        """Above 0 as far as the folders agree with the row, and -1 if they are of another class or split."""
        if (known := self._agreements.get((listed, real, hint))) is not None:
            return known
        given, actual = ([_folded(name) for name in folder.split("/") if name.strip(".")] for folder in (listed, real))
        hinted = (_folded(hint[0]) in actual) + (hint[1] in map(split_of, actual))
        shared = 0
        while given and actual and given[-1] == actual[-1]:
            given, actual, shared = given[:-1], actual[:-1], shared + 1
        score = 3 * shared + hinted
        if given and actual:
            splits = {split_of(given[-1]), split_of(actual[-1])} - {None}
            if len(splits) == 2 or given[-1] in self.index.folder_names or {given[-1], actual[-1]} <= self._labels:
                score = -1
        unlisted = set(actual) - {*given, _folded(hint[0])}
        is_for_tests = hint[1] == "train" and any(
            says_only_a_split(name) and split_of(name) == "test" for name in unlisted
        )
        if (self.is_training and is_for_tests) or unlisted & MASK_FOLDERS:
            score = -1
        self._agreements[listed, real, hint] = score
        return score
