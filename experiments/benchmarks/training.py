"""lnoise beside the plain research loop: the 7-layer CNN, batch 128, crops and flips, on the GPU if there is one.

python -m experiments.benchmarks.training [--images 1280] [--epochs 3] [--precision 32-true] [--only GRIP attack]
"""

import argparse
import logging
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor, nn

import lnoise
from experiments.benchmarks import plain
from lnoise import methods
from lnoise.callbacks.correction.perturbations import find_corrections
from lnoise.functional.selection import small_loss
from lnoise.methods import dividemix

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
NOISE_RATE = 0.4
RACED = ["MentorNet", "GRIP", "CoTeaching", "JoCoR", "DivideMix"]


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], Any]) -> float:
    start = now()
    work()
    return now() - start


def random_images(count: int) -> dict[str, Any]:
    images = np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8)
    return {"images": images, "labels": np.arange(count) % 10}


def busiest_settings(kind: type) -> dict[str, Any]:
    """Settings with which every epoch after the first does the method's whole work."""
    if issubclass(kind, lnoise.S2E):
        return {"schedule": [0.5] * 12}
    return {"warm_up_epochs": 1} if hasattr(kind, "published_warm_up") else {}


def epoch_time(method: Any, data: lnoise.NoisyData, epochs: int = 1, precision: str | None = None) -> float:
    """The median time of an epoch after the first, checkpoints and metrics included."""
    marks: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        lnoise.Trainer(
            max_epochs=epochs + 1,
            default_root_dir=folder,
            precision=precision,
            enable_progress_bar=False,
            callbacks=[LambdaCallback(on_train_epoch_end=lambda *_: marks.append(now()))],
        ).fit(method, datamodule=data)
    return median(np.diff(marks))


def our_epoch_time(name: str, images: int, options: argparse.Namespace, **settings: Any) -> tuple[float, Any]:
    """The time of an epoch on random images, and the trained method."""
    kind = getattr(lnoise, name)
    settings |= {"attack": partial(lnoise.PGD, steps=0)} if name.endswith("InsCorr") else {}
    method = kind(**settings, **busiest_settings(kind))
    data = lnoise.Arrays(random_images(images), noise=lnoise.Symmetric(NOISE_RATE), val_fraction=0, flip=True)

    def half_labelled(losses: Tensor, fit: Callable[[Tensor], Tensor] = dividemix.clean_chance) -> Tensor:
        fit(losses)
        return small_loss(losses, 0.5).float()

    with patch.object(dividemix, "clean_chance", half_labelled):
        return epoch_time(method, data, options.epochs, options.precision), method


def plain_epoch_time(name: str, options: argparse.Namespace) -> float:
    make = partial(getattr(plain, name), device=DEVICE, noise_rate=NOISE_RATE)
    make(plain.Pictures(**random_images(256 if name == "DivideMix" else 128))).epoch()
    loop = make(plain.Pictures(**random_images(options.images)))
    return median(seconds(loop.epoch) for _ in range(options.epochs))


def plain_attack_time(images: int) -> float:
    attack = plain.advertorch_pgd(plain.cnn7(DEVICE).eval())
    pixels = torch.rand(images, 3, 32, 32, device=DEVICE)
    labels = torch.arange(images, device=DEVICE) % 10
    return seconds(lambda: attack.perturb(pixels, labels))


def our_attack_time(images: int, options: argparse.Namespace) -> float:
    _, method = our_epoch_time("CrossEntropy", images, options)
    feed = method.feed
    network = method.network.to(DEVICE)
    feed.crop = feed.flip = False
    return seconds(lambda: find_corrections(network, feed, feed.index, lnoise.PGD, method.builder.autocast_to))


class Stub(nn.Module):
    """A network that costs next to nothing, which leaves everything else to be timed."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(3, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(images[:, :, 16, 16])


def bookkeeping(options: argparse.Namespace) -> None:
    step = our_epoch_time("CrossEntropy", options.images, options)[0] / options.images
    print("\ntime outside the networks (loader, Lightning, method, metrics) as a share of a CrossEntropy step")
    # Work that is done once an epoch needs an epoch of a realistic length to be spread over.
    images = max(options.images, 6400)
    for name in sorted(set(methods.__all__) - {"Method"}):
        print(f"{name:<20}{our_epoch_time(name, images, options, network=Stub)[0] / images / step:>9.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=25600 if DEVICE.type == "cuda" else 1280)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--precision")
    parser.add_argument("--only", nargs="+", default=[*RACED, "attack", "bookkeeping"])
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")

    # The plain code goes first, since a fit tunes the allocator for the whole process.
    theirs = {name: plain_epoch_time(name, options) for name in RACED if name in options.only}
    theirs |= {"attack": plain_attack_time(128)} if "attack" in options.only else {}
    print(f"{'images per second':<20}{'plain':>9}{'lnoise':>9}{'ratio':>8}")
    for name, their_time in theirs.items():
        count = 128 if name == "attack" else options.images
        our_time = our_attack_time(count, options) if name == "attack" else our_epoch_time(name, count, options)[0]
        print(f"{name:<20}{count / their_time:>9.1f}{count / our_time:>9.1f}{their_time / our_time:>8.2f}", flush=True)
    if "bookkeeping" in options.only:
        bookkeeping(options)


if __name__ == "__main__":
    main()
