"""What a method uses where the user has chosen nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import nn
from torch.optim import Adam, AdamW, Optimizer

from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.muon import Muon
from lnoise.networks import CNN7, FastCNN
from lnoise.networks.heads import head_of
from lnoise.networks.sensitivity import drift_per_rate
from lnoise.schedulers import LinearDecay, LinearToZero, Schedule, WarmCosine

if TYPE_CHECKING:
    from lnoise.methods.base import Method

# How far a step of fine-tuning may move the features, measured on so many images, and the bounds of its rate.
DRIFT = 0.6
TRIAL_IMAGES = 16
LOWEST_RATE = 1e-6
HEAD_RATE = 1e-3


@dataclass(frozen=True)
class Recipe:
    network: Any
    optimizer: Callable[["Method"], Optimizer]
    lr_scheduler: Callable[[Optimizer], Schedule]
    epochs: int


def _adam(method: "Method") -> Optimizer:
    return Adam(method.network.parameters(), lr=1e-3)


def _muon(method: "Method") -> Optimizer:
    return Muon(method.network.parameters())


def _fine_tune(method: "Method") -> Optimizer:
    """Small steps for what is already trained, and large ones for the new last layer."""
    heads = [weight for network in method.members for weight in head_of(network).parameters()]
    rest = [weight for weight in method.network.parameters() if all(weight is not head for head in heads)]
    return AdamW([{"params": rest, "lr": _body_rate(method)}, {"params": heads, "lr": HEAD_RATE}], weight_decay=0.01)


def _body_rate(method: "Method") -> float:
    """A rate that suits a ConvNet wipes out a transformer's features in one step, so each network gets its own."""
    index = method.feed.index
    images = method.builder.as_input(method.feed.read(index[:: math.ceil(len(index) / TRIAL_IMAGES)]))
    drift = drift_per_rate(method.members[0], images)
    rate = min(HEAD_RATE, max(LOWEST_RATE, DRIFT / drift)) if drift > 0 else HEAD_RATE
    # To one digit, so that rounding errors hardly ever change it.
    return method.trainer.strategy.broadcast(float(f"{rate:.0e}"))


SMALL_IMAGES = Recipe(CNN7, _adam, LinearDecay, epochs=40)
SHORT = Recipe(FastCNN, _muon, LinearToZero, epochs=16)
FROZEN = Recipe(DEFAULT_ENCODER, _adam, WarmCosine, epochs=10)
SOLVED = replace(FROZEN, epochs=1)
FINE_TUNING = Recipe("convnext_atto.d2_in1k", _fine_tune, partial(WarmCosine, warm_up=0.1, by_batch=True), epochs=10)


def from_scratch(network: nn.Module) -> Recipe:
    return SHORT if any(isinstance(layer, SHORT.network) for layer in network.modules()) else SMALL_IMAGES
