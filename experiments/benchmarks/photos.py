"""`lnoise fit` on photos, beside logistic regression on DINOv2. It prints the tables of docs/benchmarks.md.

python -m experiments.benchmarks.photos frozen --root data

`root` holds food10/{train,test}/<class>/ and trashnet/<class>/, and for their tables the prepared svhn and cifar10.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import lightning
import numpy as np
import pandas as pd
import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from torch.nn.functional import normalize

import lnoise
from experiments.benchmarks.tables import print_table
from lnoise.auditing.run import default_device
from lnoise.methods.recipes import FINE_TUNING
from lnoise.networks.class_names import name_features
from lnoise.networks.encoder import Encoder
from lnoise.storage.npz import read_npz

DINO = Encoder("vit_small_patch14_dinov2.lvd142m", 224)
STRENGTHS = (1, 10, 100)
# TrashNet does not say which photos are of one object. Those within this cosine distance are taken to be.
SAME_OBJECT = 0.3
SVHN_TRAIN = 3000
SVHN_TEST = 2000
Data = Callable[..., Any]


def split_by_object(folder: Path) -> Data:
    """A third is for testing."""
    listed = lnoise.ImageFolder(folder, val_fraction=0, image_size=DINO.size).train_set
    assert listed.classes is not None
    table = pd.DataFrame({"path": listed.paths(), "label": np.array(listed.classes)[listed.labels[listed.index]]})
    linkage = AgglomerativeClustering(None, metric="cosine", linkage="average", distance_threshold=SAME_OBJECT)
    objects = linkage.fit_predict(DINO.features(listed, default_device()))
    train, test = next(StratifiedGroupKFold(3, shuffle=True, random_state=0).split(table, table["label"], objects))
    return partial(lnoise.ImageList, table.iloc[train], test=table.iloc[test], root=folder)


def embedded(encoder: Encoder, feeds: Iterable[Any]) -> tuple[torch.Tensor, torch.Tensor]:
    parts = [(encoder.features(feed, default_device()), feed.labels[feed.index]) for feed in feeds if feed is not None]
    return normalize(torch.cat([part[0] for part in parts])), torch.cat([part[1] for part in parts])


def regression(data: Any) -> float:
    """On the validation images too, and with the strength that is best on the test set."""
    train, test = embedded(DINO, [data.train_set, data.val_set]), embedded(DINO, data.test_sets)
    return max(LogisticRegression(C=strength, max_iter=500).fit(*train).score(*test) for strength in STRENGTHS)


def names_alone(data: Any) -> float:
    features, labels = embedded(Encoder(), data.test_sets)
    names = name_features(Encoder(), data.train_set.classes, None, default_device())
    assert names is not None
    return float(((features @ names.T).argmax(1) == labels).float().mean())


def fitted(seed: int, make_method: Callable[[], Any], data: Any) -> dict[str, float]:
    """The test set's accuracy, calibration error and share of "none of these"; and the fit's CPU seconds."""
    lightning.seed_everything(seed, verbose=False)
    method = make_method()
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        results = lnoise.RunResults(test_epochs=0)
        trainer = lnoise.Trainer(default_root_dir=folder, enable_checkpointing=False, callbacks=results)
        trainer.fit(method, datamodule=data)
        seconds = time.process_time() - start
        batches: Any = trainer.predict(method, data.test_dataloader())
    probabilities, refused = (torch.cat(parts) for parts in zip(*batches, strict=True))
    confidence, guess = probabilities.max(1)
    test = data.test_sets[0]
    is_right = (guess == test.labels[test.index]).float()
    error = sum(float((confidence - is_right)[tenth].sum().abs()) for tenth in confidence.argsort().chunk(10))
    shares = {"accuracy": float(is_right.mean()), "error": error / len(guess), "refused": float(refused.float().mean())}
    return shares | {"seconds": seconds}


def percent(values: list[float]) -> str:
    return f"{100 * fmean(values):.1f}" + (f" ± {100 * stdev(values):.1f}" if len(values) > 1 else "")


def cells(runs: list[dict[str, float]]) -> str:
    means = (f"{100 * fmean(run[name] for run in runs):.1f}" for name in ("error", "refused"))
    return " | ".join([percent([run["accuracy"] for run in runs]), *means])


def frozen(options: argparse.Namespace) -> None:
    root = options.root
    sets: dict[str, tuple[Data, Path]] = {
        "food10": (partial(lnoise.ImageFolder, root / "food10"), root / "trashnet"),
        "trashnet": (split_by_object(root / "trashnet"), root / "food10/train"),
    }
    print("| Set | Training data | Regression | lnoise | Calibration error | None of these |\n" + "|---" * 6 + "|")
    for name, (make, off_topic) in sets.items():
        numbers = {label: str(number) for number, label in enumerate(make().train_set.classes)}
        cases: dict[str, tuple[dict[str, Any], dict[str, str] | None]] = {
            "As it is": ({}, None),
            "40% symmetric flips": ({"noise": lnoise.Symmetric(0.4)}, None),
            "35% flips to the next class": ({"noise": lnoise.PairFlip(0.35)}, None),
            "30% off-topic images": ({"noise": lnoise.OwnImages(0.3, off_topic)}, None),
            "Ten images a class": ({"max_per_class": 10}, None),
            "Numbers for names": ({}, numbers),
        }
        for case, (settings, descriptions) in cases.items():
            method = partial(lnoise.Triage, descriptions=descriptions)
            ours = [fitted(seed, method, make(seed=seed, **settings)) for seed in options.seeds]
            theirs = [regression(make(seed=seed, image_size=DINO.size, **settings)) for seed in options.seeds]
            print(f"| {name} | {case} | {percent(theirs)} | {cells(ours)} |", flush=True)
        print(f"| {name} | None: the names alone | | {percent([names_alone(make(image_size=Encoder().size))])} | | |")


def compared(options: argparse.Namespace, make: Data, methods: dict[str, Callable[[], Any]]) -> None:
    print("| Model | Accuracy | Calibration error | None of these | CPU seconds |\n" + "|---" * 5 + "|")
    for name, method in methods.items():
        if options.only is None or name in options.only:
            runs = [fitted(seed, method, make(seed=seed)) for seed in options.seeds]
            print(f"| {name} | {cells(runs)} | {runs[0]['seconds']:.0f} |", flush=True)


EFFORTS: dict[str, Callable[[], Any]] = {
    "frozen": lambda: lnoise.Triage(),
    "pico": lambda: lnoise.Triage(network="convnext_pico.d1_in1k"),
    "atto": lambda: lnoise.Triage(network=FINE_TUNING.network),
    "untaught": lambda: lnoise.Triage(network=FINE_TUNING.network, teacher=False),
    "fine-tuned": lambda: lnoise.Triage(freeze=False),
}


def efforts(options: argparse.Namespace) -> None:
    compared(options, partial(lnoise.ImageFolder, options.root / "food10"), EFFORTS)


def svhn(options: argparse.Namespace) -> None:
    """As photos of 64 pixels. A digit's mirror image is no digit."""
    arrays = read_npz(options.root / "svhn/train.npz")
    items = list(zip(arrays["images"], arrays["labels"].tolist(), strict=True))
    data = partial(lnoise.FromDatasets, items[:SVHN_TRAIN], test=items[-SVHN_TEST:], image_size=64, flip=False)
    compared(options, data, EFFORTS)


def cifar(options: argparse.Namespace) -> None:
    data = partial(lnoise.CIFAR10, options.root, noise=lnoise.HumanLabels("worst"), max_per_class=options.per_class)
    names = ("Triage", "CrossEntropy")
    compared(options, data, {name: partial(getattr(lnoise, name), freeze=True) for name in names})


def methods(options: argparse.Namespace) -> None:
    data = partial(lnoise.ImageFolder, options.root / "food10", noise=lnoise.Symmetric(0.4))
    names = [name for name in lnoise.methods.__all__ if name != "Method"]
    compared(options, data, {name: partial(getattr(lnoise, name), freeze=True) for name in names})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", help="The models to run, where a table has a row for each.")
    parser.add_argument("--per-class", type=int, help="For cifar: use only so many training images of each class.")
    print_table(parser, frozen, efforts, svhn, cifar, methods)


if __name__ == "__main__":
    main()
