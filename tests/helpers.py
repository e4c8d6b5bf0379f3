"""Tiny data, networks and runs, on which a fit takes a fraction of a second."""

import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import lnoise
from lnoise import methods
from lnoise.cli import main
from lnoise.core.batch import Batch
from lnoise.core.timeline import Timeline

ROOT = Path(__file__).parents[1]
METHODS = [name for name in methods.__all__ if name != "Method"]
EPOCHS = 4
CLASSES = ["red", "green", "blue"]
TINY = "--model.network=tests.helpers.Tiny"


class Tiny(nn.Sequential):
    def __init__(self, num_classes: int, stateful: bool = False):
        extras = [nn.BatchNorm2d(4), nn.Dropout(0.1)] if stateful else []
        layers = [nn.Conv2d(3, 4, 3, stride=2), *extras, nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
        super().__init__(*layers, nn.Linear(16, num_classes))


def arrays(count=41, seed=0, classes=CLASSES, side=8):
    """Noise images whose brightest colour is their class."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % len(classes)
    images = rng.integers(0, 150, (count, side, side, 3), dtype=np.uint8)
    images[np.arange(count), :, :, labels % 3] += 100
    return {"images": images, "labels": labels, "classes": np.array(classes)}


def data(**kwargs):
    """33 training samples in batches of 16, so the last batch has one."""
    settings = {"noise": lnoise.Symmetric(0.3), "batch_size": 16, "val_fraction": 0.2, "flip": True, "seed": 0}
    return lnoise.Arrays(**{"train": arrays(), "test": arrays(19, seed=1), **settings, **kwargs})


def write_photo(path, colour=0, seed=0, size=None):
    """A smooth random picture whose brightest channel is `colour`."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 150, (4, 4, 3), dtype=np.uint8)
    pixels[..., colour] += 100
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).resize(size or tuple(rng.integers(20, 50, 2))).save(path, "JPEG", quality=95)


def write_folder(root, count=30, classes=CLASSES, seed=0):
    for number in range(count):
        label = number % len(classes)
        write_photo(Path(root, classes[label], f"{number}.jpg"), label % 3, seed + number)
    return Path(root)


def scraped_folder(root, classes=CLASSES):
    """90 photos, of which the first nine are in the wrong folder. Returns those, each with its true class."""
    paths = [f"{classes[(number + (number < 9)) % 3]}/{number}.jpg" for number in range(90)]
    for number, path in enumerate(paths):
        write_photo(Path(root, path), number % 3, number)
    return {path: classes[number % 3] for number, path in enumerate(paths[:9])}


def clusters(sizes, flipped=0.0, outside=0.0, spread=0.6):
    """Features around a centre per class, and the true labels, with -1 for those around other centres."""
    rng = np.random.default_rng(0)
    labels, centres = np.repeat(np.arange(len(sizes)), sizes), rng.standard_normal((len(sizes) + 20, 48))
    truth, order = labels.copy(), rng.permutation(len(labels))
    replaced, changed, _ = np.split(order, (np.cumsum([outside, flipped]) * len(labels)).round().astype(int))
    truth[replaced] = -1
    labels[changed] = (labels[changed] + rng.integers(1, len(sizes), len(changed))) % len(sizes)
    features = centres[np.where(truth < 0, rng.integers(len(sizes), len(centres), len(labels)), truth)]
    features += 1 + spread * rng.standard_normal(features.shape)
    return {"features": features.astype(np.float32), "labels": labels}, truth


def own_loader(count=41, seed=0, **kwargs):
    content = arrays(count, seed)
    images = torch.from_numpy(content["images"]).permute(0, 3, 1, 2) / 255
    dataset = TensorDataset(images, torch.from_numpy(content["labels"]), torch.arange(count))
    return DataLoader(dataset, **{"batch_size": 12, **kwargs})


def quick_settings(name):
    kind, settings = getattr(lnoise, name), {}
    if issubclass(kind, lnoise.S2E):
        settings |= {"rounds": 2, "candidates": 1, "trial_epochs": 2}
    if name == "GRIP":
        settings |= {"min_agreement": 0}
    if name == "SELFIE":
        settings |= {"restarts": 1}
    if issubclass(kind, methods.parts.small_loss.NeedsRate):
        settings |= {"noise_rate": 0.3}
    return settings


def method(name, stateful=False, **kwargs):
    torch.manual_seed(0)
    settings = {
        "network": partial(Tiny, stateful=stateful),
        "optimizer": partial(torch.optim.SGD, lr=0.1, momentum=0.9),
    }
    if name.endswith("InsCorr"):
        settings["attack"] = partial(lnoise.PGD, steps=2, random_start=stateful)
    return getattr(lnoise, name)(**settings | quick_settings(name) | kwargs)


def trainer(folder="out", **kwargs):
    settings = {"max_epochs": EPOCHS, "precision": "32-true", "accelerator": "cpu", "enable_progress_bar": False}
    return lnoise.Trainer(default_root_dir=folder, **settings | kwargs)


def fit(model, datamodule=None, ckpt_path=None, **kwargs):
    runner = trainer(**kwargs)
    runner.fit(model, datamodule=datamodule or data(), ckpt_path=ckpt_path)
    return runner


def state_of(model):
    return {**model.state_dict(), **{f"bank.{name}": value for name, value in model.bank.items()}}


def assert_same(first, second, tolerance=0.0):
    torch.testing.assert_close(first, second, rtol=tolerance, atol=tolerance, equal_nan=True)


def at_epoch(model, epoch, labels, num_classes=3, epochs=200, stages=1):
    """Put a method without a Trainer in an epoch. Returns a batch whose "images" are fed to its network as they are."""
    model.builder.task.classes = [str(number) for number in range(num_classes)]
    model.timeline = Timeline([epochs] * stages)
    model.timeline.locate = lambda _: (0, epoch)
    model.bank.size = len(labels)
    labels = torch.as_tensor(labels)
    model.feed = SimpleNamespace(
        labels=labels, index=torch.arange(len(labels)), batch_size=len(labels), noise_rate=None
    )
    vars(model.fitting).pop("given_labels", None)
    model.fitting.begin_stage()
    return Batch(torch.zeros(len(labels), 1), labels, torch.arange(len(labels)))


class Fixed(nn.Module):
    """A network that gives these probabilities, whatever it is shown."""

    def __init__(self, probabilities):
        super().__init__()
        self.logits = nn.Parameter(torch.tensor(probabilities).log())

    def forward(self, images):
        return self.logits


def cli(*arguments):
    quiet = ["--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu"]
    asks_for_help = any("help" in str(a).split(".")[-1] for a in arguments[1:2])
    quiet = [] if arguments[0] in ("audit", "export") or asks_for_help else quiet
    main([*map(str, arguments), *quiet])


def refusal(*arguments):
    """The one line with which a command fails."""
    with pytest.raises(SystemExit) as stop:
        cli(*arguments)
    assert "\n" not in stop.value.code
    return stop.value.code


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def data_arguments():
    np.savez("a.npz", **arrays())
    np.savez("b.npz", **arrays(19, seed=1))
    return ["--data=Arrays", "--data.train=a.npz", "--data.test=b.npz", "--data.batch_size=16"]
