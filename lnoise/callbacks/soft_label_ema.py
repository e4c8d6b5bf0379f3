from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from lnoise.bank import Bank
from lnoise.errors import require_range


class SoftLabelEMA(Callback):
    """Turns each epoch's correct predictions into the classes' soft labels (GRIP's Eq. 2 and 3).

    They are in the method's `bank["soft_labels"]`, one class to a row.

    Args:
        momentum: m, the share of a soft label that carries over to the next epoch.
    """

    def __init__(self, momentum: float = 0.5) -> None:
        require_range("momentum", momentum, 0, 1)
        self.momentum = momentum

    def on_train_epoch_start(self, trainer: Trainer, method: Any) -> None:
        zeros = torch.zeros(method.num_classes, method.num_classes, device=method.device)
        method.bank["prediction_sums"] = zeros
        if method.epoch == 0:
            method.bank["soft_labels"] = zeros.clone()

    def on_train_epoch_end(self, trainer: Trainer, method: Any) -> None:
        bank = method.bank
        bank["soft_labels"] = next_soft_labels(bank["soft_labels"], bank["prediction_sums"], self.momentum)
        if getattr(method, "warming_up", False):
            bank["warm_soft_labels"] = bank["soft_labels"].clone()


def collect_predictions(bank: Bank, probabilities: Tensor, labels: Tensor) -> None:
    """Add the predictions that agree with their labels to this epoch's sums."""
    bank["prediction_sums"].index_add_(0, labels, probabilities * (probabilities.argmax(1) == labels)[:, None])


def next_soft_labels(previous: Tensor, sums: Tensor, momentum: float) -> Tensor:
    """A class with no correct prediction keeps its row, or is uniform if it has none yet."""
    totals, has_previous = sums.sum(1, keepdim=True), previous.sum(1, keepdim=True) > 0
    current = torch.where(totals > 0, sums / totals, torch.where(has_previous, previous, 1 / len(sums)))
    return torch.where(has_previous, momentum * previous + (1 - momentum) * current, current)
