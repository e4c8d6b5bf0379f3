"""From a list's cells to its samples."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lnoise.core.intake import counted, some
from lnoise.core.labels import MISSING, loosely, name_of
from lnoise.data.photos.files import Files
from lnoise.data.photos.origins import ABSENT, Origin
from lnoise.data.reading import columns, splits
from lnoise.data.reading.documents import read_cvat, read_json
from lnoise.data.reading.labels import read_labels, settled
from lnoise.data.reading.locating import Hints, Locator
from lnoise.data.reading.packed import SUFFIXES, read_packed
from lnoise.data.reading.request import Request
from lnoise.data.reading.sheet import FILE, Sheet
from lnoise.data.reading.split_names import says_only_a_split, split_of
from lnoise.data.reading.table import SPLITS, Input, NoLabelsError, SampleTable
from lnoise.data.reading.text import read_text
from lnoise.errors import require
from lnoise.storage.cells import as_texts, class_name, plain

MAX_LIST_BYTES = 8 << 30


def read_list(file: Path, request: Request) -> Input:
    suffix = file.suffix.lower()
    require(suffix not in (".gz", ".tgz", ".zip"), f"{file} is compressed; unpack it, or give a plain .tar")
    locator = Locator(request.root or file.parent, request.cache_dir)
    if suffix in SUFFIXES:
        return samples_of(read_packed([file], file.parent, file, request), request)
    require(file.stat().st_size <= MAX_LIST_BYTES, f"{file} is above the limit of 8 GiB for a list; save it as Parquet")
    if suffix in (".json", ".jsonl", ".ndjson"):
        sheet = read_json(file, request)
    else:
        sheet = read_cvat(file) if suffix == ".xml" else read_text(file, request, locator)
    return samples_of(sheet, request, locator)


def samples_of(sheet: Sheet, request: Request, locator: Locator | None = None) -> Input:
    require(len(sheet), f"{sheet.where} lists no images")
    return _Reading(sheet, request, locator or Locator(request.root or sheet.root, request.cache_dir)).result()


def _class_folders(paths: list[str]) -> tuple[np.ndarray, list[str]]:
    """As in a folder: the first in which the paths differ, shards and splits aside."""
    codes, folders = splits.folders_of([path.replace("\\", "/") for path in paths])
    folders = [[part for part in parts if not part.lower().endswith(SUFFIXES)] for parts in folders]
    if all(len(parts) > 1 for parts in folders):
        folders = [[part for part in parts if not says_only_a_split(part)] for parts in folders]
    names = [class_name(parts[0]) if parts else "" for parts in splits.without_shared(folders)]
    return codes, [] if all(map(says_only_a_split, names)) else names


class _Reading:
    """Takes the columns one role at a time. Those that are left are carried along."""

    def __init__(self, sheet: Sheet, request: Request, locator: Locator) -> None:
        self.sheet = sheet
        self.request = request
        self.locator = locator
        self.input = Input(sheet.where, choices=list(sheet.choices))
        self.free = [column for column in sheet.cells if column != FILE]
        self.classes: list[str] | None = None
        self._own_split = (split_of(sheet.file.stem) if sheet.file else None) or request.split

    def _take(self, role: str, taken: list[str]) -> list[str]:
        self.free = [column for column in self.free if column not in taken]
        if taken and taken != [role]:
            self.input.choices.append(f"{role}s from {some(f'`{column}`' for column in taken)}")
        return taken

    def result(self) -> Input:
        sheet, request = self.sheet, self.request
        paths = self._paths()
        if not request.labelled:
            positions = np.arange(len(sheet))
            origin = self._origin(paths, self._loose_hints())
            self.input.tables["train"] = SampleTable(origin, sheet.where, positions, columns=sheet.cells[self.free])
            return self.input
        named = {*columns.by_name(self.free, columns.LABEL_NAMES)[:1], request.label_column}
        marking = self._take("split", splits.worded_columns(sheet, request, [c for c in self.free if c not in named]))
        group = columns.group_column(sheet, request, [column for column in self.free if column not in named])
        self._take("group", [group] if group else [])
        labels = self._labels(paths)
        marking = marking or self._take("split", splits.flag_columns(sheet, request, self.free))
        kinds = splits.read_splits(sheet, marking, request) if marking else None
        origin = self._origin(paths, self._hints(labels, kinds))
        kinds = self._splits_by_place(origin, labels) if kinds is None else kinds
        carried = sheet.cells[self.free].assign(**{"group": sheet.cells[group]} if group else {})
        usable = self._usable(labels, kinds)
        whole = SampleTable(origin, sheet.where, usable, labels, self.classes, self._groups(origin, group), carried)
        self.input.divide(whole, kinds)
        require(self.input.tables, f"no image of {sheet.where} is in a split")
        return self.input

    def _paths(self) -> list[str] | None:
        sheet = self.sheet
        if sheet.images is not None or sheet.paths is not None:
            return sheet.paths
        (self._path_column,) = self._take("path", [columns.path_column(sheet, self.request, self.locator)])
        return as_texts(sheet.cells[self._path_column]).tolist()

    def _splits_by_place(self, origin: Origin, labels: pd.Categorical) -> np.ndarray:
        """Where no column marks them, the files may. A list that is given for one split has the last word."""
        sheet, request = self.sheet, self.request
        if FILE in sheet.cells:
            files = sheet.cells[FILE].cat
            if (kinds := splits.splits_of_files(files.categories.tolist(), request)) is not None:
                return kinds[files.codes]
        if not isinstance(origin, Files) or self._own_split:
            return np.zeros(len(sheet), int)
        if (kinds := splits.splits_of_paths(origin.paths, request, {*labels.categories})) is not None:
            self.input.choices.append("splits from the paths' folders (see the option `split_column`)")
            return kinds
        return np.zeros(len(sheet), int)

    def _labels(self, paths: list[str] | None) -> pd.Categorical:
        sheet = self.sheet
        if taken := self._take("label", columns.label_columns(sheet, self.request, self.free)):
            self._name_numbers(taken[0])
            labels, lacking = read_labels(sheet, taken, self.request)
            self.classes = list(sheet.class_names[taken[0]].values()) if taken[0] in sheet.class_names else None
        else:
            codes, names = _class_folders(paths or [])
            if len(set(names)) < 2 or "" in names:
                raise NoLabelsError(f"{sheet.where} has no column of labels")
            self.input.choices.append("labels from the paths' folders")
            labels, lacking = settled(codes, names, names, self.request)
        if labels.isna().all():
            raise NoLabelsError(f"no image of {sheet.where} has a label")
        self.input.set_aside += lacking
        return labels

    def _name_numbers(self, column: str) -> None:
        """CVAT's ImageNet export numbers its labels, and has their names in a file of their own."""
        sheet = self.sheet
        file = sheet.file.with_name("synsets.txt") if sheet.file and sheet.file.suffix == ".txt" else None
        if file and file.is_file() and all(label.isdecimal() for label in sheet.distinct(column)[1] if label):
            names = file.read_text("utf-8", "backslashreplace").splitlines()
            sheet.class_names[column] = {str(number): plain(name) for number, name in enumerate(names) if name.strip()}
            self.input.choices.append(f"class names from {file.name}")

    def _hints(self, labels: pd.Categorical, kinds: np.ndarray | None) -> list[Hints]:
        own = self._own_split or ("train" if self.request.labelled else "")
        codes, pairs = pd.factorize((labels.codes + np.int64(1)) * len(splits.KINDS) + (0 if kinds is None else kinds))
        names = ["", *labels.categories]
        hints = [
            (names[label], own if kinds is None else splits.KINDS[kind])
            for label, kind in (divmod(pair, len(splits.KINDS)) for pair in pairs.tolist())
        ]
        return [hints[code] for code in codes.tolist()]

    def _loose_hints(self) -> list[Hints]:
        """Labels are not needed, but may still tell which of two files is meant."""
        named = columns.by_name(self.free, columns.LABEL_NAMES)
        cells = as_texts(self.sheet.cells[named[0]]) if named else [""] * len(self.sheet)
        return self._hints(pd.Categorical(cells), None)

    def _origin(self, paths: list[str] | None, hints: list[Hints]) -> Origin:
        sheet = self.sheet
        if paths is None:
            assert sheet.images is not None
            return sheet.images
        listing = sheet.file or self.locator.root / f"{len(paths)} paths from {paths[0].rpartition('/')[2]}"
        if sheet.paths is not None:
            return Files(sheet.root, paths, listing, self.request.cache_dir)
        files, how = self.locator.files(paths, hints, listing, self._own_split == "train")
        if how:
            self.input.choices.append(how)
            # The user's own names for the images, such as a competition's ids, are no longer in the paths.
            self.free += [self._path_column] * (self._path_column != "path")
        absent = np.flatnonzero(files.keys == ABSENT).tolist()
        for row in [row for row in absent if re.search("[\r\n]", paths[row]) and "," in paths[row]][:1]:
            require(False, f"{sheet.at(row)} has a path of several lines; look for a quote left open")
        for row in [row for row in absent if not paths[row].strip()][:1]:
            require(False, f"{sheet.at(row)} has no path")
        if len(absent) == len(paths):
            raise self.locator.none_found(sheet.where, paths)
        if absent:
            self.input.set_aside.append(f"{counted(len(absent), 'missing file')}, such as {some([paths[absent[0]]])}")
        return files

    def _groups(self, origin: Origin, column: str | None) -> np.ndarray | None:
        """Rows belong together if they share a group or a file. None if every row stands alone."""
        count = len(self.sheet)
        shared = [np.where(origin.keys == ABSENT, -1, pd.factorize(origin.keys)[0])]
        if column:
            codes, values = self.sheet.distinct(column)
            names = [loosely(plain(name_of(value))) for value in values]
            shared.append(
                pd.factorize(np.array([None if name in MISSING else name for name in names], object))[0][codes]
            )
        links = []
        for codes in shared:
            rows = np.flatnonzero(codes >= 0)
            _, first, place = np.unique(codes[rows], return_index=True, return_inverse=True)
            links.append(np.stack([rows, rows[first][place]]))
        ends = np.concatenate(links, axis=1)
        ends = ends[:, ends[0] != ends[1]]
        if not ends.size:
            return None
        return connected_components(coo_array((np.ones(ends.shape[1]), ends), (count, count)))[1]

    def _usable(self, labels: pd.Categorical, kinds: np.ndarray) -> np.ndarray:
        """The labelled rows, but for held-out ones of a class with no training image, as after a review dropped it."""
        codes = labels.codes
        is_usable = codes >= 0
        if len(trained := codes[is_usable & (kinds == 0)]):
            is_known = labels.categories.isin(self.classes or self.request.classes or ())
            is_untrained = is_usable & (kinds < len(SPLITS)) & ~np.isin(codes, trained) & ~is_known[codes]
            if is_untrained.any():
                names = some(labels.categories[np.unique(codes[is_untrained])])
                lost = counted(int(is_untrained.sum()), "held-out image")
                self.input.set_aside.append(f"{lost} of classes with no training image ({names})")
            is_usable &= ~is_untrained
        return np.flatnonzero(is_usable)
