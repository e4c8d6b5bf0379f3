"""Reading a table of image paths and labels, as people and spreadsheets save them."""

import csv
import re
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from lnoise.data.photos.listing import class_name
from lnoise.errors import require
from lnoise.storage.files import FORMULA_START

# In order of preference, where a table has several.
HEADERS = {
    "path": ("path", "filepath", "imagepath", "imgpath", "file", "filename", "imagefile", "image", "imagename", "img"),
    "label": ("label", "labels", "class", "classname", "category", "target"),
    "group": ("group", "groupid"),
    "split": ("split", "subset"),
}
DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 30


class Row(NamedTuple):
    line: int
    path: str
    label: str
    group: str
    split: str


def read_rows(file: Path, labelled: bool = True) -> list[Row]:
    """The rows below the header. A table of just two columns, path then label, needs no header."""
    require(file.is_file(), f"there is no file {file}")
    decoded = from_bytes(file.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    require(decoded is not None and "\0" not in str(decoded), f"{file} is not text; save it as CSV in UTF-8")
    text = str(decoded)
    needed = {"path", "label"} if labelled else {"path"}
    tops = {delimiter: _table(text[:65536], delimiter)[:MAX_TITLE_ROWS] for delimiter in DELIMITERS}
    headers = [
        (d, line, _columns(cells)) for d, top in tops.items() for line, cells in top if needed <= set(_columns(cells))
    ]
    if headers:
        delimiter, header_line, columns = max(headers, key=lambda header: len(header[2]))
    else:
        # The first row must be a sample, not a header with other names.
        fitting = [d for d, top in tops.items() if top and len(top[0][1]) == len(needed) and "." in top[0][1][0]]
        require(fitting, f"{file} needs a header with the columns {' and '.join(sorted(needed, reverse=True))}")
        delimiter = fitting[0]
        header_line = 0
        columns = {"path": 0, "label": 1}
    table = _table(text, delimiter)
    header = next((cells for line, cells in table if line == header_line), [""] * len(needed))
    rows = [
        _row(file, line, cells, columns, len(header)) for line, cells in table if line > header_line and cells != header
    ]
    require(rows, f"{file} lists no images")
    for row in rows:
        require(row.path, f"line {row.line} of {file} has no path")
        require(row.label or not labelled, f"line {row.line} of {file} has no label; fill it in or delete the line")
    return rows


def _table(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, each with its line number and without empty cells at its end."""
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    table = []
    try:
        for cells in reader:
            cells = [cell.strip().lstrip("\ufeff") for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            table += [(reader.line_num, cells)] if cells else []
    except csv.Error:
        require(False, f"line {reader.line_num} of the list cannot be read; look for a quote that is never closed")
    return table


def _columns(cells: list[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    found = {column: [names.index(name) for name in choices if name in names] for column, choices in HEADERS.items()}
    return {column: places[0] for column, places in found.items() if places}


def _row(file: Path, line: int, cells: list[str], columns: dict[str, int], width: int) -> Row:
    require(
        len(cells) <= width, f"line {line} of {file} has more cells than columns; quote text that holds a separator"
    )
    path, label, group, split = (
        # lnoise's own tables put an apostrophe before text that looks like a formula.
        re.sub(f"^'(?={FORMULA_START})", "", cells[columns[name]]) if columns.get(name, width) < len(cells) else ""
        for name in HEADERS
    )
    require("\n" not in path + label, f"line {line} of {file} ends a quote that an earlier line left open")
    # A spreadsheet may have turned 12 into 12.0.
    label, group = (re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(class_name(text).split())) for text in (label, group))
    # Undoes `as_text`.
    path = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), path)
    return Row(line, path, label, group, split.lower())
