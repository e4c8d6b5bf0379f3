"""What injected noise has done. It is for metrics alone; no method reads it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lnoise.core.feed import Feed

NO_CLASS = -1


@dataclass(frozen=True)
class Truth:
    """The true `labels`, and which samples are `corrupted`, by sample index."""

    labels: Tensor
    corrupted: Tensor
    expected_rate: float | None
    realised_rate: float

    @property
    def out_of_set(self) -> Tensor:
        return self.labels == NO_CLASS

    def to(self, device: torch.device) -> "Truth":
        return replace(self, labels=self.labels.to(device), corrupted=self.corrupted.to(device))

    def matrix(self, feed: Feed) -> Tensor:
        """For each given label of `feed`, the share of its images that is truly of each class."""
        index = feed.index.cpu()
        classes = len(feed.classes or ())
        given = feed.labels.cpu()[index]
        true = self.labels.cpu()[index]
        counts = (given * classes + true)[true != NO_CLASS].bincount(minlength=classes**2).view(classes, classes)
        return counts / given.bincount(minlength=classes).clamp(min=1)[:, None]


def truth_of(datamodule: object) -> Truth | None:
    return getattr(datamodule, "truth", None)
