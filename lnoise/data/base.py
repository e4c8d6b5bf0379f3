"""What every DataModule shares: noise, the validation split and the loaders."""

import inspect
import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn
from torch import Tensor
from torchvision.transforms.v2 import Normalize

from lnoise.core import ranks, seeds
from lnoise.core.intake import intake_line
from lnoise.core.labels import class_numbers
from lnoise.core.truth import Truth
from lnoise.core.view import SizedModel
from lnoise.data.corpus import Corpus
from lnoise.data.holdout import held_out
from lnoise.data.noise import Noise
from lnoise.data.photos.reader import PhotoReader
from lnoise.data.reading.positions import read_positions
from lnoise.data.split import Loader, Split
from lnoise.errors import require, require_range
from lnoise.storage import specs


class NoisyData(LightningDataModule):
    """Images with labels that may be wrong. A batch is (image, label, index), with pixels in [0, 1].

    Args:
        noise: Noise to inject into the training set: one kind, or several that apply in order.
        batch_size: The size of a batch over all devices.
        val_fraction: The share of the noisy training set to hold out for validation. It may be 0.
        max_per_class: Use only this many training images of each class, chosen before the noise.
        seed: Decides the subset, noise, split, order and augmentation. By default that of `seed_everything`, or 0.
        crop: Augment with random crops.
        flip: Augment with horizontal flips. By default only where the images are known to be photos.
        with_index: Give (image, label, index). False gives (image, label), for modules of other projects.
        normalize: Standardise each colour channel, for modules of other projects.
        transform: Your own augmentation, in place of `crop` and `flip`. It gets one PIL image, as in torchvision.
        eval_transform: The same for validation, test and prediction.
        device: Where to keep the data when there is no Trainer to say.
        labels: A list of `index` and `label`, such as an audit of arrays writes. Only its images are trained on.
    """

    flips_by_default = True
    # Whether a model can be tested without the training set being loaded.
    tests_alone = False

    def __init__(
        self,
        noise: list[Noise] | Noise | None = None,
        batch_size: int = 128,
        val_fraction: float = 0.1,
        max_per_class: int | None = None,
        seed: int | None = None,
        crop: bool = True,
        flip: bool | None = None,
        with_index: bool = True,
        normalize: bool = False,
        transform: Callable[..., Any] | None = None,
        eval_transform: Callable[..., Any] | None = None,
        device: str = "cpu",
        labels: Path | str | None = None,
    ) -> None:
        super().__init__()
        require_range("batch_size", batch_size, 1)
        require_range("max_per_class", max_per_class, 1)
        require_range("seed", seed)
        require(0 <= val_fraction < 1, f"val_fraction must be at least 0 and below 1, not {val_fraction}")
        self.noise = [] if noise is None else [noise] if isinstance(noise, Noise) else list(noise)
        require(all(isinstance(kind, Noise) for kind in self.noise), "`noise` takes objects such as Symmetric(0.4)")
        self.batch_size = batch_size
        self.val_fraction = val_fraction
        self.max_per_class = max_per_class
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.crop = crop
        self.flip = flip
        self.with_index = with_index
        self.normalize = normalize
        self.device = torch.device(device)
        self.transform = transform
        self.eval_transform = eval_transform
        self.labels_file = Path(labels) if labels else None
        self.known_classes: list[str] = []
        self._own_classes: list[str] = []
        arguments = specs.constructor_arguments(inspect.currentframe(), NoisyData) | {"seed": self.seed}
        self.description = {"class_path": specs.path_of(type(self)), "init_args": arguments}
        self.photo_reader = PhotoReader()
        self._truth: Truth | None = None

    @abstractmethod
    def load_train(self) -> Corpus:
        """The training input, as the user has it."""

    def load_val(self, classes: list[str]) -> Corpus | None:
        """A validation set that comes with the data, in place of a split. Its labels number `classes`."""
        return None

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        """The test sets, with labels that number `classes`."""
        return []

    def setup(self, stage: str | None = None) -> None:
        """Load the data. The loaders and properties do so too, so it need not be called."""
        if self.trainer is not None:
            self.adapt_to(self.trainer.lightning_module)
        if stage == "test":
            _ = self.test_sets
        elif stage != "predict":
            _ = self.train_set, self.val_set, self.test_sets

    def teardown(self, stage: str) -> None:
        """Bring the data back from the Trainer's device."""
        loaded = vars(self)
        for split in (loaded.get("train_set"), loaded.get("val_set"), *loaded.get("test_sets", ())):
            if split is not None:
                split.to(self.device)

    def adapt_to(self, model: object) -> None:
        """Take from the model whatever the user has left open."""
        before = self._classes_to_use()
        self.known_classes = model.classes if isinstance(model, SizedModel) else []
        if self._classes_to_use() != before:
            self.forget()

    def _classes_to_use(self) -> list[str]:
        """A model's classes may be in another order than the data's own, or include more."""
        return self.known_classes if {*self._own_classes} <= {*self.known_classes} else self._own_classes

    def forget(self) -> None:
        """Drop what has been loaded."""
        for name in [name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)]:
            delattr(self, name)

    @cached_property
    def _corpus(self) -> Corpus:
        corpus = self.load_train()
        corpus.reader = self.photo_reader
        self._own_classes = corpus.classes
        if self._classes_to_use() != corpus.classes:
            corpus.number_by(self._classes_to_use())
        if self.labels_file:
            positions, labels = read_positions(self.labels_file, len(corpus.labels), corpus.classes)
            numbers = class_numbers(labels.categories.tolist(), corpus.classes, str(self.labels_file))
            corpus.keep_only(positions, numbers[labels.codes])
            announce(str(self.labels_file), {"train": len(corpus.used)}, labels.categories.tolist(), (), ())
        if self.max_per_class is not None:
            rng = seeds.generator(self.seed, seeds.SUBSET)
            corpus.used = np.sort(np.concatenate([rng.permutation(c)[: self.max_per_class] for c in corpus.by_class()]))
        is_expected = True
        for number, kind in enumerate(self.noise):
            before = corpus.expectations
            kind.apply(corpus, seeds.generator(self.seed, seeds.NOISE, number))
            # A kind that does not state its chance leaves the rate unknown, not 0.
            is_expected &= corpus.expectations > before
        if self.noise:
            corrupted = (corpus.labels != corpus.true_labels) | corpus.damaged
            expected = float(corpus.risk[corpus.used].mean().round(9)) if is_expected else None
            realised = float(corrupted[corpus.used].mean())
            self._truth = Truth(torch.from_numpy(corpus.true_labels), torch.from_numpy(corrupted), expected, realised)
            note = "" if expected is None else f" ({expected:.2%} expected)"
            rank_zero_info(f"Injected noise corrupted {realised:.2%} of {len(corpus.used)} images{note}")
        return corpus

    @cached_property
    def _given_val(self) -> Corpus | None:
        return self.load_val(self._corpus.input_classes)

    @cached_property
    def _held_out(self) -> np.ndarray:
        fraction = 0 if self._given_val else self.val_fraction
        return held_out(self._corpus, fraction, seeds.generator(self.seed, seeds.SPLIT))

    @cached_property
    def train_set(self) -> Split:
        positions = np.setdiff1d(self._corpus.used, self._held_out)
        flip = self.flips_by_default if self.flip is None else self.flip
        augments = self.transform is None
        split = self._split(self._corpus, positions, self.crop and augments, flip and augments)
        split.noise_rate = self._truth.expected_rate if self._truth else None
        split.transform = self.transform
        return split

    @cached_property
    def val_set(self) -> Split | None:
        if self._given_val:
            return self._evaluation_split(self._given_val)
        return self._split(self._corpus, self._held_out) if len(self._held_out) else None

    @cached_property
    def test_sets(self) -> list[Split]:
        classes = self.known_classes if self._is_only_testing() else self._corpus.input_classes
        return [self._evaluation_split(corpus) for corpus in self.load_tests(classes)]

    def _is_only_testing(self) -> bool:
        is_testing = self.trainer is not None and self.trainer.state.fn == "test"
        return is_testing and self.tests_alone and bool(self.known_classes) and not self.noise

    def _split(self, corpus: Corpus, positions: np.ndarray, crop: bool = False, flip: bool = False) -> Split:
        split = Split(corpus, positions, self.batch_size, self.seed, crop, flip)
        split.eval_transform = self.eval_transform
        return split

    def _evaluation_split(self, corpus: Corpus) -> Split:
        # Noise may have held the last classes out.
        positions = corpus.used[corpus.labels[corpus.used] < self.num_classes]
        corpus.classes = self.classes
        return self._split(corpus, positions)

    @property
    def classes(self) -> list[str]:
        return self.known_classes if self._is_only_testing() else self._corpus.classes

    @property
    def cache_dir(self) -> Path:
        return self.photo_reader.cache_dir

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def truth(self) -> Truth | None:
        """What the injected noise did, on the device of the batches' indices; None if there is none."""
        device = self._corpus.images.device
        self._truth = self._truth and self._truth.to(device)
        return self._truth

    @cached_property
    def _standardise(self) -> Callable[[Tensor], Tensor]:
        index = self.train_set.index
        std, mean = torch.std_mean(self.train_set.read(index[:: len(index) // 1000 + 1]), (0, 2, 3))
        return Normalize(mean.tolist(), std.clamp(min=1e-3).tolist())

    def loader(self, split: Split, training: bool = False) -> Loader:
        ranks.follow(self.trainer)
        # A Trainer stays attached after it has finished.
        is_in_use = self.trainer is not None and self.trainer.state.status == "running"
        split.to(self.trainer.strategy.root_device if self.trainer and is_in_use else self.device)
        return Loader(split, training, self.with_index, self._standardise if self.normalize else None)

    def train_dataloader(self) -> Loader:
        return self.loader(self.train_set, training=True)

    def val_dataloader(self) -> Loader | list[Loader]:
        validating = self.trainer is not None and self.trainer.state.fn == "validate"
        require(self.val_set or not validating, "there is no validation split, since val_fraction is 0")
        return self.loader(self.val_set) if self.val_set else []

    def test_dataloader(self) -> Loader | list[Loader]:
        require(self.test_sets, f"this {type(self).__name__} has no test set; `lnoise test --images` takes one")
        loaders = [self.loader(split) for split in self.test_sets]
        return loaders if len(loaders) > 1 else loaders[0]

    def predict_dataloader(self) -> Loader:
        """The test set or, if there is none, the whole training input."""
        return self.loader(self.test_sets[0]) if self.test_sets else self.whole_loader(self._corpus)

    def whole_loader(self, corpus: Corpus) -> Loader:
        return self.loader(self._split(corpus, corpus.used))


def announce(
    where: str, sizes: dict[str, int], classes: Sequence[str], choices: Sequence[str], set_aside: Sequence[str]
) -> None:
    (rank_zero_warn if set_aside else rank_zero_info)(intake_line(where, sizes, classes, choices, set_aside))
