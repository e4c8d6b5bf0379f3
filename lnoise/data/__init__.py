"""DataModules, and the noise that they can inject."""

from lnoise.data import noise
from lnoise.data.arrays import Arrays, Digits
from lnoise.data.base import NoisyData
from lnoise.data.cifar import CIFAR10, CIFAR100
from lnoise.data.noise import *  # noqa: F403

DATA_MODULES = ["CIFAR10", "CIFAR100", "Arrays", "Digits"]
__all__ = ["CIFAR10", "CIFAR100", "Arrays", "Digits", "NoisyData"]
__all__ += noise.__all__
