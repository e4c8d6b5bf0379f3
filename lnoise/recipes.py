"""What a method uses where the user has chosen nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Adam, Optimizer

from lnoise.networks import CNN7
from lnoise.schedulers import LinearDecay, Schedule


@dataclass(frozen=True)
class Recipe:
    name: str
    network: Any
    pretrained: bool
    optimizer: Callable[[list[nn.Module]], Optimizer]
    lr_scheduler: Callable[[Optimizer], Schedule]
    epochs: int

    @staticmethod
    def named(name: str) -> "Recipe":
        return next(recipe for recipe in (SMALL_IMAGES,) if recipe.name == name)


def _adam(networks: list[nn.Module]) -> Optimizer:
    return Adam([weight for network in networks for weight in network.parameters()], lr=1e-3)


SMALL_IMAGES = Recipe("small images", CNN7, False, _adam, LinearDecay, epochs=40)
