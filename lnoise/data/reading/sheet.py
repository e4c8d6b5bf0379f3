"""A list's cells, whatever its format, before it is known what its columns mean."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lnoise.data.photos.origins import Origin
from lnoise.storage.cells import as_text

SAMPLED_ROWS = 200
RECORD_KEYS = ("choices", "label", "class", "name")
LABEL_STUDIO_COLUMNS = frozenset({"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"})
# A file's folder and name, which may say which split it holds.
FILE = "__file__"


@dataclass
class Sheet:
    """A row per image.

    Attributes:
        file: What was read, if it was a file or a folder.
        root: The folder that its paths start from, unless the user says otherwise.
        place: Says where a row is, for a message.
        paths: Each row's path, where the format has one place for it.
        images: The images, where a program holds them.
        class_names: For a column of numbers, the name of each.
        bookkeeping: The columns that a tool adds, which are no labels.
        choices: How it was understood, in words.
    """

    cells: pd.DataFrame
    where: str
    file: Path | None = None
    root: Path = Path()
    place: Callable[[int], str] | None = None
    paths: list[str] | None = None
    images: Origin | None = None
    class_names: dict[str, dict[Any, str]] = field(default_factory=dict)
    bookkeeping: frozenset[str] = frozenset()
    choices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        names: dict[str, None] = {}
        for number, given in enumerate(self.cells.columns, 1):
            name = as_text(str(given)).strip() or f"column {number}"
            names[f"{name} {number}" if name in names else name] = None
        self.cells = self.cells.set_axis(list(names), axis=1).reset_index(drop=True)
        if "annotation_id" in names:
            self.bookkeeping |= LABEL_STUDIO_COLUMNS | ({"label"} if "choice" in names else set())

    def __len__(self) -> int:
        return len(self.cells)

    def at(self, row: int) -> str:
        return self.place(row) if self.place else f"row {row} of {self.where}"

    def sample(self) -> pd.DataFrame:
        """Rows from all over it."""
        return self.cells.iloc[np.unique(np.linspace(0, len(self) - 1, SAMPLED_ROWS).astype(int))]

    def distinct(self, column: str) -> tuple[np.ndarray, list[Any]]:
        """A column's values, and each row's place among them. Work on a million rows is then work on a few values."""
        values = self.cells[column]
        if values.dtype == object:
            values = values.map(_hashable)
        codes, found = pd.factorize(values, use_na_sentinel=False)
        return codes, found.tolist()


def _hashable(value: Any) -> Any:
    """A record stands for the label in it, and a tensor for its values."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        key = next((key for key in RECORD_KEYS if key in value), None)
        return _hashable(value[key]) if key else tuple(map(str, value))
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple | set) else value
