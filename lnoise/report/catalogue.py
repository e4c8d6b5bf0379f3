"""What the tables and the page need to know of the user's images besides their verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lnoise.feed import Feed
from lnoise.report import issues


def rows_of(feed: Feed, split: str) -> pd.DataFrame:
    names = np.array(feed.classes, dtype=object)[feed.labels[feed.index].cpu().numpy()]
    return pd.DataFrame({"split": split, "index": feed.index.cpu().numpy(), "path": feed.paths(), "label": names})


def by_split(train: Feed, validation: Feed | None, tests: Sequence[Feed]) -> tuple[dict[str, Feed], dict[str, Feed]]:
    """The parts of the training input, and the sets that came with it."""
    parts = {"train": train}
    others: dict[str, Feed] = {}
    # A user's own validation loader numbers its samples by itself, so it is neither.
    if validation is not None and validation.classes is not None:
        (parts if validation.is_split_from(train) else others)["val"] = validation
    return parts, others | dict(zip(["test"], tests, strict=False))


@dataclass
class Catalogue:
    """The sets of a run or an audit.

    Attributes:
        parts: The training input by split, which is what gets judged.
        others: The validation and test sets that came with it, by split.
        groups: A number for each position; those that share one stay on one side of a validation split.
        leaked: The positions of the training images that are also among `others`.
    """

    parts: dict[str, Feed]
    others: dict[str, Feed]
    classes: list[str]
    groups: np.ndarray | None = field(init=False)
    leaked: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def __post_init__(self) -> None:
        self.feed = self.parts["train"]
        self.groups = self.feed.groups

    def group_copies(self, positions: np.ndarray, originals: np.ndarray) -> None:
        """Keep near-duplicates together, unless the user has groups of their own."""
        if self.groups is None and (originals != np.arange(len(originals))).any():
            self.groups = np.arange(len(self.feed.labels))
            self.groups[positions] = positions[originals]

    def complete(self, judged: pd.DataFrame) -> pd.DataFrame:
        """The table of label issues, from a row of verdicts for each sample of `parts`."""
        feeds = self.parts.values()
        table = judged.assign(
            index=np.concatenate([feed.index.cpu().numpy() for feed in feeds]),
            split=np.repeat(list(self.parts), [len(feed.index) for feed in feeds]),
            path=[path for feed in feeds for path in feed.paths()],
        )
        if unreadable := self.feed.unreadable():
            rows = pd.DataFrame(unreadable).assign(split="train", suggested_label="", verdict="unreadable", score=1.0)
            table = pd.concat([table, rows])
        return issues.ranked(table)

    def counts(self, table: pd.DataFrame) -> dict[str, Any]:
        """Entries for `summary.json`."""
        return {
            "verdicts": table["verdict"].value_counts().to_dict(),
            "confusion": issues.confusion(table),
            "unreadable": {row["path"] or str(row["index"]): row["reason"] for row in self.feed.unreadable()},
        }

    def cleaned(self, table: pd.DataFrame) -> pd.DataFrame:
        """The images to train on, with their labels put right. The page's `cleanedList` writes the same."""
        kept = table[table["verdict"].isin(("clean", "mislabeled", "unjudged")) & ~table["index"].isin(self.leaked)]
        kept = kept.sort_values("index").rename(columns={"suggested_label": "label"})
        if self.feed.root is None:
            return kept[["index", "label"]]
        groups = "" if self.groups is None else self.groups[kept["index"]].astype(str)
        rows = pd.DataFrame({"path": _absolute(self.feed, kept), "label": kept["label"], "split": "train"})
        return pd.concat([rows.assign(group=groups), self.other_rows()])

    def other_rows(self) -> pd.DataFrame:
        """The cleaned list's rows for the validation and test sets, which are left as they are."""
        tables = [(feed, rows_of(feed, split)) for split, feed in self.others.items() if feed.root is not None]
        rows = [rows.assign(path=_absolute(feed, rows), group="") for feed, rows in tables]
        columns = ["path", "label", "split", "group"]
        return pd.concat(rows)[columns] if rows else pd.DataFrame(columns=columns, dtype=str)


def _absolute(feed: Feed, rows: pd.DataFrame) -> list[str]:
    """Whole paths, so that the list works from any folder."""
    assert feed.root is not None
    return [path if path.startswith("/") else f"{feed.root.as_posix()}/{path}" for path in rows["path"]]
