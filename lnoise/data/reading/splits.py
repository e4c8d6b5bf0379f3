"""Which split each row of a list is in."""

from collections.abc import Callable, Collection
from itertools import takewhile

import numpy as np

from lnoise.core.intake import some
from lnoise.core.labels import MISSING, name_of
from lnoise.data.reading.columns import asked_for, by_name, squeezed, truths
from lnoise.data.reading.request import NO_COLUMN, Request
from lnoise.data.reading.sheet import Sheet
from lnoise.data.reading.split_names import UNUSED, says_only_a_split, split_of
from lnoise.data.reading.table import SPLITS
from lnoise.errors import require
from lnoise.storage.cells import as_texts, plain

SPLIT_NAMES = ("split", "subset")
# These may well mark splits by numbers, which do not say which is which.
LIKELY_NAMES = ("set", "partition", "usage", "phase", "datasplit", "splitid")
KINDS = (*SPLITS, UNUSED)
MAX_VALUES = 20
# True, false, and a few ways to write them or to leave them out.
MAX_FLAGS = 6
ADVICE = "say what each means with the option `splits`, or set the option `split_column` to none"


def worded_columns(sheet: Sheet, request: Request, free: list[str]) -> list[str]:
    """The columns whose name or values say that they mark splits."""
    if request.split_column == NO_COLUMN:
        return []
    # A set that is held out as a whole need not have the column.
    if request.split_column and (request.split is None or request.split_column in sheet.cells):
        return [asked_for(request.split_column, "split_column", list(sheet.cells), sheet.where)]
    return by_name(free, SPLIT_NAMES)[:1] or [column for column in free if _has_split_words(sheet, column, request)]


def _has_split_words(sheet: Sheet, column: str, request: Request) -> bool:
    if as_texts(sheet.sample()[column]).nunique() > MAX_VALUES:
        return False
    values = {plain(str(value if isinstance(value, tuple) else name_of(value))) for value in sheet.distinct(column)[1]}
    values = {value for value in values if value.lower() not in MISSING}
    meant = [split_of(value, request) for value in values]
    if squeezed(column) in LIKELY_NAMES and len(values) <= 3 and all(len(value) < 2 for value in values):
        return len(values) > 1
    has_held_out = any(says_only_a_split(value) and split_of(value) != "train" for value in values)
    is_all_splits = None not in meant and (len({*meant}) > 1 or all(map(says_only_a_split, values)))
    return 0 < len(values) <= MAX_VALUES and (is_all_splits or has_held_out)


def flag_columns(sheet: Sheet, request: Request, free: list[str]) -> list[str]:
    """Those such as `is_valid`."""
    flags = [column for column in free if says_only_a_split(column) and len(sheet.distinct(column)[1]) <= MAX_FLAGS]
    return flags if request.split_column is None else []


def read_splits(sheet: Sheet, columns: list[str], request: Request) -> np.ndarray:
    """Each row's place in KINDS. A row that no column marks is for training."""
    is_flag = {column: bool(split_of(column)) and truths(sheet, column, MISSING) is not None for column in columns}
    kinds = np.full(len(sheet), -1)
    for column in columns:
        marked = _flagged(sheet, column) if is_flag[column] else _worded(sheet, column, request)
        for row in np.flatnonzero((kinds >= 0) & (marked >= 0) & (kinds != marked))[:1].tolist():
            require(False, f"the columns {some(columns)} disagree on {sheet.at(row)}; set the option `split_column`")
        kinds = np.maximum(kinds, marked)
    # What `is_train` leaves out is for testing, by which nothing is chosen.
    marks_training = any(is_flag[column] and split_of(column) == "train" for column in columns)
    return np.where(kinds < 0, KINDS.index("test") if marks_training else 0, kinds)


def _flagged(sheet: Sheet, column: str) -> np.ndarray:
    return np.where(truths(sheet, column, MISSING), KINDS.index(split_of(column)), -1)  # type: ignore[arg-type]


def _worded(sheet: Sheet, column: str, request: Request) -> np.ndarray:
    codes, values = sheet.distinct(column)
    kinds = []
    for number, name in enumerate(plain(name_of(value)) for value in values):
        split = split_of(name, request)
        if split is None and name.lower() not in MISSING - {"-1", "none"}:
            require(False, f"{sheet.at(int(np.argmax(codes == number)))} has the {column} {name!r}; {ADVICE}")
        kinds.append(-1 if split is None else KINDS.index(split))
    return np.array(kinds)[codes]


def splits_of_files(names: list[str], request: Request) -> np.ndarray | None:
    """Of shards, whose own names count too."""
    return _by_parts([name.split("/") for name in names], request, lambda part: True)


def splits_of_paths(paths: list[str], request: Request, classes: Collection[str]) -> np.ndarray | None:
    """By the first of each path's folders that names a split and no class. None unless the paths differ in that."""
    codes, folders = folders_of(paths)
    kinds = _by_parts(folders, request, lambda part: says_only_a_split(part) and part not in classes)
    return None if kinds is None else kinds[codes]


def folders_of(paths: list[str]) -> tuple[np.ndarray, list[list[str]]]:
    """The distinct folders, in parts and without those that all share, and each path's place among them."""
    place_of: dict[str, int] = {}
    codes = np.array([place_of.setdefault(path.rpartition("/")[0], len(place_of)) for path in paths])
    return codes, without_shared([folder.split("/") for folder in place_of])


def without_shared(folders: list[list[str]]) -> list[list[str]]:
    shared = sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False)))
    return [parts[shared:] for parts in folders]


def _by_parts(paths: list[list[str]], request: Request, counts: Callable[[str], bool]) -> np.ndarray | None:
    names = {part for parts in paths for part in parts}
    meaning = {name: split_of(name, request) for name in names if counts(name) or name in (request.splits or ())}
    meant = [next(filter(None, map(meaning.get, parts)), "train") for parts in paths]
    is_marked = len(set(meant)) > 1 and request.split_column != NO_COLUMN
    return np.array([KINDS.index(split) for split in meant]) if is_marked else None
