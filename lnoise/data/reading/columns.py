"""Which column is the path, the label and the group: by its option, by its name, or else by what it holds."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from lnoise.core.intake import some
from lnoise.core.labels import MISSING, name_of
from lnoise.data.photos.listing import has_image_suffix
from lnoise.data.reading.locating import Locator
from lnoise.data.reading.request import NO_COLUMN, Request
from lnoise.data.reading.sheet import SAMPLED_ROWS, Sheet
from lnoise.data.reading.split_names import says_only_a_split, words_of
from lnoise.errors import InputError, require
from lnoise.storage.cells import as_texts, plain

# In order of preference, where a table has several.
PATH_NAMES = ("path", "filepath", "imagepath", "imgpath", "file", "filename", "imagefile", "image", "imagename", "img")
LABEL_NAMES = ("label", "labels", "class", "classname", "category", "target", "finelabel", "cls", "choice")
LABEL_WORDS = {"label", "labels", "class", "category", "target"}
LABEL_ASIDES = {"id", "idx", "index", "name", "number", "image", "true", "gt", "given", "noisy", "fine", "coarse"}
GROUP_NAMES = ("group", "groupid")
MAX_FEW = 20
# A fraction or a date.
MEASURE = re.compile(r"-?\d+[.,]\d+|\d{4}-\d\d-\d\d.*")
# Also as spreadsheets in other languages write them.
TRUTH_VALUES = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "", "falsch", "faux", "falso"), False),
}


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_path_name(name: str) -> bool:
    return squeezed(name) in PATH_NAMES


def by_name(columns: Iterable[str], names: Sequence[str]) -> list[str]:
    return sorted((column for column in columns if squeezed(column) in names), key=lambda c: names.index(squeezed(c)))


def asked_for(name: str, option: str, columns: Collection[str], where: str) -> str:
    """A column by its name, in any letter case, or by its number from 1."""
    found = [name] if name in columns else by_name(columns, [squeezed(name)])
    if not found and name.isdecimal() and int(name):
        found = list(columns)[int(name) - 1 :]
    require(found, f"{where} has no column {name!r} for the option `{option}`; it has {some(columns, 12)}")
    return found[0]


def image_column(images: list[str], others: Iterable[str], where: str, request: Request) -> str | None:
    """Among columns that hold images themselves. None if the paths in another column are meant."""
    if request.path_column:
        column = asked_for(request.path_column, "path_column", [*images, *others], where)
        return column if column in images else None
    named = by_name(images, PATH_NAMES) or images
    require(len(named) < 2, f"{where} has images in the columns {some(named)}; set the option `path_column`")
    return named[0] if named else None


def path_column(sheet: Sheet, request: Request, locator: Locator) -> str:
    columns = list(sheet.cells)
    if request.path_column:
        return asked_for(request.path_column, "path_column", columns, sheet.where)
    require(
        columns[:2] != ["index", "label"]
        or by_name(columns, PATH_NAMES)
        or not str(sheet.cells["index"][0]).isdecimal(),
        f"{sheet.where} lists positions, not files; give it as the option `labels`, beside its images",
    )
    sample = {column: as_texts(values).tolist() for column, values in sheet.sample().items()}
    named = by_name(columns, PATH_NAMES)
    # Row numbers would find files that are numbered.
    has_names = any(has_image_suffix(cell) for cells in sample.values() for cell in cells)
    is_unnamed = {column: bool(re.fullmatch(r"column1|unnamed0|index", squeezed(column))) for column in columns}
    could_be_other = has_names or len(columns) > 2
    columns = [c for c in columns if not (is_unnamed[c] and could_be_other and _counts_rows(sheet, c))] or columns
    # As they stand first, which saves a walk through the folders.
    for count in (locator.present, locator.found):
        if column := next((column for column in named if count(sample[column])), None):
            return column
        counts = {column: count(sample[column]) for column in columns}
        if best := [column for column in columns if counts[column] == max(counts.values()) > 0]:
            stems = {tuple(re.sub(r"^.*[/\\]|\.\w+$", "", cell) for cell in sample[column]) for column in best}
            require(
                len(stems) == 1, f"the columns {some(best)} of {sheet.where} name files; set the option `path_column`"
            )
            return max(best, key=lambda column: len(sample[column][0]))
    likely = (named or [max(columns, key=lambda column: locator.evidence(sample[column]))])[0]
    raise locator.none_found(sheet.where, sample[likely])


def _counts_rows(sheet: Sheet, column: str) -> bool:
    """As the index that pandas writes does."""
    first = as_texts(sheet.cells[column][:SAMPLED_ROWS]).tolist()
    return len(first) > 2 and any(first == [str(start + row) for row in range(len(first))] for start in (0, 1))


def group_column(sheet: Sheet, request: Request, free: list[str]) -> str | None:
    if request.group_column == NO_COLUMN:
        return None
    if request.group_column:
        return asked_for(request.group_column, "group_column", list(sheet.cells), sheet.where)
    return next(iter(by_name(free, GROUP_NAMES)), None)


def truths(sheet: Sheet, column: str, blanks: Collection[str] = ()) -> np.ndarray | None:
    """A column of ones and zeros, or the like, as booleans. `blanks` are further words for false."""
    meaning = dict.fromkeys(blanks, False) | TRUTH_VALUES
    if any(plain(value).lower() not in meaning for value in as_texts(sheet.cells[column][:MAX_FEW])):
        return None
    codes, values = sheet.distinct(column)
    meanings = [meaning.get(plain(name_of(_only(value))).lower()) for value in values]
    return None if None in meanings else np.array(meanings)[codes]


def label_columns(sheet: Sheet, request: Request, free: list[str]) -> list[str]:
    """One column of labels, or a column for each class, or none at all."""
    if request.label_column:
        asked = [request.label_column] if request.label_column in sheet.cells else request.label_column.split(",")
        return [asked_for(name.strip(), "label_column", list(sheet.cells), sheet.where) for name in asked]
    free = [column for column in free if column not in sheet.bookkeeping]
    if named := by_name(free, LABEL_NAMES):
        return named[:1]
    one_hot = _one_hot(sheet, free)
    free = [column for column in free if column not in one_hot and not says_only_a_split(column)]
    free = [column for column in free if len(sheet) < MAX_FEW or not _counts_rows(sheet, column)]
    if not free or (len(free) == 1 and not one_hot):
        return free or one_hot
    values = {column: sheet.distinct(column) for column in free}
    names = {
        column: {plain(name_of(_only(value))) for value in found} - MISSING for column, (_, found) in values.items()
    }
    likely = (
        [column for column in free if column in sheet.class_names]
        or [column for column in free if request.classes and names[column] and names[column] <= {*request.classes}]
        or [column for column in free if LABEL_WORDS >= {*words_of(column)} - LABEL_ASIDES > set()]
        or [column for column in free if _are_categories(names[column], len(sheet))]
    )
    if one_hot:
        marked = np.argmax([truths(sheet, column) for column in one_hot], axis=0)  # type: ignore[arg-type]
        rivals = [column for column in likely if not np.array_equal(values[column][0], pd.factorize(marked)[0])]
        if not rivals:
            return one_hot
        likely = [*rivals, ",".join(one_hot)]
    # A class's number and its name say the same.
    elif len({values[column][0].tobytes() for column in likely}) == 1:
        return [max(likely, key=lambda column: not all(map(str.isdecimal, names[column])))]
    choices = some((f"`{column}`" for column in likely or free), 12)
    raise InputError(
        f"cannot tell which column of {sheet.where} is the label, of {choices}; set the option `label_column`"
    )


def _only(value: object) -> object:
    return (value[0] if value else "") if isinstance(value, tuple) else value


def _are_categories(names: set[str], rows: int) -> bool:
    are_measures = len(names) > min(MAX_FEW, rows / 2) and any(map(MEASURE.fullmatch, names))
    return 2 <= len(names) <= max(2, 0.8 * rows) and not are_measures


def _one_hot(sheet: Sheet, free: list[str]) -> list[str]:
    """The columns of ones and zeros, if most rows have a single one. `is_valid` is none of them, but `train` may be."""
    marks = {column: found for column in free if (found := truths(sheet, column)) is not None}
    choices = [[column for column in marks if not says_only_a_split(column)], list(marks)]
    shares = [
        np.mean(sum(marks[column].astype(int) for column in chosen) == 1) * (len(chosen) > 1) for chosen in choices
    ]
    is_all = len(choices[0]) > 1 and len(marks) == len(free)
    return choices[int(np.argmax(shares))] if max(shares) > 0.8 or is_all else []
