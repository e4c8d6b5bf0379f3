"""What a researcher waits for, beside the plain research loop: one run, a sweep, and ResNet-50 from JPEG files.

python -m experiments.benchmarks.whole_runs [--only run sweep resnet]
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torchvision.models import resnet50

import lnoise
from experiments import HERE
from experiments.benchmarks import plain
from experiments.benchmarks.loading import sources, write_photos
from experiments.benchmarks.training import DEVICE, NOISE_RATE, epoch_time, plain_epoch_time, random_images, seconds

SGD = partial(torch.optim.SGD, lr=0.01, momentum=0.9)
ON_GPU = {"images": 50_000, "epochs": 200, "runs": 8, "photos": 3200, "side": 448}
ON_CPU = {"images": 1280, "epochs": 5, "runs": 2, "photos": 64, "side": 128}


@cache
def plain_run_time(images: int, epochs: int) -> float:
    """Its epochs are all alike, so two of them stand for the run. Its start-up and scoring are left out."""
    return epochs * plain_epoch_time("MentorNet", argparse.Namespace(images=images, epochs=2))


def sweep_time(options: argparse.Namespace, runs: int, *more: str) -> float:
    """The seconds for each run, from the command to the table."""
    data = ["--data=Arrays", "--data.train=images.npz", "--data.test=test.npz", "--data.val_fraction=0"]
    common = [*data, "--data.flip=true", f"--trainer.max_epochs={options.epochs}"]
    column = ["--model=MentorNet", f"--model.noise_rate={NOISE_RATE}"]
    table = {"title": "Speed", "common": common, "rows": [{"A": []}], "columns": {"B": column}, "last_epochs": 1}
    Path("speed.yaml").write_text(json.dumps(table))
    line = [sys.executable, "-m", "experiments", "sweep", "speed.yaml", f"--out={tempfile.mkdtemp(dir='.')}", *more]
    line += ["--seeds", *map(str, range(runs))]
    environment = os.environ | {"PYTHONPATH": str(HERE.parent)}
    return seconds(partial(subprocess.run, line, env=environment, stdout=subprocess.DEVNULL, check=True)) / runs


def one_run(options: argparse.Namespace) -> tuple[float, float]:
    return plain_run_time(options.images, options.epochs), sweep_time(options, 1, "--per-device=1")


def sweep(options: argparse.Namespace) -> tuple[float, float]:
    return plain_run_time(options.images, options.epochs), sweep_time(options, options.runs)


def resnet(options: argparse.Namespace) -> tuple[float, float]:
    """An epoch of GRIP after the first, with the paper's batches, crops and optimiser."""
    write_photos(Path("photos"), sources(None), (640, 480), options.photos)
    loop = plain.GRIP(plain.Photos("photos", options.side), DEVICE, NOISE_RATE)
    loop.networks[0] = resnet50(num_classes=10).to(DEVICE)
    loop.batch_size = 32
    loop.optimizer = SGD(loop.networks.parameters())
    loop.epoch()
    theirs = seconds(loop.epoch)
    side = options.side
    data = lnoise.ImageFolder(
        "photos", image_size=side, resize=side, min_crop_area=None, val_fraction=0, cache_dir=Path("cache")
    )
    return theirs, epoch_time(lnoise.GRIP(network="resnet50", pretrained=False, optimizer=SGD, warm_up_epochs=1), data)


def main() -> None:
    parts = {"run": one_run, "sweep": sweep, "resnet": resnet}
    parser = argparse.ArgumentParser("python -m experiments.benchmarks.whole_runs", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name, default in (ON_GPU if DEVICE.type == "cuda" else ON_CPU).items():
        parser.add_argument(f"--{name}", type=int, default=default, help="By default %(default)s.")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    print("| Seconds | Plain | lnoise | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        np.savez("images.npz", **random_images(options.images))
        np.savez("test.npz", **random_images(options.images // 5))
        for name in options.only:
            theirs, ours = parts[name](options)
            print(f"| {name} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
