"""A list of positions and labels, as the audit writes for images that have no files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lnoise.data.reading import columns
from lnoise.data.reading.labels import read_labels
from lnoise.data.reading.locating import Locator
from lnoise.data.reading.request import Request
from lnoise.data.reading.text import read_text
from lnoise.errors import require


def read_positions(file: Path, count: int, classes: list[str]) -> tuple[np.ndarray, pd.Categorical]:
    """The rows that have a label, for an input of `count` images."""
    require(file.is_file(), f"there is no file {file}")
    request = Request(classes=classes)
    sheet = read_text(file, replace(request, path_column="index"), Locator(file.parent, request.cache_dir))
    index, label = (columns.asked_for(name, "labels", list(sheet.cells), sheet.where) for name in ("index", "label"))
    positions = pd.to_numeric(sheet.cells[index], errors="coerce")
    for row in np.flatnonzero(~positions.between(0, count - 1) | (positions % 1 != 0) | positions.duplicated())[:1]:
        require(False, f"{sheet.at(row)} needs an index of its own, from 0 to {count - 1}")
    labels = read_labels(sheet, [label], request)[0]
    return positions.to_numpy(np.int64)[labels.codes >= 0], labels.dropna()
