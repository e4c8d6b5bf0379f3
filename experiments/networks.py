"""Networks for tables that have to be quick."""

from torch import nn


class SmallNet(nn.Sequential):
    """Three convolutions and a hidden layer: a fortieth of the 7-layer CNN's work, yet large enough to memorise."""

    def __init__(self, num_classes: int) -> None:
        super().__init__(
            *(nn.Conv2d(3, 32, 4, stride=2, padding=1), nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(64, 128, 3, padding=1), nn.BatchNorm2d(128), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, num_classes)),
        )
