"""lnoise's ImageFolder beside torchvision's in a DataLoader, with the same workers, sizes and augmentation.

python -m experiments.benchmarks.loading [--photos FOLDER] [--workers 2] [--only web camera scale]
"""

import argparse
import io
import os
import resource
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from lnoise.data import ImageFolder

SIZES = {"web": ((640, 480), 2000), "camera": ((4000, 3000), 128)}


def sources(folder: Path | None) -> Iterator[Image.Image]:
    if folder is None:
        return map(Image.fromarray, load_sample_images().images)
    return (Image.open(path).convert("RGB") for path in sorted(folder.rglob("*.jpg"))[:16])


def write_photos(root: Path, pictures: Iterable[Image.Image], size: tuple[int, int], count: int) -> None:
    contents = []
    for picture in pictures:
        # Enlarged pictures lack a sensor's grain, and would decode too quickly.
        grain = np.random.default_rng(0).integers(-4, 5, (size[1], size[0], 1), np.int16)
        pixels = (np.asarray(picture.resize(size)) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=88)
        contents.append(buffer.getvalue())
    for number, content in enumerate(islice(cycle(contents), count)):
        (root / str(number % 10)).mkdir(parents=True, exist_ok=True)
        (root / str(number % 10) / f"{number}.jpg").write_bytes(content)


def epoch_times(make_loader: Any, epochs: int) -> list[float]:
    """The first includes making the loader."""
    marks = [time.perf_counter()]
    loader = make_loader()
    for _ in range(epochs):
        for _ in loader:
            pass
        marks.append(time.perf_counter())
    return np.diff(marks).tolist()


def ours(folder: Path, workers: int, **settings: Any) -> Any:
    data = ImageFolder(folder / "photos", cache_dir=folder / "cache", workers=workers, val_fraction=0, **settings)
    return data.train_dataloader()


def theirs(folder: Path, workers: int) -> DataLoader[Any]:
    steps = [transforms.RandomResizedCrop(224, (0.35, 1)), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    dataset = datasets.ImageFolder(folder / "photos", transforms.Compose(steps))
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers, persistent_workers=True)


def race(name: str, options: argparse.Namespace) -> None:
    size, count = SIZES[name]
    count = options.images or count
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_photos(folder / "photos", sources(options.photos), size, count)
        plain = epoch_times(lambda: theirs(folder, options.workers), 2)
        tuned = epoch_times(lambda: ours(folder, options.workers), 4)
    for epoch, before, after in (("first epoch", plain[0], tuned[0]), ("later", plain[1], np.median(tuned[1:]))):
        print(
            f"{name:<8}{epoch:<13}{count / before:>8.0f}{count / after:>8.0f} images/s{before / after:>8.1f} x",
            flush=True,
        )


def start_and_read(folder: Path, workers: int) -> tuple[float, float]:
    """The seconds until the first batch, imports aside, and the peak memory in MB after an epoch."""
    start = time.perf_counter()
    batches = iter(ours(folder, workers, image_size=32))
    next(batches)
    seconds = time.perf_counter() - start
    for _ in batches:
        pass
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scale(options: argparse.Namespace) -> None:
    """Small files, so that 100,000 are quick to write and cache."""
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch:
            write_photos(Path(scratch, "photos"), sources(options.photos), (48, 36), count)
            for run in ("first run", "unchanged"):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, memory = fresh.submit(start_and_read, Path(scratch), options.workers).result()
                print(
                    f"{count:>7} files, {run}: first batch after {seconds:.1f} s, peak memory {memory:.0f} MB",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="JPEGs to scale and copy; by default scikit-learn's two.")
    parser.add_argument("--workers", type=int, default=min(16, os.cpu_count() or 1))
    parser.add_argument("--images", type=int, help="For web and camera. By default 2,000 and 128.")
    parser.add_argument("--only", nargs="+", default=[*SIZES, "scale"])
    options = parser.parse_args()
    for name in options.only:
        if name == "scale":
            scale(options)
        else:
            race(name, options)


if __name__ == "__main__":
    main()
