"""The files of a fit or an audit: the table of label issues, the page and the summary."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lnoise.core.feed import Labelled
from lnoise.core.samples import Samples
from lnoise.detection import verdicts
from lnoise.detection.duplicates import Duplicates
from lnoise.report.cleaned_list import CleanedList
from lnoise.report.other_columns import with_other_columns
from lnoise.report.page import write_page
from lnoise.report.sections import Section
from lnoise.storage import files

FORMAT_VERSION = 1
COLUMNS = ["index", "split", "path", "given_label", "suggested_label", "verdict", "score", "reason"]
LABEL_COLUMNS = ["given_label", "suggested_label"]


class Results:
    """What was found about `samples`.

    Args:
        judged: A row of verdicts for each of `samples.rows`.
        duplicates: If they were looked for. The cleaned list needs them, so it is only written then.
        held_out: The same as `judged` for each of `samples.others`, if they were judged.

    Attributes:
        table: The label issues: a row per image, most suspect first.
    """

    def __init__(
        self,
        samples: Samples[Labelled],
        judged: pd.DataFrame,
        duplicates: Duplicates | None = None,
        held_out: dict[str, pd.DataFrame] | None = None,
    ) -> None:
        self.samples = samples
        self.duplicates = duplicates
        self._held_out = {
            split: _ranked(_placed(rows, samples.other_rows[split])) for split, rows in (held_out or {}).items()
        }
        self._unreadable = samples.train.unreadable()
        table = _placed(verdicts.explained(judged), samples.rows)
        if duplicates is not None:
            for positions, reason in ((duplicates.spare, "a copy"), (duplicates.leaked, "also in another split")):
                table = verdicts.with_reason(table, np.where(table["index"].isin(positions), reason, ""))
        if self._unreadable:
            rows = pd.DataFrame(self._unreadable)
            table = pd.concat([table, rows.assign(split="train", suggested_label="", verdict="unreadable", score=1.0)])
        self._issues = _ranked(table)
        self.table = with_other_columns(self._issues, samples.train, as_text=False)

    def summary(self, method: str, entries: dict[str, Any]) -> dict[str, Any]:
        """The content of `summary.json`, with the further `entries` of a fit or an audit."""
        summary = {
            "format": FORMAT_VERSION,
            "method": method,
            "classes": self.samples.classes,
            **entries,
            **verdicts.estimates(self.table),
            "verdicts": self.table["verdict"].value_counts().to_dict(),
            "confusion": verdicts.confusion(self.table),
            "unreadable": {row["path"] or str(row["index"]): row["reason"] for row in self._unreadable},
        }
        summary |= {"set_aside": list(self.samples.train.set_aside)} if self.samples.train.set_aside else {}
        summary |= (
            {"held_out": {split: verdicts.estimates(rows) for split, rows in self._held_out.items()}}
            if self._held_out
            else {}
        )
        if self.duplicates is None:
            return summary
        return summary | {"duplicates": self.duplicates.counts(), "cleaned": self._cleaned.account(self._issues)}

    @cached_property
    def _cleaned(self) -> CleanedList:
        return CleanedList(self.samples, self.duplicates)

    def write(
        self,
        folder: Path,
        summary: dict[str, Any],
        history: Sequence[dict[str, float]] = (),
        sections: Sequence[Section] = (),
    ) -> None:
        """`history` has a fit's rows of metrics."""
        cleaned = self._cleaned
        conflicts = None if self.duplicates is None else self.duplicates.conflicts
        classes = self.samples.classes
        issues = with_other_columns(self._issues, self.samples.train)
        files.write_csv(folder / "label_issues.csv", issues, LABEL_COLUMNS, classes)
        if self._held_out:
            tables = [with_other_columns(rows, self.samples.others[split]) for split, rows in self._held_out.items()]
            files.write_csv(folder / "held_out_issues.csv", pd.concat(tables), LABEL_COLUMNS, classes)
        if conflicts is not None:
            cleaned.write(folder / "cleaned.csv", self._issues)
            parts = {"train": self.samples.train} | self.samples.others
            described = [
                with_other_columns(conflicts[conflicts["split"] == name], part) for name, part in parts.items()
            ]
            files.write_csv(folder / "duplicates.csv", pd.concat(described).loc[conflicts.index], ["label"], classes)
        write_page(folder / "report.html", self._issues, summary, cleaned, conflicts, history, sections)
        # Last, since it marks the results as whole.
        files.write_json(folder / "summary.json", summary)


def _placed(judged: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    return judged.assign(**{name: rows[name].to_numpy() for name in ("index", "split", "path")})


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["score", "index"], ascending=[False, True], ignore_index=True)[COLUMNS]


def finished_summary(folder: Path) -> dict[str, Any]:
    """Empty unless the folder has all of its results."""
    if not all((folder / name).exists() for name in ("label_issues.csv", "report.html", "summary.json")):
        return {}
    return json.loads((folder / "summary.json").read_bytes())
