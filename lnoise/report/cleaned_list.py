"""The list to train on."""

from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from lnoise.core.feed import Labelled
from lnoise.core.samples import Samples
from lnoise.detection.duplicates import Duplicates
from lnoise.report.other_columns import with_other_columns
from lnoise.storage import cells, files

FATES = {"mislabeled": "relabelled", "out_of_set": "dropped as out of set", "unreadable": "dropped as unreadable"}
LISTED = ("kept", "relabelled")


class CleanedList:
    """The images to train on, with their labels put right. The page's `cleanedList` writes the same.

    Attributes:
        leaked: The positions of the training images that are also in a validation or test set.
    """

    def __init__(self, samples: Samples[Labelled], duplicates: Duplicates | None) -> None:
        self.samples = samples
        self._groups = samples.train.groups
        # A user's own groups come first.
        if self._groups is None and duplicates is not None:
            self._groups = duplicates.groups
        self.leaked = np.empty(0, int) if duplicates is None else duplicates.leaked

    def _fates(self, table: pd.DataFrame) -> pd.Series:
        """What becomes of each row of the table of label issues."""
        fates = table["verdict"].map(FATES).fillna("kept")
        return fates.mask(fates.isin(LISTED) & table["index"].isin(self.leaked), "dropped as in another split too")

    def account(self, table: pd.DataFrame) -> dict[str, int]:
        return self._fates(table).value_counts().to_dict()

    def write(self, path: Path, table: pd.DataFrame) -> None:
        kept = table[self._fates(table).isin(LISTED)]
        rows = pd.concat([self.training_rows(kept.sort_values("index")), self.other_rows])
        files.write_csv(path, rows, ["label"], self.samples.classes)

    def training_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        labels = table["suggested_label"].where(table["verdict"] == "mislabeled", table["given_label"])
        rows = table[["index", "path"]].assign(label=labels)
        groups = "" if self._groups is None else self._groups[rows["index"]].astype(str)
        return _listed(rows.assign(split="train", group=groups), self.samples.train).reindex(columns=self.columns)

    @cached_property
    def _other_tables(self) -> list[pd.DataFrame]:
        parts = self.samples.others.items() if self.samples.train.root else ()
        return [_listed(self.samples.other_rows[split].assign(group=""), part) for split, part in parts if part.root]

    @cached_property
    def columns(self) -> list[str]:
        first = _listed(self.samples.rows[:1].assign(group=""), self.samples.train)
        return list(dict.fromkeys(name for table in (first, *self._other_tables) for name in table))

    @cached_property
    def other_rows(self) -> pd.DataFrame:
        """Those of the validation and test sets, which are left as they are."""
        return pd.concat(self._other_tables).reindex(columns=self.columns) if self._other_tables else pd.DataFrame()


def _listed(rows: pd.DataFrame, part: Labelled) -> pd.DataFrame:
    """Files by their whole paths, so that the list works from any folder, and other images by their positions."""
    if part.root is None:
        return with_other_columns(rows[["index", "label"]], part)
    root = cells.path_text(part.root.as_posix().rstrip("/"))
    paths = [path if _is_whole(path) else f"{root}/{path}" for path in rows["path"].tolist()]
    has_own_groups = part.columns is not None and "group" in part.columns
    own = ["index", "path", "label", "split", *["group"] * (not has_own_groups)]
    listed = with_other_columns(rows.assign(path=paths)[own], part).drop(columns="index")
    return listed[list(dict.fromkeys(["path", "label", "split", "group", *listed]))]


def _is_whole(path: str) -> bool:
    return path[:1] == "/" or (path[1:2] == ":" and PureWindowsPath(path).is_absolute())
