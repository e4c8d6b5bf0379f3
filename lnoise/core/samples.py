"""The samples of a fit or an audit, as one table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lnoise.core.feed import Labelled

Part = TypeVar("Part", bound=Labelled, covariant=True)


class Samples(Generic[Part]):
    """The training input, which is what gets judged, and the sets that came with it.

    Attributes:
        parts: The training input by split: `train`, and `val` if that was split off from it.
        others: The validation and test sets that came with it, by split.
    """

    def __init__(self, train: Part, validation: Part | None, tests: Sequence[Part], classes: list[str]) -> None:
        self.train = train
        self.classes = classes
        self.parts = {"train": train}
        self.others: dict[str, Part] = {}
        # A user's own validation loader numbers its samples by itself, so it is neither.
        if validation is not None and validation.classes is not None:
            (self.parts if validation.is_split_from(train) else self.others)["val"] = validation
        if tests:
            self.others["test"] = tests[0]

    @cached_property
    def labels(self) -> Tensor:
        """N, on the CPU: the given labels of `rows`."""
        return torch.cat([part.labels[part.index].cpu() for part in self.parts.values()])

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The `split`, `index`, `path` and `label` of each sample of `parts`, in their order."""
        return pd.concat([self._rows_of(part, split) for split, part in self.parts.items()], ignore_index=True)

    @cached_property
    def other_rows(self) -> dict[str, pd.DataFrame]:
        """The same for each of `others`."""
        return {split: self._rows_of(part, split) for split, part in self.others.items()}

    def _rows_of(self, part: Labelled, split: str) -> pd.DataFrame:
        names = np.array(self.classes, dtype=object)[part.labels[part.index].cpu().numpy()]
        return pd.DataFrame({"split": split, "index": part.index.cpu().numpy(), "path": part.paths(), "label": names})
