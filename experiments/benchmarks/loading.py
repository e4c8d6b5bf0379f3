"""lnoise's ImageFolder beside torchvision's in a DataLoader, with the same workers, sizes and augmentation.

python -m experiments.benchmarks.loading [--photos FOLDER] [--workers 2] [--only web camera shards scale]
"""

import argparse
import io
import json
import os
import resource
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from lnoise.data import ImageFolder, ImageList

SIZES = {"web": ((640, 480), 2000), "camera": ((4000, 3000), 128)}
SHARD_SIZE = 10_000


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


def ours(folder: Path, workers: int, source: str = "photos", **settings: Any) -> Any:
    data = ImageFolder(folder / source, cache_dir=folder / "cache", workers=workers, val_fraction=0, **settings)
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


def write_shards(folder: Path) -> None:
    """The same photos as img2dataset would write them, 10,000 to a shard."""
    paths = sorted((folder / "photos").glob("*/*"))
    (folder / "shards").mkdir()
    for first in range(0, len(paths), SHARD_SIZE):
        with tarfile.open(folder / f"shards/{first // SHARD_SIZE:05}.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
            for path in paths[first : first + SHARD_SIZE]:
                fields = {"label": path.parent.name, "url": f"https://example.org/{path.name}", "key": path.stem}
                for suffix, content in (("jpg", path.read_bytes()), ("json", json.dumps(fields).encode())):
                    member = tarfile.TarInfo(f"{path.stem}.{suffix}")
                    member.size = len(content)
                    shard.addfile(member, io.BytesIO(content))


def shards(options: argparse.Namespace) -> None:
    """In turns, each from an empty cache."""
    size, count = SIZES["web"]
    count = options.images or count
    times: dict[str, list[list[float]]] = {"photos": [], "shards": []}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_photos(folder / "photos", sources(options.photos), size, count)
        write_shards(folder)
        for source in [*times] * 5:
            times[source].append(epoch_times(partial(ours, folder, options.workers, source), 2))
            shutil.rmtree(folder / "cache")
    loose, packed = (np.median(rounds, axis=0) for rounds in times.values())
    for epoch, before, after in zip(("first epoch", "later"), loose, packed, strict=True):
        rates = f"{count / before:>8.0f}{count / after:>8.0f} images/s"
        print(f"folders, shards: {epoch:<13}{rates}{before / after:>8.2f} x", flush=True)


def start_and_read(folder: Path, source: str, workers: int, whole_epoch: bool) -> str:
    """Imports aside."""
    start = time.perf_counter()
    data = ImageList(folder / source, cache_dir=folder / "cache", workers=workers, val_fraction=0, image_size=32)
    figures = f"{len(data.input.tables['train']):,} images read in {time.perf_counter() - start:.1f} s"
    if whole_epoch:
        for _ in data.train_dataloader():
            pass
        figures += f", and an epoch done after {time.perf_counter() - start:.1f} s"
    return f"{figures}; peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


def write_lists(folder: Path, count: int) -> None:
    numbers = pd.Series(range(count))
    labels = (numbers % 10).astype(str)
    table = pd.DataFrame({"path": "photos/" + labels + "/" + numbers.astype(str) + ".jpg", "label": labels})
    table.to_csv(folder / "list.csv", index=False)
    table.to_parquet(folder / "list.parquet")
    pd.DataFrame({"id": numbers, "breed": "breed " + labels}).to_csv(folder / "ids.csv", index=False)


def scale(options: argparse.Namespace) -> None:
    """Small files, so that a million are quick to write and cache. Each figure is from a new process."""
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_photos(folder / "photos", sources(options.photos), (48, 36), count)
            with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
                fresh.submit(write_lists, folder, count).result()
                fresh.submit(write_shards, folder).result()
                # The last finds the shards' index in the cache.
                for number, source in enumerate(("list.csv", "list.parquet", "ids.csv", "photos", "shards", "shards")):
                    figures = fresh.submit(start_and_read, folder, source, options.workers, number in (3, 4))
                    print(f"{source:<14}{figures.result()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="JPEGs to scale and copy; by default scikit-learn's two.")
    parser.add_argument("--workers", type=int, default=min(16, os.cpu_count() or 1))
    parser.add_argument("--images", type=int, help="For web, shards and camera. By default 2,000 and 128.")
    parser.add_argument("--counts", type=int, nargs="+", default=[100_000, 1_000_000], help="For scale.")
    parser.add_argument("--only", nargs="+", default=[*SIZES, "shards", "scale"])
    options = parser.parse_args()
    for name in options.only:
        {"shards": shards, "scale": scale}.get(name, partial(race, name))(options)


if __name__ == "__main__":
    main()
