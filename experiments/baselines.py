"""Train every method on 5,000 CIFAR-10 images with a small network, and print the table of docs/results.md.

python -m experiments.baselines --root data --out runs/baselines

Finished runs are skipped. To choose settings, use --develop: another seed, scored on training images that no run sees.
"""

import argparse
import json
import logging
import os
import shutil
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn

import lnoise
from lnoise import files, methods
from lnoise.npz import read_npz

ALSO_OPEN_SET = ["MentorNet", "S2E"]
OPEN_SET = ["Mix", "MInsCorr", "SInsCorr", "CoTeaching+CorrectionSwitch"]
WEB = ["CoLDL", "PeerLearning", "SubCenter"]
CLOSED_SET = sorted(set(methods.__all__) - {"Method", "CrossEntropy", "JoSRC", *OPEN_SET, *WEB})
MIXED_NOISE = [lnoise.CIFAR100Images(0.2), lnoise.Symmetric(0.4)]
# Each setting's noise, whether it has crops and flips, and its methods. JoSRC cannot work without two views.
SETTINGS: dict[str, tuple[list[Any], bool, list[str]]] = {
    "50% symmetric": ([lnoise.Symmetric(0.5)], False, CLOSED_SET),
    "20% open-set and 40% symmetric": (MIXED_NOISE, False, WEB),
    "20% open-set and 40% symmetric, augmented": (MIXED_NOISE, True, ["JoSRC"]),
    "40% open-set": ([lnoise.CIFAR100Images(0.4)], False, [*ALSO_OPEN_SET, *OPEN_SET]),
}
REPORTED = ("test_accuracy", "detection_auroc", "seconds")
DEVELOPMENT_SEED, DEVELOPMENT_IMAGES = 100, 5000


class SmallNet(nn.Sequential):
    """Three convolutions and a hidden layer: a fortieth of the 7-layer CNN's work, yet large enough to memorise."""

    def __init__(self, num_classes: int) -> None:
        super().__init__(
            *(nn.Conv2d(3, 32, 4, stride=2, padding=1), nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(64, 128, 3, padding=1), nn.BatchNorm2d(128), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, num_classes)),
        )


def data_for(setting: str, options: argparse.Namespace, seed: int) -> Any:
    noise, augmented, _ = SETTINGS[setting]
    common = {"root": options.root, "noise": noise, "crop": augmented, "flip": augmented, "max_per_class": 500}
    if not options.develop:
        return lnoise.CIFAR10(seed=seed, **common)
    lnoise.CIFAR10(options.root).setup()
    arrays = read_npz(options.root / "cifar10" / "train.npz")
    train, test = (
        arrays | {key: np.split(arrays[key], [-DEVELOPMENT_IMAGES])[part] for key in ("images", "labels")}
        for part in (0, 1)
    )
    return lnoise.Arrays(train, test, seed=seed, **common)


def train(options: argparse.Namespace, setting: str, name: str, seed: int) -> dict[str, Any]:
    seed += DEVELOPMENT_SEED * options.develop
    folder = options.out / setting.replace("%", "").replace(",", "").replace(" ", "_") / f"{name}-seed{seed}"
    if not (folder / "row.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        logging.disable(logging.INFO)
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        method_name, *callback_names = name.split("+")
        callbacks = [lnoise.RunResults(test_epochs=1), *(getattr(lnoise, kind)() for kind in callback_names)]
        trainer = lnoise.Trainer(
            max_epochs=options.epochs,
            default_root_dir=folder,
            callbacks=callbacks,
            enable_progress_bar=False,
            enable_checkpointing=False,
        )
        method, data = getattr(lnoise, method_name)(network=SmallNet, **options.model), data_for(setting, options, seed)
        data.setup()
        # On one thread this is the wall time of a quiet machine, whatever else is running.
        clock = time.perf_counter if torch.cuda.is_available() else time.process_time
        start = clock()
        trainer.fit(method, datamodule=data)
        files.write_json(folder / "row.json", trainer.results.summary | {"seconds": clock() - start})
    return dict(json.loads((folder / "row.json").read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path, default=Path("runs/baselines"))
    parser.add_argument("--epochs", type=int, default=24)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="The table has their mean.")
    parser.add_argument("--workers", type=int, default=min(8, os.cpu_count() or 1))
    parser.add_argument("--only", nargs="+", help="The methods to run; by default all.")
    parser.add_argument("--model", type=json.loads, default={}, help="Arguments for every method, as JSON.")
    parser.add_argument("--develop", action="store_true")
    options = parser.parse_args()
    runs = [(setting, name) for setting, (*_, names) in SETTINGS.items() for name in ("CrossEntropy", *names)]
    runs = [run for run in runs if options.only is None or run[1] in options.only]
    print("| Noise | Method | Accuracy | Detection AUROC | Seconds |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        jobs = [[pool.submit(train, options, *run, seed) for seed in options.seeds] for run in runs]
        for (setting, name), seeds in zip(runs, jobs, strict=True):
            row = {key: fmean(job.result()[key] for job in seeds) for key in REPORTED}
            figures = f"{100 * row['test_accuracy']:.1f} | {row['detection_auroc']:.3f} | {row['seconds']:.0f}"
            print(f"| {setting if name == 'CrossEntropy' else ''} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
