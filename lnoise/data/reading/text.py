"""Tables in text, as people and spreadsheets save them: any separator, with or without a title and a header."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from lnoise.data.photos.listing import IMAGE_SUFFIXES, has_image_suffix
from lnoise.data.reading.columns import is_path_name
from lnoise.data.reading.locating import Locator
from lnoise.data.reading.request import Request
from lnoise.data.reading.sheet import Sheet
from lnoise.data.reading.split_names import says_only_a_split
from lnoise.errors import InputError, require
from lnoise.storage.cells import NUMBER, unguarded

# Of two that fit as well, the first is the less likely to be part of a name.
DELIMITERS = "\t;|, "
NO_DELIMITER = "\0"
HEAD_CHARACTERS = 1 << 18
HEAD_ROWS = 200
MAX_TITLE_ROWS = 30
ROWS_AT_ONCE = 50_000
_AFTER_SUFFIX = re.compile(f"({'|'.join(map(re.escape, IMAGE_SUFFIXES))}) +(?=[^ {DELIMITERS}])", re.IGNORECASE)

Row = tuple[int, list[str]]


def decoded(file: Path, request: Request) -> tuple[str, list[str]]:
    """The text, and a word on its encoding where that may be wrong."""
    try:
        named = [codecs.lookup(request.encoding).name] if request.encoding else []
    except LookupError as error:
        raise InputError(f"there is no encoding {request.encoding!r}") from error
    found = UnicodeDammit(file.read_bytes() or b" ", named, user_encodings=["utf-8", "windows-1252"])
    text, encoding = found.unicode_markup or "", found.original_encoding or "utf-8"
    require("\0" not in text, f"{file} is not text; save it as CSV in UTF-8")
    require(not found.contains_replacement_characters, f"{file} is in an unknown encoding; set the option `encoding`")
    require(not named or encoding in named or encoding.startswith("utf"), f"{file} is not in {request.encoding}")
    remarks = [] if named or encoding.startswith("utf") else [f"text as {encoding} (see the option `encoding`)"]
    return text.lstrip("\ufeff"), remarks


def read_text(file: Path, request: Request, locator: Locator) -> Sheet:
    text, choices = decoded(file, request)
    delimiter = _delimiter(text[:HEAD_CHARACTERS], request)
    head = _head(text, delimiter)
    require(head, f"{file} lists no images")
    start, header = _top(head, request, locator)
    width = len(header) if header else Counter(len(cells) for _, cells in head[start:]).most_common(1)[0][0]
    # Lists that were joined repeat their header.
    rows = (row for row in islice(_rows(text, delimiter, file), start, None) if row[1] != header)
    lines: list[int] = []
    parts = []
    while len(part := _frame(islice(rows, ROWS_AT_ONCE), width, lines, file)):
        parts.append(part)
    require(parts, f"{file} lists no images")
    names = [unguarded(name) for name in header] if header else [""] * width
    cells = pd.concat(parts).set_axis(names, axis=1)
    numbers = np.array(lines)
    return Sheet(cells, str(file), file, file.parent, lambda row: f"line {numbers[row]} of {file}", choices=choices)


def _frame(rows: Iterator[Row], width: int, lines: list[int], file: Path) -> pd.DataFrame:
    """Adds the rows' numbers to `lines`. One flat list, since a list for each row keeps the garbage collector busy."""
    flat: list[str] = []
    for line, cells in rows:
        if len(cells) > width:
            raise InputError(f"line {line} of {file} has more cells than columns; quote text that holds a separator")
        flat += cells
        flat += [""] * (width - len(cells))
        lines.append(line)
    return pd.DataFrame({place: flat[place::width] for place in range(width)}, dtype=str)


def _rows(text: str, delimiter: str, file: Path | None = None) -> Iterator[Row]:
    """The rows that hold anything, each with its line number and without empty cells at its end."""
    lines = StringIO(text, newline="")
    if delimiter == " ":
        yield from _spaced_rows(text, lines)
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    first_line = 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield first_line, cells
            first_line = reader.line_num + 1
    except csv.Error:
        require(not file, f"line {first_line} of {file} cannot be read; look for a quote that is never closed")


