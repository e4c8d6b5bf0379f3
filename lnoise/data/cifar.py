"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009)."""

from pathlib import Path
from typing import Any

from lnoise.data import sources
from lnoise.data.base import NoisyData
from lnoise.data.corpus import Corpus


class _CIFAR(NoisyData):
    """One of the two.

    Args:
        root: Where data sets are kept. What is missing is downloaded once.
    """

    source: str

    def __init__(self, root: Path | str = Path("data"), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = Path(root)

    def load_train(self) -> Corpus:
        return sources.prepared(self.root, self.source, "train")

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [sources.prepared(self.root, self.source, "test")]


class CIFAR10(_CIFAR):
    """50,000 training and 10,000 test images of 32 x 32 pixels, in 10 classes."""

    source = "cifar10"


class CIFAR100(_CIFAR):
    """50,000 training and 10,000 test images of 32 x 32 pixels, in 100 classes."""

    source = "cifar100"
