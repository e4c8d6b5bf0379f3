from abc import ABC, abstractmethod

import numpy as np

from lnoise.data.corpus import Corpus
from lnoise.errors import require_range


class Noise(ABC):
    """A kind of noise. Keep each constructor argument in an attribute of its name, and checkpoints will store it."""

    saved_by_attributes = True

    @abstractmethod
    def apply(self, corpus: Corpus, rng: np.random.Generator) -> None:
        """Change the corpus in place, with randomness from `rng` alone, and state the chance with `corpus.expect`."""


class RatedNoise(Noise):
    """Noise that strikes a share of the samples.

    Args:
        rate: r, the share, from 0 to 1.
    """

    def __init__(self, rate: float) -> None:
        require_range("the noise's rate", rate, 0, 1)
        self.rate = rate
