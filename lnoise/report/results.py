"""The files of a fit or an audit: the table of label issues, the page and the summary."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
COLUMNS = ["index", "split", "path", "given_label", "suggested_label", "verdict", "score"]


class Results:
    """What was found about `samples`.

    Args:
        judged: A row of verdicts for each of `samples.rows`.
        duplicates: If they were looked for. The cleaned list needs them, so it is only written then.

    Attributes:
        table: The label issues: a row per image, most suspect first.
    """

    def __init__(self, samples: Samples[Labelled], judged: pd.DataFrame, duplicates: Duplicates | None = None) -> None:
        self.samples = samples
        self.duplicates = duplicates
        self._unreadable = samples.train.unreadable()
        table = judged.assign(**{name: samples.rows[name].to_numpy() for name in ("index", "split", "path")})
        if self._unreadable:
            rows = pd.DataFrame(self._unreadable)
            table = pd.concat([table, rows.assign(split="train", suggested_label="", verdict="unreadable", score=1.0)])
        self._issues = table.sort_values(["score", "index"], ascending=[False, True], ignore_index=True)[COLUMNS]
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
        return summary if self.duplicates is None else summary | {"duplicates": self.duplicates.counts()}

    def write(
        self,
        folder: Path,
        summary: dict[str, Any],
        history: Sequence[dict[str, float]] = (),
        sections: Sequence[Section] = (),
    ) -> None:
        """`history` has a fit's rows of metrics."""
        cleaned = CleanedList(self.samples, self.duplicates)
        conflicts = None if self.duplicates is None else self.duplicates.conflicts
        classes = self.samples.classes
        issues = with_other_columns(self._issues, self.samples.train)
        files.write_csv(folder / "label_issues.csv", issues, ["given_label", "suggested_label"], classes)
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


def finished_summary(folder: Path) -> dict[str, Any]:
    """Empty unless the folder has all of its results."""
    if not all((folder / name).exists() for name in ("label_issues.csv", "report.html", "summary.json")):
        return {}
    return json.loads((folder / "summary.json").read_bytes())
