"""The features that a network's logits come from."""

import torch
from torch import Tensor, nn

from lnoise.networks.heads import head_of


def logits_and_features(network: nn.Module, images: Tensor, layer: nn.Module | None = None) -> tuple[Tensor, Tensor]:
    """N x C logits, and the N x D input of `layer`, by default the last, averaged over any positions.

    Where the network does not call that layer, the logits stand in.
    """
    taken: list[Tensor] = []

    def take(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        taken.append(inputs[0].flatten(2).mean(2) if inputs[0].ndim > 2 else inputs[0])

    with (head_of(network) if layer is None else layer).register_forward_pre_hook(take):
        logits = network(images)
    return logits, (taken[-1] if taken else logits).detach()


class LogitsAndFeatures(nn.Module):
    """The same as one output of N x (C + D), which can go `through` a batch."""

    def __init__(self, network: nn.Module, layer: nn.Module | None = None) -> None:
        super().__init__()
        self.network = network
        self.layer = layer

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(logits_and_features(self.network, images, self.layer), dim=1)

    @staticmethod
    def split(outputs: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
        return outputs[..., :num_classes], outputs[..., num_classes:]
