"""Text in the cells of a CSV file: how what people type is read, and how lnoise writes text that must stay as it is.

Text that a spreadsheet would run as a formula gets an apostrophe before it. A class name that would be read as
anything else stands between two.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from lnoise.core.labels import MISSING, loosely

FORMULA_START = r"[=+\-@\t\r']"
NUMBER = r"[+-]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_ESCAPE = "u(?:dc[89a-f][0-9a-f]|005c)"
_GUARD = re.compile(f"'{FORMULA_START}")


def as_text(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no table can. They become escapes such as \\udce9."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def path_text(path: str) -> str:
    """`as_text`, such that a name which only looks like an escape stays another."""
    return as_text(re.sub(rf"\\(?={_ESCAPE})", r"\\u005c", path) if "\\" in path else path)


def path_in(cell: str) -> str:
    """Undo `path_text` and `guarded`."""
    if "\\u" in cell:
        cell = re.sub(rf"\\{_ESCAPE}", lambda match: chr(int(match[0][2:], 16)), cell)
    return unguarded(cell) if cell[:1] == "'" else cell


def class_name(text: str) -> str:
    """Accents are stored in two ways, and a class is the same in both."""
    return unicodedata.normalize("NFC", as_text(text))


def plain(cell: str) -> str:
    """Without stray spaces. A spreadsheet may also have turned 12 into 12.0."""
    return re.sub(r"^(-?\d+)[.,](0{1,2}|0{4,})$", r"\1", " ".join(class_name(cell).split()))


def several_labels(label: str, labels: Collection[str]) -> bool:
    """Whether it joins labels that others have by themselves, as cat|dog does."""
    for separator, is_enough in (("[|;]", any), ("[,/+& ]", all)):
        parts = {part.strip() for part in re.split(separator, label)} - {""}
        if len(parts) > 1 and is_enough(part in labels for part in parts):
            return True
    return False


def unguarded(cell: str) -> str:
    return cell[1:] if _GUARD.match(cell) else cell


def exact_label(cell: str) -> str | None:
    """The name in a cell that `label_cells` has marked."""
    if _GUARD.match(cell):
        return cell[1:]
    return cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] == "'" else None


def label_cells(names: Iterable[str]) -> dict[str, str]:
    """The cell for each class name."""
    distinct = set(names) - {""}
    spellings = Counter(map(loosely, distinct))

    def cell(name: str) -> str:
        if re.match(FORMULA_START, name):
            return f"'{name}"
        is_misread = plain(name) != name or name.lower() in MISSING or name[0] in "[{" or "\n" in name
        is_doubted = spellings[loosely(name)] > 1 or several_labels(name, distinct)
        return f"'{name}'" if is_misread or is_doubted else name

    return {name: cell(name) for name in distinct} | {"": ""}


def written(column: pd.Series, cell_of: dict[str, str] | None = None) -> pd.Series:
    """A column's cells. One of labels takes them from `cell_of`, which `label_cells` makes."""
    return guarded(as_texts(column)) if cell_of is None else as_texts(column).map(cell_of).astype(str)


def guarded(texts: pd.Series) -> pd.Series:
    """A number with a sign is no formula."""
    is_risky = texts.str.match(FORMULA_START, na=False)
    if not is_risky.any():
        return texts
    return texts.mask(is_risky & ~texts.str.fullmatch(NUMBER, na=False), "'" + texts)


def unused_name(name: str, taken: Collection[str]) -> str:
    return unused_name(f"{name}_input", taken) if name in taken else name


def text_of(value: Any) -> str:
    """Any value in full, as a cell holds it."""
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=lambda part: getattr(part, "tolist", part.__str__)())
    return "" if pd.isna(value) else as_text(str(value))


def as_texts(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("")
    return pd.Series([text_of(value) for value in column.array], column.index, dtype=str)
