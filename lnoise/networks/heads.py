"""A network's last layer, and the ones that some methods put in its place."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lnoise.errors import require


class Head(nn.Module):
    """Several layers that stand in for a last one."""


def head_of(network: nn.Module) -> nn.Module:
    """The layer that gives the logits."""
    layers: list[nn.Module] = [layer for layer in network.modules() if isinstance(layer, Head)]
    layers = layers or [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    require(layers, "this needs a network that ends in a Linear or Conv2d layer")
    return layers[-1]


def replace_head(network: nn.Module, make: Callable[[int, int], Head]) -> None:
    """`make` takes the number of features and of classes."""
    head = head_of(network)
    if not isinstance(head, Head):
        require(
            isinstance(head, nn.Linear) and head is not network, "this method needs a network that ends in a Linear"
        )
        name = next(name for name, layer in network.named_modules() if layer is head)
        network.set_submodule(name, make(head.in_features, head.out_features))  # type: ignore[arg-type]


class SubCentres(Head):
    """`scale` times the cosine between the features and the nearest of each class's centres."""

    def __init__(self, features: int, num_classes: int, centres: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.weight = nn.Parameter(torch.randn(num_classes, centres, features) * features**-0.5)

    def forward(self, features: Tensor) -> Tensor:
        # bf16 is too coarse for a cosine that is about to be scaled.
        with torch.autocast(features.device.type, enabled=False):
            unit_features = normalize(features.to(self.weight.dtype))
            return self.scale * torch.einsum("nf,ckf->nck", unit_features, normalize(self.weight, dim=2)).amax(2)


class EmbeddingHead(Head):
    """Co-LDL's: a two-layer MLP to an embedding with one entry per class, then a linear layer to the logits."""

    def __init__(self, features: int, num_classes: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(features, features), nn.ReLU(), nn.Linear(features, num_classes))
        self.classify = nn.Linear(num_classes, num_classes)

    def forward(self, features: Tensor) -> Tensor:
        return self.classify(self.embed(features))
