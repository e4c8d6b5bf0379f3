"""Which split each row of a list is in."""

import numpy as np

from lnoise.core.intake import some
from lnoise.core.labels import MISSING, name_of
from lnoise.data.reading.columns import asked_for, by_name, squeezed, truths
from lnoise.data.reading.request import NO_COLUMN, Request
from lnoise.data.reading.sheet import Sheet
from lnoise.data.reading.split_names import UNUSED, split_of
from lnoise.data.reading.table import SPLITS
from lnoise.errors import require
from lnoise.storage.cells import as_texts, plain

SPLIT_NAMES = ("split", "subset")
# These may well mark splits by numbers, which do not say which is which.
LIKELY_NAMES = ("set", "partition", "usage", "phase", "datasplit", "splitid")
KINDS = (*SPLITS, UNUSED)
MAX_VALUES = 20
ADVICE = "say what each means with the option `splits`, or set the option `split_column` to none"


def worded_columns(sheet: Sheet, request: Request, free: list[str]) -> list[str]:
    """The columns whose name or values say that they mark splits."""
    if request.split_column == NO_COLUMN:
        return []
    if request.split_column:
        return [asked_for(request.split_column, "split_column", list(sheet.cells), sheet.where)]
    return by_name(free, SPLIT_NAMES)[:1] or [column for column in free if _has_split_words(sheet, column, request)]


def _has_split_words(sheet: Sheet, column: str, request: Request) -> bool:
    if as_texts(sheet.sample()[column]).nunique() > MAX_VALUES:
        return False
    values = {plain(str(value if isinstance(value, tuple) else name_of(value))) for value in sheet.distinct(column)[1]}
    meant = [split_of(value, request) for value in values if value.lower() not in MISSING]
    if squeezed(column) in LIKELY_NAMES and len(meant) <= 3 and all(len(value) < 2 for value in values):
        return len(meant) > 1
    return 0 < len(meant) <= MAX_VALUES and (None not in meant or ("train" in meant and len({*meant} - {None}) > 1))


def flag_columns(sheet: Sheet, request: Request, free: list[str]) -> list[str]:
    """Those such as `is_valid`."""
    flags = [column for column in free if split_of(column) and truths(sheet, column) is not None]
    return flags if request.split_column is None else []


def read_splits(sheet: Sheet, columns: list[str], request: Request) -> np.ndarray:
    """Each row's place in KINDS. A row that no column marks is for training."""
    is_flag = {column: bool(split_of(column)) and truths(sheet, column) is not None for column in columns}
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
    return np.where(truths(sheet, column), KINDS.index(split_of(column)), -1)  # type: ignore[arg-type]


def _worded(sheet: Sheet, column: str, request: Request) -> np.ndarray:
    codes, values = sheet.distinct(column)
    kinds = []
    for number, name in enumerate(plain(name_of(value)) for value in values):
        split = split_of(name, request)
        if split is None and name.lower() not in MISSING - {"-1", "none"}:
            require(False, f"{sheet.at(int(np.argmax(codes == number)))} has the {column} {name!r}; {ADVICE}")
        kinds.append(-1 if split is None else KINDS.index(split))
    return np.array(kinds)[codes]


def splits_of_paths(paths: list[str], request: Request) -> np.ndarray:
    """By the first of a path's parts that names a split, if the paths differ in that."""
    meant = {path: next(filter(None, (split_of(part, request) for part in path.split("/"))), None) for path in {*paths}}
    if len(set(meant.values())) < 2 or request.split_column == NO_COLUMN:
        return np.zeros(len(paths), int)
    return np.array([KINDS.index(meant[path] or "train") for path in paths])
