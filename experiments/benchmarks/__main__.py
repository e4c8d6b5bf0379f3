"""Time every method and every interface at two sizes, on the GPU if there is one.

python -m experiments.benchmarks [--only start-up commands] [--sizes 500 5000]
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import lnoise
from experiments.benchmarks.training import DEVICE, our_epoch_time, random_images, seconds
from lnoise import methods

# What was timed, and its seconds at each size.
Row = tuple[str, list[float]]


def command(*arguments: object, threads: int | None = None) -> float:
    """The seconds that a user waits for `lnoise`, start-up included."""
    line = [sys.executable, "-m", "lnoise", *map(str, arguments)]
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    return seconds(partial(subprocess.run, line, env=environment, capture_output=True, check=True))


def start_up(options: argparse.Namespace) -> Iterator[Row]:
    for arguments in (["--help"], ["audit", "--help"], ["fit", "--help"]):
        yield f"lnoise {' '.join(arguments)}", [command(*arguments)]


def commands(options: argparse.Namespace) -> Iterator[Row]:
    def fit(size: int, *more: str, threads: int | None = None) -> float:
        data = ["--data=Arrays", f"--data.train={size}.npz", "--trainer.max_epochs=2"]
        return command("fit", *data, f"--trainer.default_root_dir={size}", *more, threads=threads)

    for size in options.sizes:
        np.savez(f"{size}.npz", **random_images(size))
        labels = np.arange(size) % 10
        features = np.random.default_rng(0).standard_normal((size, 384), np.float32) + 4 * np.eye(10, 384)[labels]
        np.savez(f"{size}-features.npz", features=features, labels=labels)
    yield "fit, 2 epochs", [fit(size) for size in options.sizes]
    if DEVICE.type == "cpu" or torch.cuda.device_count() > 1:
        threads = max(1, torch.get_num_threads() // 2)
        yield "fit, 2 ranks", [fit(size, "--trainer.devices=2", threads=threads) for size in options.sizes]
    yield "predict", [command("predict", f"--ckpt_path={size}/last.ckpt") for size in options.sizes]
    yield "audit of features", [command("audit", f"{size}-features.npz") for size in options.sizes]
    for size in options.sizes:
        np.savez(f"{size}-few.npz", **random_images(size // 10))
    for name in ("audit of a tenth as many images", "the same, cached"):
        yield name, [command("audit", f"{size}-few.npz") for size in options.sizes]


def loaders(options: argparse.Namespace) -> Iterator[Row]:
    def epoch(data: lnoise.NoisyData) -> float:
        return seconds(lambda: sum(1 for _ in data.train_dataloader()))

    yield "Arrays, an epoch", [epoch(lnoise.Arrays(random_images(size), device=DEVICE.type)) for size in options.sizes]
    photo = Image.fromarray(random_images(1)["images"][0]).resize((640, 480))
    for size in options.sizes:
        for number in range(size):
            Path(f"photos-{size}/{number % 10}").mkdir(parents=True, exist_ok=True)
            photo.save(f"photos-{size}/{number % 10}/{number}.jpg")
    for name in ("ImageFolder, the first epoch", "ImageFolder, a later run's epoch"):
        yield name, [epoch(lnoise.ImageFolder(f"photos-{size}", device=DEVICE.type)) for size in options.sizes]


def every_method(options: argparse.Namespace) -> Iterator[Row]:
    # On a CPU a narrow network keeps this short, and lets a method's own work show.
    network = partial(lnoise.CNN7, width=1 if DEVICE.type == "cuda" else 1 / 8)
    settings = argparse.Namespace(epochs=1, precision=None)
    for name in sorted(set(methods.__all__) - {"Method"}):
        yield f"{name}, an epoch", [our_epoch_time(name, size, settings, network=network)[0] for size in options.sizes]


def main() -> None:
    parts = {"start-up": start_up, "commands": commands, "loaders": loaders, "methods": every_method}
    parser = argparse.ArgumentParser("python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", type=int, nargs=2, default=[5000, 50_000] if DEVICE.type == "cuda" else [300, 3000])
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    print(f"| Seconds | {' | '.join(f'{size:,} images' for size in options.sizes)} |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["LNOISE_CACHE"] = str(Path(folder, ".cache"))
        for part in options.only:
            for name, times in parts[part](options):
                print(f"| {name} | {' | '.join(f'{time:.2f}' for time in times)} |", flush=True)


if __name__ == "__main__":
    main()
