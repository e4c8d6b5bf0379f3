"""Data on which to choose settings without touching the test set."""

import numpy as np

import lnoise
from lnoise.data.corpus import Corpus

HELD_OUT = 0.1


class DevelopmentCIFAR10(lnoise.CIFAR10):
    """The last tenth of CIFAR-10's training images, with their true labels, takes the place of its test set."""

    def _part(self, number: int) -> Corpus:
        corpus = super().load_train()
        corpus.used = np.split(corpus.used, [round((1 - HELD_OUT) * len(corpus.used))])[number]
        return corpus

    def load_train(self) -> Corpus:
        return self._part(0)

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [self._part(1)]
