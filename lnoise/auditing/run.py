"""`lnoise audit`, from its input to its files."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lnoise.auditing.held_out import judge_held_out
from lnoise.auditing.inputs import Features, is_arrays, open_arrays, open_images
from lnoise.auditing.probabilities import loaded, probabilities_of
from lnoise.core import ranks
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.core.feed import Feed, Labelled
from lnoise.detection.duplicates import Duplicates, find_duplicates
from lnoise.detection.judgement import judge
from lnoise.detection.sorting import require_sortable, sort_by_probabilities, sort_samples
from lnoise.errors import require
from lnoise.networks.class_names import name_features
from lnoise.networks.encoder import PHOTO_SIZE, Encoder, encoder_for
from lnoise.report.results import Results
from lnoise.storage import run_folder
from lnoise.storage.npz import named_arrays


def audit(
    path: Any,
    out: str | Path | None = None,
    *,
    test: Any = None,
    pred_probs: Any = None,
    encoder: str = DEFAULT_ENCODER,
    image_size: int | None = None,
    descriptions: Mapping[str, str] | None = None,
    cache_dir: Path | str | None = None,
    device: str | None = None,
    distributed: bool = False,
    show_progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Sort each training image into clean, mislabeled or out_of_set, with nothing to tune.

    Args:
        path: A folder, a list of paths and labels, shards, or an .npz of `labels` with `images`, `features` or
            `pred_probs`. From Python, also a dict of such arrays, a DataFrame, a data set or an lnoise DataModule.
        out: The folder for the results. If it already holds some, a numbered folder within it.
        test: A test set, whose labels and copies are looked at too.
        pred_probs: Your own model's out-of-sample probabilities, N x C, as a further witness. With them, `path` may
            also be just the labels.
        encoder: A pretrained timm model.
        image_size: The side of the encoder's input. By default 192, or 160 for small images.
        descriptions: Words for the classes whose names say too little.
        cache_dir: Where decoded images and features are kept. By default $LNOISE_CACHE, or else ~/.cache/lnoise.
        device: Where to embed, such as cpu or cuda:1. By default a GPU if there is one.
        distributed: Whether every process of torch.distributed's group calls this, to share the embedding. The first
            does the rest, and the others get an empty table.
        show_progress: Whether to show a progress bar.
        options: Those of `ImageList` for reading, such as `root`, `label_column` and `ignore_case`.

    Returns:
        The table of label issues. Its `attrs` hold the `summary` and, if one was written, the `folder`.
    """
    if out is not None:
        run_folder.require_writable(Path(out))
    place = named_device(device) or default_device()
    pred_probs = loaded(pred_probs)
    if pred_probs is not None and _are_labels(path):
        path = {"labels": path}
    if is_arrays(path):
        unused = [name for name, value in options.items() if value and name not in ("root", "ignore_case")]
        require(not unused, f"arrays do not take {', '.join(unused)}")
        arrays, where = named_arrays(path)
        pred_probs = arrays.get("pred_probs") if pred_probs is None else pred_probs
        samples = open_arrays(arrays | ({} if pred_probs is None else {"pred_probs": pred_probs}), where, test)
    else:
        samples = open_images(
            path, test, PHOTO_SIZE if image_size is None else image_size, cache_dir=cache_dir, **options
        )
    labels = samples.labels
    require(len(labels.unique()) >= 2, "the data has only one class; an audit needs two or more")
    require_sortable(len(labels), len(samples.classes))
    probabilities = None if pred_probs is None else probabilities_of(pred_probs, samples)
    embedder = encoder_for(samples.train, encoder, image_size, cache_dir) if isinstance(samples.train, Feed) else None
    require(embedder or not descriptions, "`descriptions` need images, not features or probabilities")
    names = name_features(embedder, samples.classes, descriptions, place) if embedder else None

    with ranks.alone(not distributed):
        is_first = ranks.rank() == 0
        embed = partial(_features, encoder=embedder, device=place, show_progress=show_progress and is_first)
        has_features = not isinstance(samples.train, Features) or samples.train.features is not None
        features = [[*map(embed, parts.values())] for parts in (samples.parts, samples.others) if has_features]
    if not is_first:
        return pd.DataFrame()

    duplicates, held_out = Duplicates(), {}
    if features:
        own, others = features
        # One part may be too large to copy.
        joined = own[0] if len(own) == 1 else torch.cat(own)
        found = sort_samples(joined, labels, len(samples.classes), probabilities, names)
        assert found.neighbours is not None
        duplicates = find_duplicates(samples, [joined, *others], found.neighbours)
        held_out = judge_held_out(samples, others, joined, found, names)
    else:
        assert probabilities is not None
        found = sort_by_probabilities(probabilities, labels)
    judged, findings = judge(found, [*samples.parts.values()], samples.classes)
    results = Results(samples, judged, duplicates, held_out)
    used = embedder and {"name": embedder.name, "image_size": embedder.size}
    summary = results.summary("audit", {"encoder": used, "samples": len(labels), **findings})
    if out is not None:
        folder = run_folder.claim(Path(out), marker="label_issues.csv")
        results.write(folder, summary)
        results.table.attrs["folder"] = str(folder)
    results.table.attrs["summary"] = summary
    return results.table


def _are_labels(source: Any) -> bool:
    """Not paths, which are all different."""
    if isinstance(source, list) and all(map(np.isscalar, source)):
        source = np.array(source)
    return getattr(source, "ndim", 0) == 1 and not pd.Series(np.asarray(source)).is_unique


def default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def named_device(name: str | None) -> torch.device | None:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    known = ["cpu"] + ([accelerator.type] if accelerator else [])
    known += [f"{known[-1]}:{number}" for number in range(torch.accelerator.device_count())]
    require(name is None or name in known, f"there is no device {name!r}; this machine has {', '.join(known)}")
    return None if name is None else torch.device(name)


def _features(part: Labelled, encoder: Encoder | None, device: torch.device, show_progress: bool) -> Tensor:
    if isinstance(part, Features):
        assert part.features is not None
        return part.features
    assert isinstance(part, Feed) and encoder is not None
    return encoder.features(part, device, show_progress)
