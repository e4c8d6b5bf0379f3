"""`lnoise audit`, from its input to its files."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lnoise.auditing.inputs import Features, Source, open_input
from lnoise.core import ranks
from lnoise.core.defaults import DEFAULT_ENCODER, DEFAULT_ENCODER_SIZE
from lnoise.core.feed import Feed, Labelled
from lnoise.detection.duplicates import find_duplicates
from lnoise.detection.neighbours import nearest
from lnoise.detection.sorting import require_sortable, sort_samples
from lnoise.detection.verdicts import from_posterior
from lnoise.errors import require
from lnoise.networks.encoder import Encoder
from lnoise.report.results import Results
from lnoise.storage import run_folder


def audit(
    path: Source,
    out: str | Path | None = None,
    *,
    test: Any = None,
    encoder: str = DEFAULT_ENCODER,
    image_size: int = DEFAULT_ENCODER_SIZE,
    root: str | Path | None = None,
    ignore_case: bool | None = None,
    cache_dir: Path | str | None = None,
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
    samples = open_input(path, test, image_size, root=root, ignore_case=ignore_case, cache_dir=cache_dir)
    labels = samples.labels
    require(len(labels.unique()) >= 2, "the data has only one class; an audit needs two or more")
    require_sortable(len(labels), len(samples.classes))

    with ranks.alone():
        features = torch.cat([_features(part, embedder, show_progress) for part in samples.parts.values()])
        other_features = [_features(part, embedder, show_progress) for part in samples.others.values()]

    neighbours = nearest(features)
    truth = sort_samples(features, labels, len(samples.classes), neighbours)
    duplicates = find_duplicates(samples, features, neighbours.originals, other_features)

    results = Results(samples, from_posterior(truth, labels, samples.classes), duplicates)
    used = {"name": encoder, "image_size": image_size} if isinstance(samples.train, Feed) else None
    summary = results.summary("audit", {"encoder": used, "samples": len(labels)})
    if out is not None:
        folder = run_folder.claim(Path(out), marker="label_issues.csv")
        results.write(folder, summary)
        results.table.attrs["folder"] = str(folder)
    results.table.attrs["summary"] = summary
    return results.table


def _device(name: str | None) -> torch.device | None:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    known = ["cpu"] + ([accelerator.type] if accelerator else [])
    known += [f"{known[-1]}:{number}" for number in range(torch.accelerator.device_count())]
    require(name is None or name in known, f"there is no device {name!r}; this machine has {', '.join(known)}")
    return None if name is None else torch.device(name)


def _features(part: Labelled, encoder: Encoder, show_progress: bool) -> Tensor:
    if isinstance(part, Features):
        return part.features
    assert isinstance(part, Feed)
    return encoder.features(part, show_progress)
