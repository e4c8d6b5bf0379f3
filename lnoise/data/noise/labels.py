"""Closed-set noise: labels change, images do not."""

from abc import abstractmethod
from typing import Literal

import numpy as np

from lnoise.data import sources
from lnoise.data.corpus import Corpus
from lnoise.data.noise.base import Noise, RatedNoise
from lnoise.errors import require

CIFAR10_CONFUSIONS = {"truck": "automobile", "bird": "airplane", "deer": "horse", "cat": "dog", "dog": "cat"}
CIFAR100_SUPERCLASSES = (
    "beaver dolphin otter seal whale",
    "aquarium_fish flatfish ray shark trout",
    "orchid poppy rose sunflower tulip",
    "bottle bowl can cup plate",
    "apple mushroom orange pear sweet_pepper",
    "clock keyboard lamp telephone television",
    "bed chair couch table wardrobe",
    "bee beetle butterfly caterpillar cockroach",
    "bear leopard lion tiger wolf",
    "bridge castle house road skyscraper",
    "cloud forest mountain plain sea",
    "camel cattle chimpanzee elephant kangaroo",
    "fox porcupine possum raccoon skunk",
    "crab lobster snail spider worm",
    "baby boy girl man woman",
    "crocodile dinosaur lizard snake turtle",
    "hamster mouse rabbit shrew squirrel",
    "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "bicycle bus motorcycle pickup_truck train",
    "lawn_mower rocket streetcar tank tractor",
)


class _Flip(RatedNoise):
    """Each label changes with chance `rate`, independently of the others."""

    @abstractmethod
    def targets(self, labels: np.ndarray, classes: list[str], rng: np.random.Generator) -> np.ndarray:
        """What each label becomes if it changes."""

    def apply(self, corpus: Corpus, rng: np.random.Generator) -> None:
        require(len(corpus.classes) >= 2, "label noise needs two or more classes")
        labels = corpus.labels[corpus.used]
        targets = self.targets(labels, corpus.classes, rng)
        corpus.labels[corpus.used] = np.where(rng.random(len(labels)) < self.rate, targets, labels)
        corpus.expect(self.rate * (targets != labels))


class Symmetric(_Flip):
    """With chance `rate`, a label becomes one of the other classes, each as likely."""

    def targets(self, labels: np.ndarray, classes: list[str], rng: np.random.Generator) -> np.ndarray:
        return (labels + rng.integers(1, len(classes), len(labels))) % len(classes)


class PairFlip(_Flip):
    """With chance `rate`, a label becomes the next class; the last becomes the first."""

    def targets(self, labels: np.ndarray, classes: list[str], rng: np.random.Generator) -> np.ndarray:
        return (labels + 1) % len(classes)


class Asymmetric(_Flip):
    """With chance `rate`, a label becomes a similar class.

    On CIFAR-10 five of the classes change, so half of `rate` is corrupted. On 100 classes, labels cycle within blocks
    of five consecutive numbers, as in JoCoR's code; SuperclassFlip uses the real superclasses.

    Args:
        confusions: For other data: the class that each class is mistaken for, by name.
    """

    def __init__(self, rate: float, confusions: dict[str, str] | None = None) -> None:
        super().__init__(rate)
        self.confusions = confusions

    def targets(self, labels: np.ndarray, classes: list[str], rng: np.random.Generator) -> np.ndarray:
        if self.confusions is None and len(classes) == 100:
            return labels // 5 * 5 + (labels + 1) % 5
        hint = "give Asymmetric its `confusions` by class name, or use PairFlip"
        return _renamed(labels, classes, self.confusions or CIFAR10_CONFUSIONS, hint)


class SuperclassFlip(_Flip):
    """With chance `rate`, a CIFAR-100 label becomes the next class of its superclass."""

    def targets(self, labels: np.ndarray, classes: list[str], rng: np.random.Generator) -> np.ndarray:
        groups = [group.split() for group in CIFAR100_SUPERCLASSES]
        confusions = {name: group[(place + 1) % 5] for group in groups for place, name in enumerate(group)}
        return _renamed(labels, classes, confusions, "SuperclassFlip is for CIFAR-100")


def _renamed(labels: np.ndarray, classes: list[str], confusions: dict[str, str], hint: str) -> np.ndarray:
    unknown = sorted({*confusions, *confusions.values()} - {*classes})
    require(not unknown, f"the data has no class {', '.join(unknown[:3])}: {hint}")
    return np.array([classes.index(confusions.get(name, name)) for name in classes])[labels]


class HumanLabels(Noise):
    """The labels that people gave in CIFAR-10N and CIFAR-100N (Wei et al., 2022; CC BY-NC 4.0).

    Args:
        kind: CIFAR-10N's aggregate (9% wrong), random1 to random3 (17 to 18%) or worst (40%). CIFAR-100N has one set.
    """

    def __init__(self, kind: Literal["aggregate", "random1", "random2", "random3", "worst"] = "worst") -> None:
        self.kind = kind

    def apply(self, corpus: Corpus, rng: np.random.Generator) -> None:
        require(corpus.name in ("cifar10", "cifar100"), "HumanLabels is for the CIFAR10 and CIFAR100 DataModules")
        require(not corpus.risk.any(), "HumanLabels replaces every label, so it must come first in the list of noise")
        sets = sources.human_labels(corpus.root, corpus.name)
        key = {"aggregate": "aggre_label", "worst": "worse_label"}.get(self.kind, self.kind.replace("m", "m_label"))
        key = "noisy_label" if corpus.name == "cifar100" else key
        require(key in sets, f"the human labels in {corpus.root} have no {self.kind} set")
        require(
            np.array_equal(sets["clean_label"], corpus.true_labels),
            f"{corpus.root / corpus.name} is not in the official order, so the human labels do not apply to it",
        )
        corpus.labels = sets[key].astype(np.int64)
        corpus.expect(float((corpus.labels != corpus.true_labels).mean()))
