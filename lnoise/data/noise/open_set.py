"""Open-set noise: images that belong to no class."""

from abc import abstractmethod
from pathlib import Path

import numpy as np

from lnoise.core.truth import NO_CLASS
from lnoise.data import sources
from lnoise.data.corpus import Corpus, corpus_of, unlabelled_corpus
from lnoise.data.imagenet32 import overlapping_labels, read_imagenet32
from lnoise.data.images import Images
from lnoise.data.noise.base import Noise, RatedNoise
from lnoise.data.reading import read
from lnoise.data.reading.request import Request
from lnoise.errors import require, require_range

CIFAR100_OVERLAP = {"truck": ["pickup_truck"]}
CIFAR100_STRICT_OVERLAP = {"truck": ["pickup_truck", "bus", "streetcar", "tractor"]}


class _Replace(RatedNoise):
    """InsCorr's Type I: a share of each class's images gives way to outside images, each used once. Labels stay."""

    @abstractmethod
    def pool(self, corpus: Corpus) -> tuple[Images, np.ndarray]:
        """The outside images, and the positions of those that belong to none of the corpus's classes."""

    def apply(self, corpus: Corpus, rng: np.random.Generator) -> None:
        positions = corpus.sample(self.rate, rng)
        images, usable = self.pool(corpus)
        require(
            len(usable) >= len(positions),
            f"{type(self).__name__} at rate {self.rate} needs {len(positions)} outside images, but has {len(usable)}; "
            "lower the rate or max_per_class",
        )
        corpus.images.replace(positions, images, rng.choice(usable, len(positions), replace=False))
        corpus.true_labels[positions] = NO_CLASS
        corpus.expect(self.rate)


class _Public(_Replace):
    """Outside images from a public data set.

    Args:
        root: Where data sets are kept. By default where the DataModule keeps them, or else `data`.
    """

    def __init__(self, rate: float, root: Path | str | None = None) -> None:
        super().__init__(rate)
        self.root = root

    def prepared(self, name: str, corpus: Corpus) -> Corpus:
        return sources.prepared(Path(self.root or corpus.root), name, "train")


class SVHNImages(_Public):
    """Replace a share of each class's images with house numbers from SVHN (Netzer et al., 2011)."""

    def pool(self, corpus: Corpus) -> tuple[Images, np.ndarray]:
        pool = self.prepared("svhn", corpus)
        return pool.images, pool.used


class CIFAR100Images(_Public):
    """Replace a share of each class's images with CIFAR-100's, leaving out shared classes and pickup trucks.

    Args:
        strict: Where the data has trucks, also leave out buses, streetcars and tractors.
        root: Where data sets are kept. By default where the DataModule keeps them, or else `data`.
    """

    def __init__(self, rate: float, strict: bool = False, root: Path | str | None = None) -> None:
        super().__init__(rate, root)
        self.strict = strict

    def pool(self, corpus: Corpus) -> tuple[Images, np.ndarray]:
        pool = self.prepared("cifar100", corpus)
        overlap = CIFAR100_STRICT_OVERLAP if self.strict else CIFAR100_OVERLAP
        left_out = {other for name in map(str.lower, corpus.classes) for other in (name, *overlap.get(name, ()))}
        return pool.images, np.flatnonzero(np.array([name not in left_out for name in pool.classes])[pool.labels])


class ImageNet32Images(_Replace):
    """Replace a share of each class's images with ImageNet32's, leaving out the 222 classes that are CIFAR-10's.

    Args:
        folder: Your copy of ImageNet32, in either official form, zipped or not. By default `<root>/imagenet32`.
    """

    def __init__(self, rate: float, folder: Path | str | None = None) -> None:
        super().__init__(rate)
        self.folder = folder

    def pool(self, corpus: Corpus) -> tuple[Images, np.ndarray]:
        pool = read_imagenet32(Path(self.folder or corpus.root / "imagenet32"))
        return pool.images, np.flatnonzero(~np.isin(pool.labels, overlapping_labels(corpus.classes)))


class OwnImages(_Replace):
    """Replace a share of each class's images with images of your own.

    Args:
        path: A folder of images, or an .npz of `images`, that belong to no class.
    """

    def __init__(self, rate: float, path: Path | str) -> None:
        super().__init__(rate)
        self.path = path

    def pool(self, corpus: Corpus) -> tuple[Images, np.ndarray]:
        path = Path(self.path)
        if path.is_dir():
            found = read(path, Request(labelled=False, cache_dir=corpus.reader.cache_dir)).held_out("test")
            pool = unlabelled_corpus(corpus.reader.photos(found.origin, corpus.images.view))
        else:
            pool = corpus_of(path, labelled=False)
        return pool.images, pool.used


class HeldOutClasses(Noise):
    """The last classes become the open set: their images get random labels of the others, and leave the test set.

    CIFAR80N-O is CIFAR-100 with this, followed by Symmetric or PairFlip.

    Args:
        count: How many classes to hold out.
    """

    def __init__(self, count: int = 20) -> None:
        require_range("count", count)
        self.count = count

    def apply(self, corpus: Corpus, rng: np.random.Generator) -> None:
        remaining = len(corpus.classes) - self.count
        require(
            remaining >= 2,
            f"cannot hold out {self.count} of {len(corpus.classes)} classes; two or more have to remain",
        )
        relabelled = corpus.labels >= remaining
        corpus.labels[relabelled] = rng.integers(0, remaining, relabelled.sum())
        outside = corpus.true_labels >= remaining
        corpus.true_labels[outside] = NO_CLASS
        corpus.classes = corpus.classes[:remaining]
        corpus.expect(outside[corpus.used])
