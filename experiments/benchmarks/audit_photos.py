"""The audit on real photos with planted faults, beside cleanlab and CleanVision. It prints docs/benchmarks.md's tables.

python -m experiments.benchmarks.audit_photos labels --root data

`root` holds food10/{train,test}/<class>/ and trashnet/<class>/.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from sklearn.metrics import f1_score
from torch import Tensor
from torch.nn.functional import normalize

import lnoise
from experiments.benchmarks.audit import by_cleanlab
from experiments.benchmarks.tables import print_table
from lnoise.auditing.run import default_device
from lnoise.detection.judgement import judge
from lnoise.detection.sorting import sort_samples
from lnoise.networks.class_names import name_features
from lnoise.networks.encoder import Encoder

STRAYS = 60
EACH_FLAW = 20


class Photos(NamedTuple):
    """`wrong` marks the labels that were made so."""

    features: Tensor
    labels: Tensor
    names: Tensor
    wrong: Tensor


def embedded(folder: Path) -> Photos:
    encoder = Encoder()
    data = lnoise.ImageFolder(folder, val_fraction=0, image_size=encoder.size)
    labels = data.train_set.labels[data.train_set.index]
    names = name_features(encoder, data.classes, None, default_device())
    assert names is not None
    return Photos(encoder.features(data.train_set, default_device()), labels, names, labels < 0)


def flipped(photos: Photos, rate: float, kind: str) -> Photos:
    labels, count = photos.labels, len(photos.names)
    points = normalize(photos.features)
    centres = normalize(torch.eye(count)[labels].T @ (points - points.mean(0)))
    others = {
        "at random": (labels + torch.randint(1, count, labels.shape)) % count,
        "to a similar class": (centres @ centres.T).fill_diagonal_(-1).argmax(1)[labels],
        "to the next class": (labels + 1) % count,
    }
    wrong = torch.randperm(len(labels)) < rate * len(labels)
    return photos._replace(labels=others[kind].where(wrong, labels), wrong=wrong)


def with_strays(photos: Photos, pool: Photos) -> Photos:
    strays = pool.features[pool.labels == torch.randint(len(pool.names), ())][:STRAYS]
    labels = torch.cat([photos.labels, torch.randint(len(photos.names), ()).expand(STRAYS)])
    return Photos(
        torch.cat([photos.features, strays]), labels, photos.names, torch.arange(len(labels)) >= len(photos.labels)
    )


def with_unlisted(photos: Photos) -> Photos:
    order = torch.randperm(len(photos.names))
    labels = order.argsort()[photos.labels]
    return Photos(photos.features, (labels - 1).clamp(min=0), photos.names[order[1:]], labels == 0)


def cases(photos: Photos, pool: Photos) -> Iterator[tuple[str, Photos]]:
    yield "As it is", photos
    for rate in (0.02, 0.1, 0.4):
        for kind in ("at random", "to a similar class", "to the next class"):
            yield f"{rate:.0%} flipped {kind}", flipped(photos, rate, kind)
    yield f"{STRAYS} off-topic images under one class", with_strays(photos, pool)
    yield "An unlisted class under a listed one", with_unlisted(photos)


def figures(photos: Photos) -> dict[str, float]:
    classes = [str(number) for number in range(len(photos.names))]
    verdicts = judge(sort_samples(photos.features, photos.labels, len(classes), names=photos.names), [], classes).table[
        "verdict"
    ]
    ours, changed = ~verdicts.isin(("clean", "unjudged")), verdicts.isin(("mislabeled", "out_of_set"))
    theirs = by_cleanlab(photos.features.numpy(), photos.labels.numpy(), outliers=False)["flagged"]
    wrong = photos.wrong.numpy()
    return {
        "F1": f1_score(wrong, ours) if wrong.any() else np.nan,
        "cleanlab's F1": f1_score(wrong, theirs) if wrong.any() else np.nan,
        "Found": ours[wrong].mean(),
        "Put right": changed[wrong].mean(),
        "Others changed": changed[~wrong].mean(),
    }


def labels(options: argparse.Namespace) -> None:
    food, trash, reviewed = (embedded(options.root / name) for name in ("food10/train", "trashnet", "food10/test"))
    rows = [{"Set": "food10's test photos", "Case": "As it is", **figures(reviewed)}]
    for name, photos, pool in (("food10", food, trash), ("trashnet", trash, food)):
        for seed in options.seeds:
            torch.manual_seed(seed)
            rows += [{"Set": name, "Case": case, **figures(made)} for case, made in cases(photos, pool)]
    print(pd.DataFrame(rows).groupby(["Set", "Case"], sort=False).mean().round(3).to_string())


def _cropped(picture: Image.Image) -> Image.Image:
    return picture.crop((picture.width // 8, picture.height // 10, *picture.size))


SPOILT: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "blank": lambda picture, share: Image.new("RGB", picture.size, (round(255 * share),) * 3),
    "dark": lambda picture, share: ImageEnhance.Brightness(picture).enhance(0.08 + 0.17 * share),
    "blurry": lambda picture, share: picture.filter(ImageFilter.GaussianBlur(4 + 6 * share)),
    "tiny": lambda picture, share: picture.resize((round(24 + 40 * share),) * 2),
}
COPIED: list[Callable[[Image.Image], Image.Image]] = [
    lambda picture: picture,
    lambda picture: picture.resize((200, 200)),
    lambda picture: picture.convert("L"),
    lambda picture: picture.rotate(10),
    lambda picture: ImageOps.expand(picture, 50, "white"),
    ImageOps.mirror,
    _cropped,
]
CLEANVISION = {
    "blank": ["low_information"],
    "dark": ["dark"],
    "blurry": ["blurry"],
    "tiny": ["odd_size"],
    "a copy": ["exact_duplicates", "near_duplicates"],
}


def _plant(source: Path, folder: Path, rng: np.random.Generator) -> dict[str, str]:
    """Link the photos into `folder`, spoil some and copy some. Returns the flaw of each of those files."""
    flaws = {}
    paths = sorted(source.glob("*/*.jpg"))
    for place, row in enumerate(rng.permutation(len(paths))):
        path = paths[row]
        target = folder / path.relative_to(source)
        target.parent.mkdir(exist_ok=True)
        flaw = [*CLEANVISION, ""][min(place // EACH_FLAW, len(CLEANVISION))]
        if flaw in SPOILT:
            SPOILT[flaw](Image.open(path).convert("RGB"), rng.random()).save(target)
        else:
            target.symlink_to(path.absolute())
        if flaw == "a copy":
            target = target.with_name(f"z_{path.name}")
            COPIED[place % len(COPIED)](Image.open(path).convert("RGB")).save(target)
        flaws[target.relative_to(folder).as_posix()] = flaw
    return flaws


def flaws(options: argparse.Namespace) -> None:
    from cleanvision import Imagelab

    rows: list[dict[str, Any]] = []
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            planted = pd.Series(_plant(options.root / "food10/test", Path(folder), np.random.default_rng(seed)))
            reasons = lnoise.audit(folder).set_index("path")["reason"][planted.index]
            lab = Imagelab(folder, verbose=False)
            lab.find_issues(n_jobs=1, verbose=False)
            issues = lab.issues.loc[[f"{folder}/{path}" for path in planted.index]].set_axis(planted.index)
        for flaw, kinds in CLEANVISION.items():
            theirs = issues[[f"is_{kind}_issue" for kind in kinds]].any(axis=1)
            for tool, found in (("lnoise", reasons.str.contains(flaw)), ("CleanVision", theirs)):
                rows.append(
                    {
                        "Flaw": flaw,
                        "Tool": tool,
                        "Found": found[planted == flaw].mean(),
                        "False alarms": found[planted == ""].sum(),
                    }
                )
    print(pd.DataFrame(rows).groupby(["Flaw", "Tool"], sort=False).mean().round(2).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    print_table(parser, labels, flaws)


if __name__ == "__main__":
    main()
