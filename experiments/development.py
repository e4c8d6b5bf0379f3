"""CIFAR-10 in other forms, for choosing and checking settings."""

from dataclasses import replace

import numpy as np

import lnoise
from lnoise.data.corpus import Corpus

HELD_OUT = 0.1
VEHICLES = ("airplane", "automobile", "ship", "truck")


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


class AnimalsAndVehicles(lnoise.CIFAR10):
    """CIFAR-10 in two classes."""

    def load_train(self) -> Corpus:
        return _in_two(super().load_train())

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [_in_two(corpus) for corpus in super().load_tests(classes)]


def _in_two(corpus: Corpus) -> Corpus:
    return replace(corpus, labels=np.isin(corpus.classes, VEHICLES)[corpus.labels], classes=["animal", "vehicle"])
