"""Soft labels that are learnt for each class, as in GRIP and online label smoothing."""

import torch
from torch import Tensor


def collect_predictions(sums: Tensor, probabilities: Tensor, labels: Tensor) -> None:
    """Add those of the N x C predictions that agree with their labels to their classes' rows of the C x C `sums`."""
    sums.index_add_(0, labels, probabilities * (probabilities.argmax(1) == labels)[:, None])


def next_soft_labels(previous: Tensor, sums: Tensor, momentum: float) -> Tensor:
    """All C x C. A class with no correct prediction keeps its row, or is uniform if it has none yet."""
    totals = sums.sum(1, keepdim=True)
    has_previous = previous.sum(1, keepdim=True) > 0
    current = torch.where(totals > 0, sums / totals, torch.where(has_previous, previous, 1 / len(sums)))
    return torch.where(has_previous, momentum * previous + (1 - momentum) * current, current)
