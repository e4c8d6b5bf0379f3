"""Labelled features, in an order that only their content decides, and read a part at a time to spare memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

ROWS_AT_ONCE = 4096
ROWS_FOR_AXES = 20_000

# From N row numbers to N x anything.
Rows = Callable[[Tensor], Tensor]


def parts(count: int) -> tuple[Tensor, ...]:
    return torch.arange(count).split(ROWS_AT_ONCE)


def in_parts(work: Callable[[Tensor], Any], count: int) -> Any:
    """What `work` gives for all of `count` rows: a tensor, or a tuple of tensors and Nones."""
    found = [work(rows) for rows in parts(count)]
    if isinstance(found[0], Tensor):
        return torch.cat(found)
    return tuple(None if each[0] is None else torch.cat(each) for each in zip(*found, strict=True))


class Points:
    """From N x D features. The order is as good as random, so the first rows are a fair sample.

    Attributes:
        order: The input's row at each place.
        places: The place of each of the input's rows.
        identical: A number for each place, which those with the very same features share.
    """

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self._features = features.float()
        factors = torch.randint(2**62, features.shape[1:], generator=torch.Generator().manual_seed(0)) * 2 + 1
        hashes = in_parts(lambda rows: (self._features[rows].view(torch.int32) * factors).sum(1), len(labels))
        self.order = torch.from_numpy(np.lexsort((labels.numpy(), hashes.numpy())))
        self.places = self.order.argsort()
        self.identical = hashes[self.order].unique_consecutive(return_inverse=True)[1]
        self._mean = torch.stack([self.unit(rows).sum(0) for rows in parts(len(labels))]).sum(0) / len(labels)

    def __len__(self) -> int:
        return len(self.order)

    def unit(self, rows: Tensor) -> Tensor:
        return normalize(self._features[self.order[rows]])

    def about_mean(self, rows: Tensor) -> Tensor:
        return self.unit(rows) - self._mean

    def centred(self, max_dimensions: int) -> Rows:
        """Unit vectors about the mean direction, on the leading principal axes if there are too many dimensions."""
        if len(self._mean) <= max_dimensions:
            return lambda rows: normalize(self.about_mean(rows))
        sample = self.about_mean(torch.arange(min(len(self), ROWS_FOR_AXES)))
        if len(sample) < sample.shape[1]:
            axes = torch.linalg.svd(sample, full_matrices=False).Vh[:max_dimensions].T
        else:
            axes = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, -max_dimensions:]
        return lambda rows: normalize(self.about_mean(rows) @ axes)
