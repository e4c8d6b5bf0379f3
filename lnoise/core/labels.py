"""From labels as they are given to class numbers. Labels match by their value, never by their place in a list."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lnoise.core.feed import MAX_CLASSES
from lnoise.errors import require

NO_LABEL = -1
# What spreadsheets, R, SQL, pandas and annotation tools write for no label, in lower case.
UNLABELLED = frozenset({"no_label", "unlabeled", "unlabelled"})
MISSING = UNLABELLED | {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "-1", "?", "#ref!", "#value!"}


def loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".") or text


def name_of(value: Any) -> str:
    """A label of any type as text. A column of whole numbers turns to floats as soon as one is missing."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def missing_among(counts: dict[str, int]) -> set[str]:
    """Which labels stand for no label, given how many samples have each."""
    missing = {name for name in counts if name.lower() in MISSING}
    sizes = [count for name, count in counts.items() if name not in missing]
    # Two classes are often 1 and -1, and "none" is a class where it is as common as one: no defect, say.
    kept = {"-1"} if set(counts) - missing == {"1"} else set()
    kept |= {name for name in missing if name.lower() == "none" and sizes and 2 * counts[name] >= np.median(sizes)}
    return missing - kept


def classes_of_numbers(values: Sequence[int]) -> list[str]:
    """Numbers from 0 are the network's outputs, though a few be absent. Others, such as years, are names."""
    are_places = min(values) == 0 and max(values) < 2 * len(values) - 1
    return [str(value) for value in (range(max(values) + 1) if are_places else sorted(values))]


def numbered(labels: np.ndarray, names: Any, classes: list[str] | None, where: str) -> tuple[np.ndarray, list[str]]:
    """Class numbers, or NO_LABEL, and the class names.

    Args:
        labels: Numbers or names.
        names: The names that came with them, if any did.
        classes: The classes to number them by. By default their own.
    """
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    require(labels.ndim == 1, f"the labels of {where} have shape {labels.shape}; give one number or name per image")
    names = None if names is None else [name_of(name) for name in np.asarray(names).tolist()]
    require(names is None or len(set(names)) == len(names), f"two classes of {where} have the same name")
    codes, values = pd.factorize(labels, use_na_sentinel=False)
    are_numbers = pd.api.types.infer_dtype(values) not in ("string", "bytes", "mixed", "mixed-integer")
    found = [name_of(int(value) if isinstance(value, bool) else value) for value in values.tolist()]
    missing = missing_among(dict(zip(found, np.bincount(codes).tolist(), strict=True))) - {*(names or classes or ())}
    present = [name for name in dict.fromkeys(found) if name not in missing]
    require(present, f"{where} has no labels")
    meanings = dict(zip(present, present, strict=True))
    if are_numbers:
        are_whole = all(re.fullmatch(r"-?\d+", name) for name in present)
        require(are_whole, f"the labels of {where} must be whole numbers or names")
        # Without names, numbers are places among the classes, unless those are these very numbers.
        is_by_value = not classes or (all(map(_is_number, classes)) and {*map(float, classes)} & {*map(float, present)})
        if listed := names or (None if is_by_value else classes):
            for name in [name for name in present if not 0 <= int(name) < len(listed)][:1]:
                position = np.argmax(codes == found.index(name))
                require(False, f"sample {position} of {where} has label {name}, outside 0 to {len(listed) - 1}")
            meanings = {name: listed[int(name)] for name in present}
        names = names or classes_of_numbers([int(name) for name in present])
    classes = classes or names or sorted(present)
    number_of = dict(zip(meanings, class_numbers(list(meanings.values()), classes, where).tolist(), strict=True))
    return np.array([number_of.get(name, NO_LABEL) for name in found])[codes], classes


def class_numbers(names: Sequence[str], classes: list[str], where: str) -> np.ndarray:
    """The place of each name among `classes`. A number also matches in another spelling, as 7 does 007."""
    require(len(classes) <= MAX_CLASSES, f"{where} has {len(classes):,} classes, above the limit of {MAX_CLASSES:,}")
    number_of = {name: number for number, name in enumerate(classes)}
    if any(name not in number_of for name in names):
        by_value = {float(name): number for name, number in number_of.items() if _is_number(name)}
        if len(by_value) == len(classes):
            number_of |= {name: by_value[float(name)] for name in names if _is_number(name) and float(name) in by_value}
    if extra := [name for name in names if name not in number_of]:
        is_respelt = {*map(loosely, extra)} & {*map(loosely, classes)}
        advice = "; if letter case does not matter, set the option `ignore_case` to true" if is_respelt else ""
        require(False, f"{where} has classes that the training set lacks: {', '.join(extra[:5])}{advice}")
    return np.array([number_of[name] for name in names], np.int64)


def _is_number(name: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", name))
