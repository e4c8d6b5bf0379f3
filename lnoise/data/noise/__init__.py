"""Noise to inject into a training set. Kinds compose in a list, and apply in order."""

from lnoise.data.noise.base import Noise
from lnoise.data.noise.damage import Corruption, Fog, Gaussian, MotionBlur, Resolution
from lnoise.data.noise.labels import Asymmetric, HumanLabels, PairFlip, SuperclassFlip, Symmetric
from lnoise.data.noise.open_set import CIFAR100Images, HeldOutClasses, ImageNet32Images, OwnImages, SVHNImages

__all__ = [
    "Asymmetric",
    "CIFAR100Images",
    "Corruption",
    "Fog",
    "Gaussian",
    "HeldOutClasses",
    "HumanLabels",
    "ImageNet32Images",
    "MotionBlur",
    "Noise",
    "OwnImages",
    "PairFlip",
    "Resolution",
    "SVHNImages",
    "SuperclassFlip",
    "Symmetric",
]
