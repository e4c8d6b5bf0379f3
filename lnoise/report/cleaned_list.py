"""The list to train on."""

from functools import cached_property

import numpy as np
import pandas as pd

from lnoise.core.feed import Labelled
from lnoise.core.samples import Samples
from lnoise.detection.duplicates import Duplicates

COLUMNS = ["path", "label", "split", "group"]


class CleanedList:
    """The images to train on, with their labels put right. The page's `cleanedList` writes the same.

    Attributes:
        groups: A number for each position; those that share one stay on one side of a validation split.
        leaked: The positions of the training images that are also in a validation or test set.
    """

    def __init__(self, samples: Samples[Labelled], duplicates: Duplicates | None) -> None:
        self.samples = samples
        self.groups = samples.train.groups
        # A user's own groups come first.
        if self.groups is None and duplicates is not None:
            self.groups = duplicates.groups
        self.leaked = np.empty(0, int) if duplicates is None else duplicates.leaked

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """From the table of label issues."""
        kept = table[table["verdict"].isin(("clean", "mislabeled", "unjudged")) & ~table["index"].isin(self.leaked)]
        kept = kept.sort_values("index").rename(columns={"suggested_label": "label"})
        if self.samples.train.root is None:
            return kept[["index", "label"]]
        groups = "" if self.groups is None else self.groups[kept["index"]].astype(str)
        rows = kept.assign(path=_absolute(self.samples.train, kept), split="train", group=groups)
        return pd.concat([rows[COLUMNS], self.other_rows])

    @cached_property
    def other_rows(self) -> pd.DataFrame:
        """Those of the validation and test sets, which are left as they are."""
        tables = []
        for split, part in self.samples.others.items():
            if part.root is not None:
                rows = self.samples.other_rows[split]
                tables.append(rows.assign(path=_absolute(part, rows), group=""))
        return pd.concat(tables)[COLUMNS] if tables else pd.DataFrame(columns=COLUMNS, dtype=str)


def _absolute(part: Labelled, rows: pd.DataFrame) -> list[str]:
    """Whole paths, so that the list works from any folder."""
    assert part.root is not None
    return [path if path.startswith("/") else f"{part.root.as_posix()}/{path}" for path in rows["path"]]