def _spaced_rows(text: str, lines: StringIO) -> Iterator[Row]:
    """Where the lines differ in their number of words, a path or a label has spaces in it."""
    listed = [line for line in text.splitlines() if line.strip() and line[0] != "#"]
    # Words after the path are one label, such as `Cessna 172`, unless they look like columns.
    are_columns = len({len(line.split()) for line in listed}) == 1 and all(map(_has_columns, listed[1:HEAD_ROWS]))
    del listed
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line[0] == "#":
            continue
        if line[0] == '"':
            cells = next(csv.reader([line], delimiter=" ", skipinitialspace=True))
        elif match := _AFTER_SUFFIX.search(line):
            before, after = line[: match.end(1)], line[match.end() :]
            cells = [before, *(after.split() if are_columns else [after])]
        else:
            cells = line.split(maxsplit=-1 if are_columns else 1)
        yield number, cells


def _has_columns(line: str) -> bool:
    words = line.split()
    return len(words) < 3 or bool(re.fullmatch(NUMBER, words[1])) or says_only_a_split(words[-1])


def _head(text: str, delimiter: str) -> list[Row]:
    """The first rows. Spaces split a line according to all the others."""
    return list(islice(_rows(text if delimiter == " " else text[:HEAD_CHARACTERS], delimiter), HEAD_ROWS))


def _delimiter(text: str, request: Request) -> str:
    """The one that gives a header with a column of paths, or else the most rows of one width."""

    def fit(delimiter: str) -> tuple[int, float]:
        rows = [cells for _, cells in _head(text, delimiter)]
        headers = [cells for cells in rows[:MAX_TITLE_ROWS] if len(cells) > 1 and _names_paths(cells, request)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        return max(map(len, headers), default=0), max(widths.values(), default=0) / max(1, len(rows))

    fits = {delimiter: fit(delimiter) for delimiter in DELIMITERS}
    best = max(DELIMITERS[:-1], key=fits.__getitem__)
    lines = [line.strip() for line in text.splitlines()[:HEAD_ROWS] if line.strip()]
    # A comma may be part of a path or a label, if a space is what follows the path.
    is_spaced = 2 * sum(bool(_AFTER_SUFFIX.search(line)) for line in lines) > len(lines)
    if fits[best][0] or (fits[best][1] > 0.4 and not is_spaced):
        return best
    # The last column may be empty throughout.
    if ending := [mark for mark in DELIMITERS[:-1] if 2 * sum(line.endswith(mark) for line in lines) > len(lines)]:
        return ending[0]
    are_paths = all(has_image_suffix(line) and not re.match(r"\d+ \S+$", line) for line in lines[1:] or lines)
    return " " if fits[" "][1] > 0.4 and not are_paths else NO_DELIMITER


def _names_paths(cells: list[str], request: Request) -> bool:
    return cells[:2] == ["index", "label"] or any(
        cell.strip() == request.path_column or is_path_name(cell) for cell in cells
    )


def _top(head: list[Row], request: Request, locator: Locator) -> tuple[int, list[str] | None]:
    """How many rows come before the first sample, and the header among them."""
    rows = [cells for _, cells in head]
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    for number, cells in enumerate(rows[:MAX_TITLE_ROWS]):
        if any(map(has_image_suffix, cells)) and len(cells) >= width:
            break
        if len(cells) >= width and _names_paths(cells, request):
            return number + 1, cells
    columns = [[cells[place] if place < len(cells) else "" for cells in rows] for place in range(width)]
    column = max(range(width), key=lambda place: locator.evidence(columns[place]))
    start = next((number for number, cell in enumerate(columns[column]) if locator.evidence([cell])), 0)

    def is_sample(number: int) -> bool:
        """Though its file is missing, it has values that later rows have."""
        others = (cells for place, cells in enumerate(columns) if place != column)
        return any(cells[number] and cells[number] in cells[start:] for cells in others)

    while start and is_sample(start - 1):
        start -= 1
    has_header = start and len(rows[start - 1]) >= width
    return start, rows[start - 1] if has_header else None
