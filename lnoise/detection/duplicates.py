"""The table of duplicates, and what follows from it for a cleaned list."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lnoise.core.feed import Feed, Labelled
from lnoise.core.samples import Samples
from lnoise.detection.copies import pictures
from lnoise.detection.neighbours import Neighbours, nearest
from lnoise.detection.points import Points

COLUMNS = ["group", "reason", "split", "index", "path", "label"]
REASONS = np.array(["copies", "different labels", "several splits", "several splits and different labels"])


@dataclass
class Duplicates:
    """What a search for them has found.

    Attributes:
        conflicts: A row for each image that has a duplicate, those with different labels or splits first.
        groups: For each position in the training input, a number that its duplicates share. None without any.
    """

    conflicts: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    groups: np.ndarray | None = None

    @property
    def leaked(self) -> np.ndarray:
        """The positions of the training images that are also in the validation or test set."""
        rows = self.conflicts
        elsewhere = rows.loc[rows["split"] != "train", "group"]
        return rows.loc[rows["group"].isin(elsewhere) & (rows["split"] == "train"), "index"].to_numpy()

    @property
    def spare(self) -> np.ndarray:
        """The positions of the training images that repeat another of those with the same label."""
        rows = self.conflicts[self.conflicts["split"] == "train"].sort_values(["path", "index"])
        return rows.loc[rows.duplicated(["group", "label"]), "index"].to_numpy()

    def counts(self) -> dict[str, int]:
        """The number of groups for each reason."""
        return self.conflicts.drop_duplicates("group")["reason"].value_counts().to_dict()


def find_duplicates(samples: Samples[Labelled], features: list[Tensor], neighbours: Neighbours) -> Duplicates:
    """From the N x D `features` of the training input and of each other set, and the former's `neighbours`."""
    rows = pd.concat([samples.rows.assign(split="train"), *samples.other_rows.values()], ignore_index=True)
    if samples.others:
        # A search of its own, since the other sets' images must not be among the neighbours that judge a label.
        points = Points(torch.cat(features), torch.zeros(len(rows), dtype=torch.long))
        neighbours = nearest(points).in_input_order(points)
    parts = [*samples.parts.values(), *samples.others.values()]
    feeds = [part for part in parts if isinstance(part, Feed)]
    numbers = (pictures(feeds, neighbours) if feeds else neighbours.originals).numpy()
    return Duplicates(_conflicts(rows, numbers), _groups(samples, numbers[: len(samples.rows)]))


def _conflicts(rows: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
    rows = rows.assign(group=numbers)
    rows = rows[rows.duplicated("group", keep=False)]
    labels, splits = (rows.groupby("group")[column].transform("nunique") > 1 for column in ("label", "split"))
    rows = rows.assign(reason=REASONS[labels + 2 * splits.astype(int)])
    rows = rows.iloc[np.argsort(~(labels | splits).to_numpy(), kind="stable")]
    return rows.assign(group=pd.factorize(rows["group"])[0]).sort_values("group", kind="stable")[COLUMNS]


def _groups(samples: Samples[Labelled], numbers: np.ndarray) -> np.ndarray | None:
    positions = samples.rows["index"].to_numpy()
    firsts = pd.Series(positions).groupby(numbers).transform("min").to_numpy()
    if (firsts == positions).all():
        return None
    groups = np.arange(len(samples.train.labels))
    groups[positions] = firsts
    return groups
