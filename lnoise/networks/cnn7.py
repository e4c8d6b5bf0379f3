"""The small network of both papers."""

import torch
from torch import Tensor, nn

from lnoise.errors import require_range


class CNN7(nn.Module):
    """The 7-layer CNN of JoCoR, InsCorr and GRIP, for 32 x 32 images. Other sizes are pooled to fit its last layer.

    Args:
        num_classes: The number of outputs.
        width: A factor on the first five convolutions' channels. 0.25 is about ten times as quick, for trying things.
    """

    image_size = 32

    def __init__(self, num_classes: int, width: float = 1.0) -> None:
        super().__init__()
        require_range("width", width, 1 / 64)
        channels = [3, *(round(width * count) for count in (64, 64, 128, 128, 196)), 16]
        layers: list[nn.Module] = []
        for unit in range(6):
            layers += [nn.Conv2d(channels[unit], channels[unit + 1], 3, padding=1), nn.BatchNorm2d(channels[unit + 1])]
            # Pooling commutes with ReLU, and leaves it a quarter of the work.
            layers += [nn.MaxPool2d(2, ceil_mode=True)] * (unit % 2) + [nn.ReLU(inplace=True)]
        self.features = nn.Sequential(*layers)
        self.head = nn.Linear(16 * 4 * 4, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        if features.shape[2:] != (4, 4):
            features = _in_four(_in_four(features, 2), 3)
        return self.head(features.flatten(1))


def _in_four(features: Tensor, dim: int) -> Tensor:
    """Adaptive average pooling. PyTorch's has no deterministic gradient on CUDA, and Apple's GPUs lack most sizes."""
    length = features.shape[dim]
    bounds = [(part * length // 4, -(-(part + 1) * length // 4)) for part in range(4)]
    return torch.stack([features.narrow(dim, start, end - start).mean(dim) for start, end in bounds], dim)
