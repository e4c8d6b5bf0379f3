"""InsCorr's perturbations: finding them, storing them, and adding them to any view of their image."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from lnoise.attacks import Attack, frozen
from lnoise.core import hardware, ranks
from lnoise.core.batch import forward
from lnoise.core.feed import Feed
from lnoise.functional.warp import warp

LEVELS = 127
WHOLE_IMAGE = torch.tensor([[0.0, 0.0, 1.0, 1.0]])


@dataclass
class Corrections:
    """One perturbation per corrected image, in 8 bits with a scale each: within 0.04 / 255 for a budget of 8 / 255.

    Row 0 is zero, and is the `row_of` every other sample. They stay in main memory if the device is short of room.
    """

    row_of: Tensor
    levels: Tensor
    scales: Tensor

    def to(self, device: torch.device) -> "Corrections":
        device = device if hardware.fits_on(device, self.levels.nbytes) else torch.device("cpu")
        return Corrections(self.row_of.to(device), self.levels.to(device), self.scales.to(device))

    def apply(self, images: Tensor, index: Tensor, boxes: Tensor | None) -> Tensor:
        """`images` are the views `boxes` of the samples `index`."""
        rows = self.row_of[index.to(self.row_of.device)]
        change = self.levels[rows].to(images.device) * self.scales[rows].to(images.device)
        return _add(images, change, boxes)


def _add(images: Tensor, change: Tensor, boxes: Tensor | None) -> Tensor:
    change = change if boxes is None else warp(change, boxes, images.shape[2:])
    return (images + change.to(images.dtype)).clamp(0, 1)


class _Target(nn.Module):
    """What an attack sees. Under augmentation each call takes a new view, so the result holds up in all of them."""

    def __init__(self, network: nn.Module, autocast_to: torch.dtype | None) -> None:
        super().__init__()
        self.network = frozen(network)
        self.autocast_to = autocast_to
        self.view: Callable[[Tensor], Tensor] = lambda images: images

    def forward(self, images: Tensor) -> Tensor:
        return forward(self.network, self.view(images).to(next(self.network.parameters()).dtype), self.autocast_to)


def find_corrections(
    network: nn.Module,
    feed: Feed,
    index: Tensor,
    make_attack: Callable[[nn.Module], Attack],
    autocast_to: torch.dtype | None,
    show_progress: bool = False,
) -> Corrections:
    """Attack the images `index`, as they are in the data, towards their given labels. Ranks share the work."""
    device = next(network.parameters()).device
    target = _Target(network, autocast_to)
    attack = make_attack(target)
    shape = feed.read(index[:1]).shape[1:]
    levels = torch.zeros(len(index) + 1, *shape, dtype=torch.int8)
    scales = torch.zeros(len(index) + 1, 1, 1, 1)
    row_of = torch.zeros(len(feed.labels), dtype=torch.long)
    row_of[index.cpu()] = torch.arange(1, len(index) + 1)
    for part in tqdm(index.split(feed.pass_size), "Correcting images", leave=False, disable=not show_progress):
        own = ranks.own(part)
        is_augmented = feed.boxes(own) is not None
        images = whole_images(feed, own, is_augmented).to(device)
        if is_augmented:
            target.view = _random_views(feed, own, images)
        change = ranks.gather(attack.perturb(images, feed.labels[own].to(device)).detach() - images, len(part))
        scale = change.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / LEVELS
        rows = row_of[part.cpu()]
        levels[rows] = (change / scale).round().to("cpu", torch.int8)
        scales[rows] = scale.float().cpu()
    return Corrections(row_of, levels, scales)


def whole_images(feed: Feed, index: Tensor, is_augmented: bool) -> Tensor:
    """N x 3 x H x W: what a perturbation spans. Without augmentation, that is the view for evaluation."""
    return feed.read(index, WHOLE_IMAGE.expand(len(index), 4) if is_augmented else None)


def _random_views(feed: Feed, index: Tensor, originals: Tensor) -> Callable[[Tensor], Tensor]:
    def view(attacked: Tensor) -> Tensor:
        boxes = feed.boxes(index)
        return _add(feed.read(index, boxes).to(attacked.device), attacked - originals, boxes)

    return view
