"""Data on which to choose settings without touching the test set."""

from typing import Any

import numpy as np

import lnoise
from lnoise.data.corpus import Corpus

HELD_OUT = 0.1


class DevelopmentCIFAR10(lnoise.CIFAR10):
    """The last tenth of CIFAR-10's training images, with their true labels, takes the place of its test set."""

    def _parts(self) -> tuple[Corpus, Any]:
        corpus = super().load_train()
        return corpus, np.split(corpus.used, [round((1 - HELD_OUT) * len(corpus.used))])

    def load_train(self) -> Corpus:
        corpus, (corpus.used, _) = self._parts()
        return corpus

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        corpus, (_, corpus.used) = self._parts()
        return [corpus]
