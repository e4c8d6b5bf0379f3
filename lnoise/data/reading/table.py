"""What every source becomes."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from lnoise.core.intake import counted
from lnoise.data.photos.origins import ABSENT, Origin
from lnoise.data.reading.request import Request
from lnoise.errors import InputError

SPLITS = ("train", "val", "test")


class NoLabelsError(InputError):
    """There are images, but nothing says what they show."""


@dataclass
class SampleTable:
    """The samples of one split. Whatever has a row per image has one for each of `origin`'s, of whichever split.

    Attributes:
        positions: The images that are in this split.
        labels: Class names. Without them the images are only to be predicted.
        classes: The classes in their order, if the source lists them.
        groups: Images that share a number stay on one side of a validation split.
        columns: The user's other columns.
    """

    origin: Origin
    where: str
    positions: np.ndarray
    labels: pd.Categorical | None = None
    classes: list[str] | None = None
    groups: np.ndarray | None = None
    columns: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def names(self) -> list[str]:
        """The labels that occur in this split."""
        assert self.labels is not None
        return sorted(self.labels.categories[np.unique(self.labels.codes[self.positions])])

    def part(self, positions: np.ndarray, where: str) -> "SampleTable":
        return replace(self, positions=positions, where=where)

    def present(self) -> "SampleTable":
        """Without the rows whose files are missing."""
        return self.part(self.positions[self.origin.keys[self.positions] != ABSENT], self.where)


@dataclass
class Input:
    """A source as it was read.

    Attributes:
        tables: By split. A source that marks none is `train`.
        choices: How it was understood, in words.
        set_aside: What it holds that is not used, in words.
    """

    where: str
    tables: dict[str, SampleTable] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)

    def add(self, split: str, other: "Input") -> None:
        """Take another source as one split."""
        self.tables[split] = other.held_out(split)
        self.choices += [choice for choice in other.choices if choice not in self.choices]
        unused = [(name, table) for name, table in other.tables.items() if table is not self.tables[split]]
        self.set_aside += [*other.set_aside, *(f"the {len(t):,} {name} images of {other.where}" for name, t in unused)]

    def divide(self, whole: SampleTable, kinds: np.ndarray) -> None:
        """Its tables become the parts of `whole`. `kinds` has each image's place in SPLITS, or a higher one."""
        parts = {split: whole.positions[kinds[whole.positions] == kind] for kind, split in enumerate(SPLITS)}
        self.tables = {
            split: whole.part(part, f"the {split} split of {whole.where}" if kinds.any() else whole.where)
            for split, part in parts.items()
            if len(part)
        }
        if unused := len(whole) - sum(map(len, parts.values())):
            self.set_aside.append(f"{counted(unused, 'image')} of no split")

    def held_out(self, split: str) -> SampleTable:
        """What is marked as that split, or else as the nearest to it."""
        order = ("train", "val", "test") if split == "train" else (split, "test", "val", "train")
        return next(self.tables[name] for name in order if name in self.tables)

    def knowing(self, request: Request) -> Request:
        """For a further split, whose labels are spelt as the training set's are."""
        train = self.tables.get("train")
        return replace(request, classes=request.classes or (train and (train.classes or train.names())) or None)

    def want_only_its_images(self) -> None:
        """Others, such as those with no label, are then never decoded."""
        for origin in {table.origin for table in self.tables.values()}:
            origin.want(np.concatenate([table.positions for table in self.tables.values() if table.origin is origin]))
