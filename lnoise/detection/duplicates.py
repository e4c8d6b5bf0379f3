"""The near-duplicates that matter: those with different labels, and those in more than one split."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lnoise.core.feed import Labelled
from lnoise.core.samples import Samples
from lnoise.detection.neighbours import nearest

COLUMNS = ["group", "reason", "split", "index", "path", "label"]
REASONS = np.array(["", "different labels", "several splits", "several splits and different labels"])


@dataclass
class Duplicates:
    """What a search for them has found.

    Attributes:
        conflicts: A row for each image of a group that matters.
        groups: For each position in the training input, the first that shows the same picture. None without copies.
    """

    conflicts: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    groups: np.ndarray | None = None

    @property
    def leaked(self) -> np.ndarray:
        """The positions of the training images that are also in the validation or test set."""
        rows = self.conflicts
        elsewhere = rows.loc[rows["split"] != "train", "group"]
        return rows.loc[rows["group"].isin(elsewhere) & (rows["split"] == "train"), "index"].to_numpy()

    def counts(self) -> dict[str, int]:
        """The number of groups for each reason."""
        return self.conflicts.drop_duplicates("group")["reason"].value_counts().to_dict()


def find_duplicates(
    samples: Samples[Labelled], features: Tensor, originals: Tensor, other_features: list[Tensor]
) -> Duplicates:
    """From the N x D `features` of the training input, its N `originals` (see `Neighbours`), and the other sets'."""
    # A search of its own, since the other sets' images must not be among the neighbours that judge a label.
    across = nearest(torch.cat([features, *other_features]), 10).originals if other_features else originals
    rows = pd.concat([samples.rows.assign(split="train"), *samples.other_rows.values()], ignore_index=True)
    return Duplicates(_conflicts(rows, across.numpy()), _groups(samples, originals.numpy()))


def _conflicts(rows: pd.DataFrame, originals: np.ndarray) -> pd.DataFrame:
    rows = rows.assign(group=originals)
    rows = rows[rows.duplicated("group", keep=False)]
    labels, splits = (rows.groupby("group")[column].transform("nunique") > 1 for column in ("label", "split"))
    rows = rows.assign(reason=REASONS[labels + 2 * splits.astype(int)])[labels | splits]
    return rows.assign(group=pd.factorize(rows["group"])[0]).sort_values("group", kind="stable")[COLUMNS]


def _groups(samples: Samples[Labelled], originals: np.ndarray) -> np.ndarray | None:
    if (originals == np.arange(len(originals))).all():
        return None
    positions = samples.rows["index"].to_numpy()
    groups = np.arange(len(samples.train.labels))
    groups[positions] = positions[originals]
    return groups
