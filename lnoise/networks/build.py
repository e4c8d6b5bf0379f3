"""From a method's `network` argument to a network."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from lnoise import networks, specs
from lnoise.batch import evaluating
from lnoise.networks.heads import head_of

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


def prefer_channels_last(network: nn.Module, example: Tensor) -> Tensor:
    """Switch to the quicker layout unless the network flattens with `view`. Returns the output for `example`."""
    with torch.inference_mode(False), torch.no_grad(), evaluating(network):
        try:
            return network.to(memory_format=torch.channels_last)(example)
        except RuntimeError:
            return network.to(memory_format=torch.contiguous_format)(example)


def strides_over_one_pixel(network: nn.Module, example: Tensor) -> bool:
    """Whether a strided convolution is left with one row or column. In bf16, the CPU's gradient is then garbage."""
    network, sides = getattr(network, "_orig_mod", network), []
    strided = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d) and max(layer.stride) > 1]
    with ExitStack() as hooks, torch.no_grad(), evaluating(network):
        for layer in strided:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: sides.extend(inputs[0].shape[2:])))
        if strided:
            network(example)
    return 1 in sides
