import unicodedata
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lnoise.data.corpus import Corpus, unlabelled_corpus
from lnoise.data.image_folder import SPLIT_NAMES
from lnoise.data.image_table import Row, read_rows
from lnoise.data.photo_data import PhotoData, named_corpus
from lnoise.data.photos.origins import Files
from lnoise.data.photos.store import Photos
from lnoise.data.split import Loader
from lnoise.errors import require


class ImageList(PhotoData):
    """Your own images, listed in a CSV or TSV with the columns `path` and `label`.

    Images with the same `group`, an optional column, stay on one side of the validation split. An optional `split`
    column of train, val and test takes the place of `val_fraction`.

    Args:
        train: The list.
        test: A list of test images with clean labels.
        predict: A list of images to predict, which needs no labels. By default the test list, or else the training one.
        root: The folder that the paths start from. By default the list's own.
        ignore_case: Whether labels that differ only in letter case are one class. By default such labels are refused.
    """

    def __init__(
        self,
        train: Path | str | None = None,
        test: Path | str | None = None,
        predict: Path | str | None = None,
        root: Path | str | None = None,
        ignore_case: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.train, self.test, self.predict, self.root = (
            Path(path) if path else None for path in (train, test, predict, root)
        )
        self.ignore_case = ignore_case

    def _photos(self, file: Path, rows: list[Row]) -> Photos:
        root = self.root or file.parent
        paths = [_with_slashes(root, row.path) for row in rows]
        exists = any((root / path).exists() for path in paths)
        require(
            exists, f"no file of {file} exists, such as {root / paths[0]}; the option `root` says where its paths start"
        )
        return self.photos(Files(root, paths, file))

    @cached_property
    def _listed(self) -> tuple[list[Row], Photos]:
        require(self.train, "ImageList needs --data.train, a CSV of path and label")
        assert self.train is not None
        rows = read_rows(self.train)
        for row in rows:
            known = not row.split or row.split in SPLIT_NAMES
            require(known, f"line {row.line} of {self.train} has the split {row.split!r}; use train, val or test")
        return rows, self._photos(self.train, rows)

    def _names(self, rows: list[Row], classes: list[str] | None) -> list[str]:
        if self.ignore_case is False:
            return [row.label for row in rows]
        spelling: dict[str, str] = {}
        for label in [*(classes or ()), *(label for label, _ in Counter(row.label for row in rows).most_common())]:
            usual = spelling.setdefault(_loosely(label), label)
            require(
                usual == label or self.ignore_case,
                f"the labels {usual!r} and {label!r} differ only in letter case or form; "
                "set the option `ignore_case` to true if they are one class, or false if they are two",
            )
        return [spelling[_loosely(row.label)] for row in rows]

    def _part(self, split: str, classes: list[str] | None) -> Corpus | None:
        rows, photos = self._listed
        positions = np.flatnonzero([SPLIT_NAMES.get(row.split, "train") == split for row in rows])
        where = f"the {split} rows of {self.train}"
        return named_corpus(photos, self._names(rows, classes), positions, classes, where) if len(positions) else None

    def load_train(self) -> Corpus:
        corpus = self._part("train", None)
        require(corpus, f"{self.train} has no training rows")
        assert corpus is not None
        corpus.groups = _groups(self._listed[0])
        return corpus

    def load_val(self, classes: list[str]) -> Corpus | None:
        return self._part("val", classes)

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        if self.test is None:
            return [corpus] if (corpus := self._part("test", classes)) else []
        rows = read_rows(self.test)
        names = self._names(rows, classes)
        positions = np.arange(len(rows))
        return [named_corpus(self._photos(self.test, rows), names, positions, classes, str(self.test))]

    def predict_dataloader(self) -> Loader:
        file = self.predict or self.test or self.train
        require(file, "ImageList needs --data.predict, a CSV of paths")
        assert file is not None
        rows = read_rows(file, labelled=file != self.predict)
        return self.whole_loader(unlabelled_corpus(self._photos(file, rows)))


def _loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".") or text


def _groups(rows: list[Row]) -> np.ndarray | None:
    """Rows belong together if they share a group or a file. None if every row stands alone."""
    first: dict[tuple[bool, str], int] = {}
    links = [
        (number, first.setdefault(key, number))
        for number, row in enumerate(rows)
        for key in ((False, row.path.replace("\\", "/")), (True, _loosely(row.group)))
        if key[1]
    ]
    count, groups = connected_components(coo_array((np.ones(len(links)), np.array(links).T), (len(rows), len(rows))))
    return groups if count < len(rows) else None


def _with_slashes(root: Path, path: str) -> str:
    """A backslash separates folders, as on Windows, unless it is part of a file's name."""
    slashed = path.replace("\\", "/")
    return path if slashed != path and (root / path).exists() and not (root / slashed).exists() else slashed
