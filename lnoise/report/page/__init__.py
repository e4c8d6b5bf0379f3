"""`report.html`: one file that works offline."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from lnoise.core.feed import Feed
from lnoise.detection.verdicts import VERDICTS
from lnoise.report import figures
from lnoise.report.cleaned_list import CleanedList
from lnoise.report.sections import Matrix, Section, Strips
from lnoise.report.thumbnails import thumbnails
from lnoise.storage import cells, files

_TEMPLATES = Environment(loader=PackageLoader(__name__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
MAX_MATRIX_CLASSES = 2000


def write_page(
    path: Path,
    table: pd.DataFrame,
    summary: dict[str, Any],
    cleaned: CleanedList,
    conflicts: pd.DataFrame | None,
    history: Sequence[dict[str, float]],
    sections: Sequence[Section],
) -> None:
    samples = cleaned.samples
    classes = samples.classes
    is_drawable = len(classes) <= MAX_MATRIX_CLASSES
    matrices = [section for section in sections if isinstance(section, Matrix) and is_drawable]
    page = _TEMPLATES.get_template("report.html").render(
        summary=summary,
        total=len(table),
        verdicts=[verdict for verdict in VERDICTS if verdict in summary["verdicts"]],
        class_counts=figures.class_counts(table),
        confusion=is_drawable and figures.confusion(summary["confusion"], classes),
        charts=figures.curves(list(history)),
        chart_size=(figures.CHART_WIDTH, figures.CHART_HEIGHT),
        matrices=[(section, figures.matrix(section.values.cpu().numpy(), classes)) for section in matrices],
        strips=[(section, figures.strips(section)) for section in sections if isinstance(section, Strips)],
        duplicates=None if conflicts is None else figures.duplicate_groups(conflicts, samples),
        samples=_for_script(table, cleaned),
    )
    files.write_text(path, page)


def _for_script(table: pd.DataFrame, cleaned: CleanedList) -> dict[str, Any]:
    """The table by column, with numbers for names, which keeps a million rows quick to open."""
    feed = cleaned.samples.train
    classes = cleaned.samples.classes
    # An unreadable image may be of a folder that is no class.
    names = pd.Index(classes).append(pd.Index(table["given_label"].unique())).unique()
    columns = {
        "index": table["index"].to_numpy(),
        "given": names.get_indexer(table["given_label"]),
        "suggested": names.get_indexer(table["suggested_label"]),
        "verdict": pd.Index(VERDICTS).get_indexer(table["verdict"]),
        "score": (100 * table["score"]).round().astype(int).to_numpy(),
    }
    identity = zlib.crc32(b"".join(column.tobytes() for column in columns.values()) + ascii(feed.root).encode())
    reason, reasons = pd.factorize(table["reason"])
    return {name: column.tolist() for name, column in columns.items()} | {
        "reason": reason.tolist(),
        "reasons": reasons.tolist(),
        "id": f"lnoise-{identity}",
        "names": names.tolist(),
        "classCount": len(classes),
        "verdicts": VERDICTS,
        "root": feed.root and cells.path_text(feed.root.as_posix().rstrip("/")),
        "path": table["path"].tolist() if table["path"].str.len().any() else None,
        "leaked": cleaned.leaked.tolist(),
        "list": _list_for_script(table, cleaned),
        "thumbnails": thumbnails(table, feed) if isinstance(feed, Feed) else {},
    }


def _list_for_script(table: pd.DataFrame, cleaned: CleanedList) -> dict[str, Any]:
    """The cleaned list's cells, as they are written. Those that the page knows anyway are left out."""
    cell_of = cells.label_cells(cleaned.samples.classes)

    def written(name: str, column: pd.Series) -> list[str]:
        return cells.written(column, cell_of if name == "label" else None).tolist()

    rows = cleaned.training_rows(table).drop(columns=["index", "path", "label", "split"], errors="ignore")
    return {
        "header": written("", pd.Series(cleaned.columns)),
        "labels": [cell_of[name] for name in cleaned.samples.classes],
        "columns": [written(name, column) for name, column in rows.items()],
        "otherRows": list(zip(*(written(*item) for item in cleaned.other_rows.items()), strict=True)),
    }
