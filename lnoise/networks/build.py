"""From a method's `network` argument to a network."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from lnoise import networks
from lnoise.networks.encoder import Encoder
from lnoise.networks.frozen import Frozen
from lnoise.networks.heads import head_of
from lnoise.storage import specs

NetworkCallable = Callable[[int], nn.Module]


class Ensemble(nn.ModuleList):
    """The networks of a method that trains several. It predicts with the mean of their logits."""

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images) for member in self]).mean(0)


class EachMember(nn.Module):
    """The logits of each of several networks: N x networks x C."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images) for member in self.members], dim=1)


def named_class(network: Any) -> Any:
    """One of lnoise's networks for its name; anything else as it is."""
    return getattr(networks, network) if isinstance(network, str) and network in networks.__all__ else network


def build_network(
    source: Any, num_classes: int, pretrained: bool, with_weights: bool, image_size: int | None, new_head: bool = False
) -> nn.Module:
    """A new network. A ready-made one is copied, with `new_head` making the copy differ from it.

    Without `with_weights`, published weights are not fetched, since a checkpoint's are about to replace them.
    """
    if isinstance(source, Encoder):
        return Frozen(num_classes, source)
    if isinstance(source, nn.Module):
        network = deepcopy(source)
        if new_head:
            for layer in head_of(network).modules():
                getattr(layer, "reset_parameters", lambda: None)()
        return network
    if isinstance(source, str) and source != specs.UNSAVED:
        return networks.Backbone(num_classes, source, pretrained and with_weights, image_size)
    make = specs.factory(source, "network", specs.subclass_of(nn.Module))
    described = specs.describe(make)
    if isinstance(described, dict) and described["class_path"] == "lnoise.Backbone":
        return make(num_classes, pretrained=with_weights and (pretrained or described["init_args"]["pretrained"]))
    return make(num_classes)


def eager(network: nn.Module) -> nn.Module:
    """The module within a compiled one, or else the module itself."""
    return getattr(network, "_orig_mod", network)


def members_of(network: nn.Module) -> list[nn.Module]:
    ensemble = eager(network)
    return list(ensemble) if isinstance(ensemble, Ensemble) else [network]


def set_mirroring(network: nn.Module, mirrors: bool) -> None:
    """Tell the networks that can use it whether a mirror image has the same class."""
    for layer in network.modules():
        if isinstance(layer, networks.FastCNN):
            layer.mirrors = mirrors
