"""The plain research loop: per-sample PIL transforms in a DataLoader, float32, eager, and selection in NumPy."""

from importlib import import_module
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.special import rel_entr
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import minmax_scale
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, nll_loss, normalize, one_hot
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms


class Pictures(Dataset[tuple[Any, int, int]]):
    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images = images
        self.labels = labels
        self.transform = transforms.Compose(
            [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index], index


class Photos(datasets.ImageFolder):
    def __init__(self, root: str, side: int) -> None:
        steps = [transforms.Resize(side), transforms.RandomHorizontalFlip(), transforms.RandomCrop(side)]
        super().__init__(root, transforms.Compose([*steps, transforms.ToTensor()]))

    def __getitem__(self, index: int) -> tuple[Any, int, int]:
        image, label = super().__getitem__(index)
        return image, label, index


def cnn7(device: torch.device) -> nn.Module:
    layers: list[nn.Module] = []
    for unit, (before, after) in enumerate(zip((3, 64, 64, 128, 128, 196), (64, 64, 128, 128, 196, 16), strict=True)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
        layers += [nn.MaxPool2d(2)] * (unit % 2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 10)).to(device)


def smallest(losses: Tensor, noise_rate: float) -> np.ndarray:
    return np.argsort(losses.detach().cpu().numpy())[: int((1 - noise_rate) * len(losses))]


class Loop:
    """Trains one epoch at a time. A subclass gives a batch's loss."""

    network_count = 1
    batch_size = 128

    def __init__(self, pictures: Pictures, device: torch.device, noise_rate: float) -> None:
        self.pictures = pictures
        self.device = device
        self.noise_rate = noise_rate
        self.networks = nn.ModuleList(cnn7(device) for _ in range(self.network_count))
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(self.networks.parameters(), 1e-3)
        # Workers would only compete with the network for a CPU's cores.
        self.workers = 4 if device.type == "cuda" else 0

    def loss(self, images: Tensor, labels: Tensor, index: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        loss.item()

    def epoch(self) -> None:
        for images, labels, index in DataLoader(self.pictures, self.batch_size, True, num_workers=self.workers):
            self.update(self.loss(images.to(self.device), labels.to(self.device), index))


class MentorNet(Loop):
    def loss(self, images: Tensor, labels: Tensor, index: Tensor) -> Tensor:
        losses = cross_entropy(self.networks[0](images), labels, reduction="none")
        return losses[smallest(losses, self.noise_rate)].mean()


class GRIP(Loop):
    def __init__(self, pictures: Pictures, device: torch.device, noise_rate: float) -> None:
        super().__init__(pictures, device, noise_rate)
        self.soft = np.full((10, 10), 0.1)
        self.distances = np.ones(len(pictures))

    def epoch(self) -> None:
        self.sums = np.full((10, 10), 1e-9)
        self.threshold = self.distances.mean() + 0.5 * self.distances.std()
        super().epoch()
        self.soft = (self.soft + self.sums / self.sums.sum(1, keepdims=True)) / 2

    def distance(self, p: np.ndarray, labels: np.ndarray) -> np.ndarray:
        middle = (p + self.soft[labels]) / 2
        return (rel_entr(p, middle) + rel_entr(self.soft[labels], middle)).sum(1) / np.log(4)

    def loss(self, images: Tensor, labels: Tensor, index: Tensor) -> Tensor:
        logits = self.networks[0](images)
        p = logits.detach().softmax(1).cpu().numpy()
        given = labels.cpu().numpy()
        revisable = (self.distance(p, given) > self.threshold) & (self.distance(p, p.argmax(1)) <= 0.04)
        given = np.where(revisable, p.argmax(1), given)
        self.distances[index] = self.distance(p, given)
        kept = np.flatnonzero(self.distances[index] <= self.threshold)
        np.add.at(self.sums, given, p * (p.argmax(1) == given)[:, None])
        targets = torch.from_numpy((np.eye(10)[given] + self.soft[given]) / 2).to(logits)
        negative_entropy = (logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
        return cross_entropy(logits[kept], targets[kept]) + 0.5 * negative_entropy


class CoTeaching(Loop):
    network_count = 2

    def loss(self, images: Tensor, labels: Tensor, index: Tensor) -> Tensor:
        first, second = (cross_entropy(network(images), labels, reduction="none") for network in self.networks)
        return first[smallest(second, self.noise_rate)].mean() + second[smallest(first, self.noise_rate)].mean()


class JoCoR(Loop):
    network_count = 2

    def loss(self, images: Tensor, labels: Tensor, index: Tensor) -> Tensor:
        first, second = (network(images).log_softmax(1) for network in self.networks)
        agreement = ((first.exp() - second.exp()) * (first - second)).sum(1)
        joint = 0.15 * nll_loss(first + second, labels, reduction="none") + 0.85 * agreement
        return joint[smallest(joint, self.noise_rate)].mean()


class TwoViews(Dataset[tuple[Any, Any, int, int]]):
    def __init__(self, pictures: Pictures, index: np.ndarray) -> None:
        self.pictures = pictures
        self.index = index

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, item: int) -> tuple[Any, Any, int, int]:
        return self.pictures[self.index[item]][0], *self.pictures[self.index[item]]


class DivideMix(Loop):
    """An epoch after the warm-up. The lower half of the losses is labelled, so that both sides do the same work."""

    network_count = 2

    def chances(self, network: nn.Module) -> np.ndarray:
        with torch.no_grad():
            batches = DataLoader(self.pictures, 128, num_workers=self.workers)
            parts = [cross_entropy(network(x.to(self.device)).cpu(), y, reduction="none") for x, y, _ in batches]
        losses = minmax_scale(torch.cat(parts).numpy())[:, None]
        mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4).fit(losses)
        return mixture.predict_proba(losses)[:, mixture.means_.argmin()]

    def epoch(self) -> None:
        chances = [self.chances(network) for network in self.networks.eval()]
        for own in (0, 1):
            network = self.networks[own].train()
            other = self.networks[1 - own].eval()
            chance = chances[1 - own]
            halves = np.array_split(np.argsort(-chance), 2)
            loaders = [DataLoader(TwoViews(self.pictures, h), 128, True, num_workers=self.workers) for h in halves]
            for (x1, x2, labels, index), (u1, u2, *_) in zip(*loaders, strict=True):
                views = [view.to(self.device) for view in (x1, x2, u1, u2)]
                trust = torch.from_numpy(chance[index]).float()[:, None].to(self.device)
                with torch.no_grad():
                    p = [network(view).softmax(1) for view in views] + [other(view).softmax(1) for view in views[2:]]
                refined = trust * one_hot(labels.to(self.device), 10) + (1 - trust) * (p[0] + p[1]) / 2
                targets = normalize(torch.cat([refined] * 2 + [torch.stack(p[2:]).mean(0)] * 2) ** 2, p=1)
                self.mixmatch(network, torch.cat(views), targets, 2 * len(x1))

    def mixmatch(self, network: nn.Module, images: Tensor, targets: Tensor, split: int) -> None:
        weight = 0.5 + abs(np.random.beta(4, 4) - 0.5)
        partners = torch.randperm(len(images))
        logits = network(weight * images + (1 - weight) * images[partners])
        targets = weight * targets + (1 - weight) * targets[partners]
        p = logits.softmax(1)
        fit = cross_entropy(logits[:split], targets[:split]) + 25 * mse_loss(p[split:], targets[split:])
        self.update(fit - (10 * p.mean(0)).log().mean())


def advertorch_pgd(network: nn.Module, **settings: Any) -> Any:
    """advertorch's attack with InsCorr's settings."""
    # Its last release imports a function that torch has since removed.
    vars(import_module("torch.autograd.gradcheck")).setdefault("zero_gradients", None)
    return import_module("advertorch.attacks").LinfPGDAttack(network, eps=8 / 255, targeted=True, **settings)
