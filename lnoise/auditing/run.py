"""`lnoise audit`, from its input to its files."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lnoise import files, ranks, run_folder
from lnoise.auditing import DEFAULT_ENCODER, DEFAULT_SIZE, duplicates
from lnoise.auditing.encoder import Encoder
from lnoise.auditing.inputs import FeatureFeed, Source, open_input
from lnoise.auditing.neighbours import nearest
from lnoise.auditing.sorting import require_sortable, sort_samples
from lnoise.errors import require
from lnoise.feed import Feed
from lnoise.report import issues
from lnoise.report.catalogue import Catalogue, rows_of
from lnoise.report.page import write_page

FORMAT_VERSION = 1


def audit(
    path: Source,
    out: str | Path | None = None,
    *,
    test: Any = None,
    encoder: str = DEFAULT_ENCODER,
    image_size: int = DEFAULT_SIZE,
    root: str | Path | None = None,
    ignore_case: bool | None = None,
    cache_dir: Path | None = None,
    device: str | None = None,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Sort each training image into clean, mislabeled or out_of_set, with nothing to tune.

    Args:
        path: A folder of class folders, a list of paths and labels, or an .npz of `labels` with `images` or
            `features`. From Python, also a dict of such arrays, or an lnoise DataModule.
        out: The folder for the results. If it already holds some, a numbered folder within it.
        test: A test list or .npz, to look for images that are in both.
        encoder: A pretrained timm model.
        image_size: The side of the encoder's input.
        root: The folder that a list's paths start from. By default the list's own.
        ignore_case: Whether a list's labels that differ only in letter case are one class.
        cache_dir: Where decoded images and features are kept. By default $LNOISE_CACHE, or else ~/.cache/lnoise.
        device: Where to embed, such as cpu or cuda:1. By default a GPU if there is one.
        show_progress: Whether to show a progress bar.

    Returns:
        The table of label issues. Its `attrs` hold the `summary` and, if one was written, the `folder`.
    """
    if out is not None:
        run_folder.require_writable(Path(out))
    embedder = Encoder(encoder, image_size, _device(device), cache_dir)
    parts, others = open_input(path, test, image_size, root=root, ignore_case=ignore_case, cache_dir=cache_dir)
    classes = parts["train"].classes or []
    labels = torch.cat([feed.labels[feed.index].cpu() for feed in parts.values()])
    require(len(labels.unique()) >= 2, "the data has only one class; an audit needs two or more")
    require_sortable(len(labels), len(classes))
    with ranks.alone():
        features, *more = (
            torch.cat([_features(feed, embedder, show_progress) for feed in feeds])
            for feeds in (parts.values(), *([feed] for feed in others.values()))
        )
    neighbours = nearest(features)
    truth = sort_samples(features, labels, len(classes), neighbours)
    catalogue = Catalogue(parts, others, classes)
    table = catalogue.complete(issues.from_posterior(truth, labels, classes))

    rows = pd.concat(
        [rows_of(feed, "train") for feed in parts.values()] + [rows_of(feed, split) for split, feed in others.items()]
    )
    catalogue.group_copies(rows["index"].to_numpy()[: len(labels)], neighbours.originals.numpy())
    copies = (nearest(torch.cat([features, *more]), 10) if more else neighbours).originals
    conflicts = duplicates.conflicts(rows.reset_index(drop=True), copies.numpy())
    catalogue.leaked = duplicates.leaked(conflicts)

    uses_encoder = not isinstance(parts["train"], FeatureFeed)
    summary = {
        "format": FORMAT_VERSION,
        "method": "audit",
        "encoder": {"name": encoder, "image_size": image_size} if uses_encoder else None,
        "classes": classes,
        "samples": len(labels),
        **issues.estimates(table),
        **catalogue.counts(table),
        "duplicates": conflicts.drop_duplicates("group")["reason"].value_counts().to_dict(),
    }
    if out is not None:
        folder = run_folder.claim(Path(out), marker="summary.json")
        files.write_json(folder / "summary.json", summary)
        files.write_csv(folder / "label_issues.csv", table)
        files.write_csv(folder / "cleaned.csv", catalogue.cleaned(table))
        files.write_csv(folder / "duplicates.csv", conflicts)
        write_page(folder / "report.html", table, summary, catalogue, duplicates=conflicts)
        table.attrs["folder"] = str(folder)
    table.attrs["summary"] = summary
    return table


def estimate_noise_rate(feed: Feed, num_classes: int, device: torch.device, show_progress: bool) -> float:
    """The share of `feed` that an audit flags."""
    require_sortable(len(feed.index), num_classes)
    labels = feed.labels[feed.index].cpu()
    truth = sort_samples(Encoder(device=device).features(feed, show_progress), labels, num_classes)
    return float(issues.is_flagged(truth, labels).float().mean())


def _device(name: str | None) -> torch.device | None:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    known = ["cpu"] + ([accelerator.type] if accelerator else [])
    known += [f"{known[-1]}:{number}" for number in range(torch.accelerator.device_count())]
    require(name is None or name in known, f"there is no device {name!r}; this machine has {', '.join(known)}")
    return None if name is None else torch.device(name)


def _features(feed: Feed, encoder: Encoder, show_progress: bool) -> Tensor:
    return feed.features if isinstance(feed, FeatureFeed) else encoder.features(feed, show_progress)
