"""A network for small images that learns in few epochs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, max_pool2d, normalize

from lnoise.errors import require_range

# The spread of photos' 2 x 2 patches along their principal axes, measured on CIFAR-10's training images. Rows are
# brightness, red-blue and green-magenta; columns are the mean and the across, down and diagonal differences.
PATCH_SPREAD = ((0.79, 0.144, 0.159, 0.060), (0.235, 0.031, 0.034, 0.012), (0.11, 0.018, 0.019, 0.008))
SMALLEST_SIDE = 16
# Along the last axis, nearly every photo spreads less than this. What is beyond it is grain.
GRAIN_FLOOR = 0.03


class Whitening(nn.Module):
    """A frozen first layer: each 2 x 2 patch as 12 uncorrelated numbers, and as their negatives."""

    weight: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        colours = normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
        haar = normalize(torch.tensor([[1.0, 1], [1, -1]]))
        axes = torch.einsum("ac,by,dx->abdcyx", colours, haar, haar).flatten(0, 2)
        self.register_buffer("spread", torch.tensor(PATCH_SPREAD).flatten().repeat(2).view(-1, 1, 1))
        self.register_buffer("weight", torch.cat([axes, -axes]) / self.spread[..., None])

    def forward(self, images: Tensor) -> Tensor:
        white = conv2d(images - 0.5, self.weight)
        # Whitening would blow grain up a hundredfold, so a Wiener filter turns down the axes that it has drowned.
        grain = (
            white[:, -1:].detach().float().square().mean((2, 3), True).sqrt() * self.spread[-1] - GRAIN_FLOOR
        ).relu()
        return (white * (1 / (1 + (grain / self.spread).square())).to(white.dtype)).clamp(-4, 4)


class FastCNN(nn.Module):
    """A whitening layer and five convolutions that pool early. With it, a method defaults to the short recipe.

    Args:
        num_classes: The number of outputs.
        width: A factor on the channels. Long runs on a GPU gain from 2 to 4.
    """

    image_size = 32
    # Whether it predicts from an image and its mirror image together. A method sets this where training flips.
    mirrors = False

    def __init__(self, num_classes: int, width: float = 1.0) -> None:
        super().__init__()
        require_range("width", width, 1 / 16)
        layers: list[nn.Module] = [Whitening(), nn.GELU()]
        inputs = 24
        for channels, pools in ((32, True), (64, True), (96, False), (160, True), (160, False)):
            outputs = round(width * channels)
            conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            norm = nn.BatchNorm2d(outputs, momentum=0.4)
            # Each layer starts by passing its input on.
            nn.init.dirac_(conv.weight.data[:inputs])
            norm.weight.requires_grad_(False)
            layers += [conv, *[nn.MaxPool2d(2)] * pools, norm, nn.GELU()]
            inputs = outputs
        self.features = nn.Sequential(*layers)
        self.head = nn.Linear(inputs, num_classes, bias=False)
        nn.init.normal_(self.head.weight, std=1 / inputs)

    def forward(self, images: Tensor) -> Tensor:
        if min(images.shape[2:]) < SMALLEST_SIDE:
            images = interpolate(images, [max(side, SMALLEST_SIDE) for side in images.shape[2:]], mode="bilinear")
        features = self._pooled(images)
        if self.mirrors and not self.training:
            features = (features + self._pooled(images.flip(3))) / 2
        return self.head(features)

    def _pooled(self, images: Tensor) -> Tensor:
        features = self.features(images)
        return max_pool2d(features, features.shape[2:]).flatten(1)
