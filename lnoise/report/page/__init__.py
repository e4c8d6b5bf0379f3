"""`report.html`: one file that works offline."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from torch import Tensor

from lnoise import files
from lnoise.report import figures, issues
from lnoise.report.catalogue import Catalogue
from lnoise.report.thumbnails import lossless_url, thumbnails

_TEMPLATES = Environment(loader=PackageLoader(__name__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
MAX_MATRIX_CLASSES = 2000


def write_page(
    path: Path,
    table: pd.DataFrame,
    summary: dict[str, Any],
    catalogue: Catalogue,
    duplicates: pd.DataFrame | None = None,
    history: Sequence[dict[str, float]] = (),
    soft_labels: Tensor | None = None,
    corrected: Sequence[tuple[str, Tensor, Tensor]] = (),
) -> None:
    """`corrected` holds the label of some images, and their pixels before and after InsCorr's attack."""
    classes, feeds = catalogue.classes, {"train": catalogue.feed} | catalogue.others
    drawable = len(classes) <= MAX_MATRIX_CLASSES
    page = _TEMPLATES.get_template("report.html").render(
        summary=summary,
        total=len(table),
        verdicts=[verdict for verdict in issues.VERDICTS if verdict in summary["verdicts"]],
        class_counts=figures.class_counts(table),
        confusion=drawable and figures.confusion(summary["confusion"], classes),
        soft_labels=drawable and soft_labels is not None and figures.matrix(soft_labels.cpu().numpy(), classes),
        charts=figures.curves(list(history)),
        chart_size=(figures.CHART_WIDTH, figures.CHART_HEIGHT),
        corrected=[(label, *map(lossless_url, _with_change(before, after))) for label, before, after in corrected],
        duplicates=None if duplicates is None else figures.duplicate_groups(duplicates, feeds),
        samples=_samples(table, catalogue),
    )
    files.write_text(path, page)


def _with_change(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    change = after - before
    return before, after, 0.5 + change / (2 * change.abs().max() + 1e-6)


def _samples(table: pd.DataFrame, catalogue: Catalogue) -> dict[str, Any]:
    """The table by column, with numbers for names, which keeps a million rows quick to open."""
    feed = catalogue.feed
    # An unreadable image may be of a folder that is no class.
    names = pd.Index(catalogue.classes).append(pd.Index(table["given_label"].unique())).unique()
    columns = {
        "index": table["index"].to_numpy(),
        "given": names.get_indexer(table["given_label"]),
        "suggested": names.get_indexer(table["suggested_label"]),
        "verdict": pd.Index(issues.VERDICTS).get_indexer(table["verdict"]),
        "score": (100 * table["score"]).round().astype(int).to_numpy(),
    }
    identity = zlib.crc32(b"".join(column.tobytes() for column in columns.values()) + ascii(feed.root).encode())
    return {name: column.tolist() for name, column in columns.items()} | {
        "id": f"lnoise-{identity}",
        "names": names.tolist(),
        "classCount": len(catalogue.classes),
        "verdicts": issues.VERDICTS,
        "root": feed.root and feed.root.as_posix(),
        "path": table["path"].tolist() if table["path"].str.len().any() else None,
        "groups": None if catalogue.groups is None else catalogue.groups.tolist(),
        "leaked": catalogue.leaked.tolist(),
        "otherRows": catalogue.other_rows().to_numpy().tolist(),
        "thumbnails": thumbnails(table, feed),
    }
