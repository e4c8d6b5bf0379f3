from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.methods.parts.history import History
from lnoise.methods.parts.warm_up import WarmingUp


class PLC(WarmingUp):
    """Progressive label correction (Zhang et al., 2021): relabel where the network is sure, and lower the bar slowly.

    Paper: https://arxiv.org/abs/2103.07756

    Args:
        threshold: delta at the start. A label changes if its probability is below this share of the largest.
        threshold_step: What delta rises by, up to 0.9, after an epoch that changed under 0.1% of the labels.
        history_epochs: How many epochs' predictions are averaged.
    """

    replayable = True
    published_warm_up = 8

    def __init__(
        self, threshold: float = 0.3, threshold_step: float = 0.1, history_epochs: int = 5, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_range("threshold", threshold, 0, 1)
        require_range("history_epochs", history_epochs, 1)
        require_range("threshold_step", threshold_step, 0, 1)
        self.threshold = threshold
        self.threshold_step = threshold_step
        self.history_epochs = history_epochs
        self.history = History(self)

    def on_stage_start(self) -> None:
        self.bank["labels"] = self.given_labels.clone()
        self.bank["threshold"] = torch.tensor(self.threshold, device=self.device)
        self.history.reset(self.history_epochs)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        labels = self.bank["labels"][batch.index]
        self.history.add(batch.index, logits)
        self.keep(batch, labels == batch.labels)
        return cross_entropy(logits, labels)

    def on_epoch_trained(self) -> None:
        if self.warming_up:
            return
        bank = self.bank
        means = self.history.mean()
        largest, predicted = means.max(1)
        changes = means.gather(1, bank["labels"][:, None])[:, 0] < bank["threshold"] * largest
        bank["labels"] = predicted.where(changes, bank["labels"])
        if changes.sum() < 0.001 * len(self.feed.index):
            bank["threshold"] = (bank["threshold"] + self.threshold_step).clamp(max=0.9)
