"""DataModules for images that are already in arrays."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lnoise.data.base import NoisyData, announce
from lnoise.data.corpus import Corpus, corpus_of, corpus_of_arrays
from lnoise.data.split import Loader
from lnoise.errors import require
from lnoise.storage.npz import named_arrays

Source = Path | Mapping[str, Any] | str


class Arrays(NoisyData):
    """Your own images of one size, from .npz files of `images`, `labels` and, optionally, `classes`.

    Args:
        train: The training file. From Python, also a dict of the same arrays.
        test: A test file with clean labels.
        predict: A file of images to predict, which needs no labels. By default the test file, or else the training one.
        root: Where other data sets are kept, for open-set noise.
    """

    flips_by_default = False

    def __init__(
        self,
        train: Source | None = None,
        test: Source | None = None,
        predict: Source | None = None,
        root: Path | str = Path("data"),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.train = train
        self.test = test
        self.predict = predict
        self.root = Path(root)
        self.tests_alone = train is None
        self._label_names: dict[str, Any] = {}

    def load_train(self) -> Corpus:
        require(self.train is not None, "Arrays needs the option `train`: an .npz of images and labels")
        assert self.train is not None
        arrays, where = named_arrays(self.train)
        self._label_names = {"classes": arrays["classes"]} if "classes" in arrays else {}
        corpus = _announced(corpus_of_arrays(arrays, where), where, "train")
        corpus.root = self.root
        return corpus

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        if self.test is None:
            return []
        arrays, where = named_arrays(self.test)
        # Its numbers mean what the training set's do.
        return [_announced(corpus_of_arrays(self._label_names | arrays, where, classes), where, "test")]

    def predict_dataloader(self) -> Loader:
        source = next((source for source in (self.predict, self.test, self.train) if source is not None), None)
        require(source is not None, "Arrays needs the option `predict`: an .npz of images")
        assert source is not None
        return self.whole_loader(corpus_of(source, labelled=False))


def _announced(corpus: Corpus, where: str, split: str) -> Corpus:
    announce(where, {split: len(corpus.used)}, corpus.classes, (), corpus.set_aside)
    return corpus


class Digits(NoisyData):
    """scikit-learn's 1,797 handwritten digits of 8 x 8 pixels, which need no download. Every fifth is a test image.

    Args:
        crop: Augment with random shifts of one pixel.
        batch_size: The size of a batch over all devices.
    """

    flips_by_default = False

    def __init__(self, crop: bool = False, batch_size: int = 64, **kwargs: Any) -> None:
        super().__init__(crop=crop, batch_size=batch_size, **kwargs)

    @cached_property
    def _digits(self) -> Any:
        from sklearn.datasets import load_digits

        return load_digits()

    def _part(self, test: bool) -> Corpus:
        chosen = (np.arange(len(self._digits.target)) % 5 == 4) == test
        return corpus_of({"images": self._digits.images[chosen] / 16, "labels": self._digits.target[chosen]})

    def load_train(self) -> Corpus:
        return self._part(test=False)

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [self._part(test=True)]
