"""What a method uses where the user has chosen nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Adam, AdamW, Optimizer

from lnoise.muon import Muon
from lnoise.networks import CNN7, FastCNN
from lnoise.networks.heads import head_of
from lnoise.schedulers import LinearDecay, LinearToZero, Schedule, WarmCosine


@dataclass(frozen=True)
class Recipe:
    network: Any
    optimizer: Callable[[list[nn.Module]], Optimizer]
    lr_scheduler: Callable[[Optimizer], Schedule]
    epochs: int


def _adam(networks: list[nn.Module]) -> Optimizer:
    return Adam([weight for network in networks for weight in network.parameters()], lr=1e-3)


def _muon(networks: list[nn.Module]) -> Optimizer:
    return Muon(weight for network in networks for weight in network.parameters())


def _fine_tune(networks: list[nn.Module]) -> Optimizer:
    """Small steps for what is already trained, and large ones for the new last layer."""
    heads = [weight for network in networks for weight in head_of(network).parameters()]
    rest = [weight for network in networks for weight in network.parameters() if all(weight is not h for h in heads)]
    return AdamW([{"params": rest, "lr": 5e-5}, {"params": heads, "lr": 1e-3}], weight_decay=0.01)


SMALL_IMAGES = Recipe(CNN7, _adam, LinearDecay, epochs=40)
SHORT = Recipe(FastCNN, _muon, LinearToZero, epochs=16)
FINE_TUNING = Recipe("convnext_atto.d2_in1k", _fine_tune, WarmCosine, epochs=10)


def from_scratch(network: nn.Module) -> Recipe:
    return SHORT if any(isinstance(layer, SHORT.network) for layer in network.modules()) else SMALL_IMAGES
