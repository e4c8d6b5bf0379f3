"""A last layer on the features of an encoder that is not trained."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lnoise.networks.encoder import Encoder, Resized


def as_images(features: Tensor) -> Tensor:
    """N x D features as N x D x 1 x 1 in [0, 1], so that whatever mixes or perturbs images takes them too."""
    return (normalize(features)[:, :, None, None] + 1) / 2


def as_features(images: Tensor) -> Tensor:
    """The way back, to unit vectors."""
    return images.flatten(1) * 2 - 1


class Frozen(nn.Module):
    """It takes pixels, or their features `as_images`. The encoder is no part of its weights."""

    centre: Tensor
    spread: Tensor

    def __init__(self, num_classes: int, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.image_size = encoder.size
        self.register_buffer("centre", torch.zeros(encoder.width))
        self.register_buffer("spread", torch.ones(()))
        self.head = nn.Linear(encoder.width, num_classes)

    def standardise_by(self, images: Tensor) -> None:
        """Those of the training set. An encoder's features share a large part, which would slow learning down."""
        features = as_features(images)
        self.centre.copy_(features.mean(0))
        self.spread.copy_(features.var(0, correction=0).mean().sqrt().clamp(min=1e-6))

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1] != len(self.centre):
            images = as_images(self.encoder.of_images(images, images.device)).to(images)
        # bf16 would round away most of what sets the features apart.
        with torch.autocast(images.device.type, enabled=False):
            return self.head((as_features(images) - self.centre) / self.spread)


class _AsImages(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return as_images(features)


def self_contained(network: nn.Module) -> nn.Module:
    """With the weights of its encoder, if it has one, in front."""
    for layer in network.modules():
        if isinstance(layer, Frozen):
            return nn.Sequential(Resized(layer.encoder.size), layer.encoder.backbone(), _AsImages(), network)
    return network
