"""What the DataModules for a user's own images share: the reader, and its options."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lnoise.core.intake import counted
from lnoise.data.base import announce
from lnoise.data.corpus import Corpus
from lnoise.data.images import Images
from lnoise.data.photo_data import PhotoData, corpus_of_table
from lnoise.data.photos.items import Items
from lnoise.data.photos.origins import Origin
from lnoise.data.reading import read
from lnoise.data.reading.request import Request
from lnoise.data.reading.splits import KINDS
from lnoise.data.reading.table import Input, SampleTable
from lnoise.data.split import Loader
from lnoise.errors import require


class TableData(PhotoData):
    """Images and labels from any source that the reader takes.

    Args:
        path_column: A list's column of paths or images, by its name or its number from 1. By default its content tells.
        label_column: The same for the labels. Several names with commas between them are a column for each class.
        split_column: The same for the splits, or none.
        group_column: The same for the groups, whose images stay on one side of the validation split; or none.
        splits: What folders or a column's values mean, as in {a: train, b: val, c: test, d: unused}. With {}, every
            folder is a class.
        missing_labels: The labels that mean no label. By default NA, -1 and the like.
        ignore_case: Whether labels that differ only in letter case are one class. By default a list of such is refused.
        combined_labels: Take several labels in one cell, such as cat|dog, as a class of their own.
        encoding: That of a list in neither UTF-8, UTF-16 nor Windows-1252, such as shift_jis.
    """

    tests_alone = True
    # Where a list's paths start from, and the names of a data set's label numbers.
    paths_root: Path | None = None
    label_names: list[str] | None = None

    def __init__(
        self,
        *,
        path_column: str | int | None = None,
        label_column: str | int | None = None,
        split_column: str | int | None = None,
        group_column: str | int | None = None,
        splits: dict[str, str] | None = None,
        missing_labels: list[str | int] | None = None,
        ignore_case: bool | None = None,
        combined_labels: bool = False,
        encoding: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for meaning in (splits or {}).values():
            require(meaning in KINDS, f"the option `splits` takes {', '.join(KINDS)}, not {meaning!r}")
        path, label, split, group = (
            None if column is None else str(column)
            for column in (path_column, label_column, split_column, group_column)
        )
        self._options = Request(
            path_column=path,
            label_column=label,
            split_column=split,
            group_column=group,
            splits=None if splits is None else {str(name): meaning for name, meaning in splits.items()},
            missing_labels=None if missing_labels is None else [str(label) for label in missing_labels],
            ignore_case=ignore_case,
            combined_labels=combined_labels,
            encoding=encoding,
            cache_dir=self.photo_reader.cache_dir,
        )
        # Whether a source with no test split is all for testing, since the model was trained on another.
        self.tests_everything = False
        self._read_input: Input | None = None

    @abstractmethod
    def sources(self) -> dict[str, Any]:
        """By split. That of `train` may mark splits of its own."""

    @abstractmethod
    def to_predict(self) -> Any:
        """The source of the images to predict."""

    @property
    def input(self) -> Input:
        """The sources as they were read. That does not depend on the view, so `forget` leaves it."""
        if self._read_input is None:
            found = self._read_sources()
            if self.tests_everything and found.tables:
                found, whole = Input(found.where), found
                found.add("test", whole)
            found.want_only_its_images()
            _announce(found)
            self._read_input = found
        return self._read_input

    def _read_sources(self) -> Input:
        sources = {split: source for split, source in self.sources().items() if source is not None}
        request = replace(self._options, root=self.paths_root, classes=self.known_classes or None, decode=self._images)
        found = read(sources.pop("train"), request, self.label_names) if "train" in sources else Input("")
        for split, source in sources.items():
            other = read(source, replace(found.knowing(request), split=split), self.label_names)
            if split in found.tables:
                found.set_aside.append(f"{counted(len(found.tables[split]), f'{split} image')} of {found.where}")
            found.where = " and ".join(filter(None, (found.where, other.where)))
            found.add(split, other)
        return found

    @cached_property
    def _decoded(self) -> dict[Origin, Images]:
        return {}

    def _images(self, origin: Origin, training: SampleTable | None = None) -> Images:
        """Small images of one size, which a program holds, are kept as arrays."""
        if origin not in self._decoded:
            first = next(iter(self._decoded.values()), None)
            size = self._small_size(origin) if first is None else None if first.is_slow else first.view.size
            if size and isinstance(origin, Items):
                self._decoded[origin] = origin.as_array(size)
            else:
                self._decoded[origin] = self.photos(origin, None if training is None else training.positions)
        return self._decoded[origin]

    def _small_size(self, origin: Origin) -> tuple[int, int] | None:
        size = origin.small_size() if isinstance(origin, Items) and self.image_size is None else None
        return size if self.model_view is None or self.model_view.size == size else None

    @property
    def flips_by_default(self) -> bool:  # type: ignore[override]
        return self._corpus.images.is_slow

    def _corpus_of(self, split: str, classes: list[str] | None) -> Corpus | None:
        if (table := self.input.tables.get(split)) is None:
            return None
        corpus = corpus_of_table(table, self._images(table.origin, table if split == "train" else None), classes)
        corpus.set_aside = self.input.set_aside
        return corpus

    def load_train(self) -> Corpus:
        require(
            self.sources()["train"] is not None, f"{type(self).__name__} needs the option `train`: the images to learn"
        )
        corpus = self._corpus_of("train", None)
        require(corpus, f"{self.input.where} has no training images; see the options `splits` and `split_column`")
        assert corpus is not None
        return corpus

    def load_val(self, classes: list[str]) -> Corpus | None:
        return self._corpus_of("val", classes)

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [corpus] if (corpus := self._corpus_of("test", classes)) else []

    def predict_dataloader(self) -> Loader:
        source = self.to_predict()
        require(source is not None, f"{type(self).__name__} needs the option `predict`: the images to predict")
        found = read(source, replace(self._options, root=self.paths_root, labelled=False))
        table = found.held_out("test")
        announce(table.where, {"train": len(table.present())}, (), found.choices, found.set_aside)
        return self.whole_loader(corpus_of_table(table, self._images(table.origin), None))


def _announce(found: Input) -> None:
    present = {split: table.present() for split, table in found.tables.items()}
    if present:
        first = next(iter(present.values()))
        sizes = {split: len(table) for split, table in present.items()}
        announce(found.where, sizes, first.classes or first.names(), found.choices, found.set_aside)
