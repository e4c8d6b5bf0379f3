"""From a list's cells to class names."""

import ast
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lnoise.core.intake import counted, some
from lnoise.core.labels import UNLABELLED, loosely, missing_among, name_of
from lnoise.data.reading.columns import truths
from lnoise.data.reading.request import Request
from lnoise.data.reading.sheet import Sheet
from lnoise.errors import require
from lnoise.storage.cells import exact_label, plain, several_labels

MAX_LIST_CHARACTERS = 10_000


def read_labels(sheet: Sheet, columns: list[str], request: Request) -> tuple[pd.Categorical, list[str]]:
    """Each row's class, or NaN, and a word on the rows that have none."""
    if len(columns) > 1:
        codes, names = _marked(sheet, columns)
        exact = {name for name in names if name.lower() not in {"", *UNLABELLED}}
    else:
        codes, names, exact = _named(sheet, columns[0], request)
    return settled(codes, names, exact, request)


def settled(
    codes: np.ndarray, names: list[str], exact: Collection[str], request: Request
) -> tuple[pd.Categorical, list[str]]:
    """Set aside the names that mean no label, and join those that differ in case. The `exact` ones are sure."""
    counts: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
        counts[name] += count
    if request.missing_labels is None:
        missing = missing_among(counts) - {*exact, *(request.classes or ())}
    else:
        missing = {"", *map(str, request.missing_labels)}
    spelling = _spellings([name for name, _ in counts.most_common() if name not in missing], exact, request)
    classes = sorted(set(spelling.values()))
    number_of = {name: number for number, name in enumerate(classes)}
    numbers = np.array([number_of[spelling[name]] if name in spelling else -1 for name in names])
    labels = pd.Categorical.from_codes(numbers[codes], pd.Index(classes, dtype=object))
    words = sorted(name for name in missing if counts[name] and name)
    reason = f" ({some(words)}; see the option `missing_labels`)" if words else ""
    lacking = sum(counts[name] for name in missing)
    return labels, [f"{counted(lacking, 'image')} with no label{reason}"] if lacking else []


def _spellings(names: list[str], exact: Collection[str], request: Request) -> dict[str, str]:
    """Each name's class, which is spelt as it is known or else as it most often is."""
    if request.ignore_case is False:
        return dict(zip(names, names, strict=True))
    known = {*(request.classes or ())}
    sure = known | (set() if request.ignore_case else {*exact})
    usual: dict[str, str] = {}
    for name in [*(request.classes or ()), *sorted(names, key=lambda name: name not in sure)]:
        first = usual.setdefault(loosely(name), name)
        require(
            name == first or name in sure or request.ignore_case,
            f"the labels {first!r} and {name!r} differ only in letter case or form; "
            "set the option `ignore_case` to true if they are one class, or false if they are two",
        )
    return {name: name if name in sure else usual[loosely(name)] for name in names}


def _marked(sheet: Sheet, columns: list[str]) -> tuple[np.ndarray, list[str]]:
    """From a column for each class."""
    codes = np.full(len(sheet), len(columns))
    for number, column in enumerate(columns):
        marks = truths(sheet, column)
        require(marks is not None, f"the column {column!r} of {sheet.where} must hold only 0 and 1")
        assert marks is not None
        for row in np.flatnonzero(marks & (codes < len(columns)))[:1].tolist():
            _refuse_several(sheet, row, [columns[codes[row]], column])
        codes[marks] = number
    return codes, [*map(plain, columns), ""]


def _named(sheet: Sheet, column: str, request: Request) -> tuple[np.ndarray, list[str], set[str]]:
    codes, values = sheet.distinct(column)
    declared = sheet.class_names.get(column)
    names: list[str] = []
    exact = {*(declared or {}).values()}

    def row_of(number: int) -> int:
        return int(np.argmax(codes == number))

    for number, value in enumerate(values):
        if isinstance(value, str) and (name := exact_label(value)) is not None:
            exact.add(name)
            names.append(name)
            continue
        parts = _parts(value)
        if len(parts) > 1 and not request.combined_labels:
            _refuse_several(sheet, row_of(number), parts)
        if isinstance(value, str) and re.search("[\r\n]", value.strip()):
            require(False, f"{sheet.at(row_of(number))} has a label of several lines; look for a quote left open")
        name = "|".join(sorted(plain(name_of(part)) for part in parts))
        if declared and name not in ("", "-1") and name not in exact - {*map(str, declared)}:
            if parts[0] not in declared:
                require(False, f"{sheet.at(row_of(number))} has the label {name}, which is none of {some(declared)}")
            name = declared[parts[0]]
        names.append(name)
    single = set(names) - missing_among(dict.fromkeys(names, 1))
    for number, name in enumerate(names):
        if not request.combined_labels and name not in exact and several_labels(name, single):
            _refuse_several(sheet, row_of(number), [name])
    return codes, names, exact


def _parts(value: Any) -> list[Any]:
    """The labels in a cell, which may be a list, also one that was written as text."""
    if isinstance(value, str) and value.strip()[:1] in ("[", "{") and len(value) < MAX_LIST_CHARACTERS:
        with suppress(ValueError, SyntaxError, TypeError, KeyError, MemoryError, RecursionError):
            parsed = ast.literal_eval(value.strip())
            value = tuple(parsed["choices"] if isinstance(parsed, dict) else parsed)
    return list(value) if isinstance(value, tuple) else [value]


def _refuse_several(sheet: Sheet, row: int, labels: list[Any]) -> None:
    require(
        False,
        f"{sheet.at(row)} has several labels: {some(labels)}; give it one, "
        "or set the option `combined_labels` to true if they make a class of their own",
    )
