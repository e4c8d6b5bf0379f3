"""A few pixels in the place of a pretrained model, which would be a download."""

import pytest
import timm
import torch
from torch import nn

from lnoise.networks import siglip

COLOURS = ["red", "green", "blue"]


class Pixels(nn.Sequential):
    """Its features are 4 x 4 pixels."""

    def __init__(self, num_classes):
        super().__init__(nn.AdaptiveAvgPool2d(4), nn.Flatten())
        self.blocks = nn.Identity()
        if num_classes:
            self.append(nn.Linear(48, num_classes))


def read_colours(tower, phrases, device, dtype):
    """A phrase that names a colour has the features of that colour, and any other has arbitrary ones."""

    def read(phrase):
        named = torch.tensor([colour in phrase.rstrip(".").split() for colour in COLOURS]).float()
        arbitrary = torch.randn(48, generator=torch.Generator().manual_seed(sum(phrase.encode())))
        return named.repeat_interleave(16) if named.any() else arbitrary

    return torch.stack([read(phrase) for phrase in phrases]).to(device)


def stand_in_for_models(patch: pytest.MonkeyPatch, every_network=False):
    """For encoders, or for `every_network` of timm's. Returns a list of the size of each batch that is embedded."""
    sizes, create = [], timm.create_model

    def model(name, pretrained, num_classes, **options):
        if num_classes and not every_network and name != siglip.NAME:
            return create(name, pretrained=pretrained, num_classes=num_classes, **options)
        pixels = Pixels(num_classes)
        if not num_classes:
            pixels.register_forward_hook(
                lambda _, inputs, outputs: sizes.extend(outputs.shape[:1] * (not outputs.is_meta))
            )
        return pixels

    patch.setattr(timm, "create_model", model)
    patch.setattr(siglip, "load_image_tower", lambda model: None)
    patch.setattr(siglip.TextTower, "__call__", read_colours)
    return sizes
