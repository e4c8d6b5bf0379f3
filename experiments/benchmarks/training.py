"""lnoise beside the plain research loop: the 7-layer CNN, batch 128, crops and flips, on the GPU if there is one.

python -m experiments.benchmarks.training [--images 1280] [--epochs 4] [--precision 32-true] [--only GRIP attack]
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

import numpy as np
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor, nn

import lnoise
from experiments.benchmarks import plain
from lnoise import methods
from lnoise.corrections import find_corrections

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
NOISE_RATE = 0.4
RACED = ["MentorNet", "GRIP"]


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], Any]) -> float:
    start = now()
    work()
    return now() - start


def random_images(count: int) -> dict[str, Any]:
    return {
        "images": np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8),
        "labels": np.arange(count) % 10,
    }


def epoch_times(name: str, options: argparse.Namespace, **settings: Any) -> tuple[float, Any]:
    """The median time of an epoch after the first, checkpoints and metrics included, and the trained method."""
    kind, marks = getattr(lnoise, name), []
    if issubclass(kind, lnoise.S2E):
        settings["schedule"] = [0.5] * 12
    if name.endswith("InsCorr"):
        settings["attack"] = partial(lnoise.PGD, steps=0)
    method = kind(**settings)
    data = lnoise.Arrays(random_images(options.images), noise=lnoise.Symmetric(NOISE_RATE), val_fraction=0, flip=True)

    def mark(*_: Any) -> None:
        if method.in_final_stage:
            marks.append(now())

    with tempfile.TemporaryDirectory() as folder:
        lnoise.Trainer(
            max_epochs=options.epochs + 1,
            default_root_dir=folder,
            precision=options.precision,
            enable_progress_bar=False,
            callbacks=[LambdaCallback(on_train_epoch_start=mark)],
        ).fit(method, datamodule=data)
    return median(np.diff(marks[1:])), method


def plain_epoch_time(name: str, options: argparse.Namespace) -> float:
    loop = getattr(plain, name)(plain.Pictures(**random_images(options.images)), DEVICE, NOISE_RATE)
    return median([seconds(loop.epoch) for _ in range(options.epochs)][1:])


def attack_images() -> tuple[Tensor, Tensor]:
    return torch.rand(128, 3, 32, 32, device=DEVICE), torch.arange(128, device=DEVICE) % 10


def our_attack_time(options: argparse.Namespace) -> float:
    _, method = epoch_times("CrossEntropy", argparse.Namespace(**vars(options) | {"images": 128, "epochs": 2}))
    feed = method.feed
    feed.crop = feed.flip = False
    return seconds(
        lambda: find_corrections(method.network.to(DEVICE), feed, feed.index, lnoise.PGD, method.autocast_to)
    )


class Stub(nn.Module):
    """A network that costs next to nothing, which leaves everything else to be timed."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(3, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(images[:, :, 16, 16])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=25600 if DEVICE.type == "cuda" else 1280)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--precision")
    parser.add_argument("--only", nargs="+", default=[*RACED, "attack", "bookkeeping"])
    options = parser.parse_args()
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    raced = [name for name in RACED if name in options.only]

    # The plain code goes first, since a fit tunes the allocator for the whole process.
    theirs = {name: plain_epoch_time(name, options) for name in raced}
    if "attack" in options.only:
        attack = plain.advertorch_pgd(plain.cnn7(DEVICE).eval())
        theirs["attack"] = seconds(lambda: attack.perturb(*attack_images()))
    print(f"{'images per second':<20}{'plain':>9}{'lnoise':>9}{'ratio':>8}")
    for name, their_time in theirs.items():
        count, our_time = (
            (128, our_attack_time(options)) if name == "attack" else (options.images, epoch_times(name, options)[0])
        )
        print(f"{name:<20}{count / their_time:>9.1f}{count / our_time:>9.1f}{their_time / our_time:>8.2f}", flush=True)

    if "bookkeeping" in options.only:
        step = epoch_times("CrossEntropy", options)[0]
        print("\ntime outside the networks (loader, Lightning, method), as a share of a CrossEntropy step")
        for name in sorted(set(methods.__all__) - {"Method"}):
            print(f"{name:<20}{epoch_times(name, options, network=Stub)[0] / step:>9.1%}", flush=True)


if __name__ == "__main__":
    main()
