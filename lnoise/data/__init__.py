"""DataModules, and the noise that they can inject."""

from lnoise.data import noise
from lnoise.data.arrays import Arrays, Digits
from lnoise.data.base import NoisyData as NoisyData
from lnoise.data.cifar import CIFAR10, CIFAR100
from lnoise.data.from_datasets import FromDatasets
from lnoise.data.image_folder import ImageFolder
from lnoise.data.image_list import ImageList
from lnoise.data.noise import *  # noqa: F403
from lnoise.data.web import WebFG496, WebVisionMini

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "Arrays",
    "Digits",
    "FromDatasets",
    "ImageFolder",
    "ImageList",
    "WebFG496",
    "WebVisionMini",
]
DATA_MODULES = [*__all__]
__all__ += ["NoisyData", *noise.__all__]
