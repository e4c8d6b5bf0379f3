import math
from typing import Any

import torch
from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import sample_losses
from lnoise.functional.schedules import share_of
from lnoise.functional.selection import masked_mean, ranks_of
from lnoise.methods.parts.history import History
from lnoise.methods.parts.small_loss import NeedsRate
from lnoise.methods.parts.warm_up import WarmingUp

NONE = -1


class SELFIE(WarmingUp, NeedsRate):
    """SELFIE (Song et al., 2019): small-loss selection, plus the samples that are predicted alike epoch after epoch.

    Those are refurbished: they take the predicted class, and keep it when training restarts.

    Paper: https://proceedings.mlr.press/v97/song19b.html

    Args:
        uncertainty: epsilon. A sample is refurbished if the entropy of its history is at most this share of ln C.
        history_epochs: q, the length of the history. By default 15% of the run, from 3 to 15.
        restarts: How many whole trainings come before the final one.
    """

    replayable = True
    published_warm_up = 25

    def __init__(
        self, uncertainty: float = 0.05, history_epochs: int | None = None, restarts: int = 2, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_range("history_epochs", history_epochs, 1)
        require_range("restarts", restarts)
        require_range("uncertainty", uncertainty, 0, 1)
        self.uncertainty = uncertainty
        self.history_epochs = history_epochs
        self.restarts = restarts
        self.history = History(self)

    def earlier_stages(self, epochs: int) -> list[int]:
        return [epochs] * self.restarts

    def on_stage_start(self) -> None:
        if self.stage == 0:
            self.bank.allocate("refurbished", fill=NONE, dtype=torch.long)
        unrefurbished = 1 - (self.bank["refurbished"] != NONE).sum() / len(self.feed.index)
        self.bank["drop_rate"] = unrefurbished.clamp(max=self.noise_rate)
        self.history.reset(self.history_epochs or min(15, max(3, share_of(self.epochs, 0.15))), classes_only=True)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        refurbished = self.bank["refurbished"][batch.index]
        used = torch.ones_like(batch.labels, dtype=torch.bool)
        if not self.warming_up:
            shares = self.history.mean(batch.index)
            is_steady = torch.special.entr(shares).sum(1) <= self.uncertainty * math.log(self.num_classes)
            refurbished = shares.argmax(1).where(is_steady & self.history.is_full(batch.index), refurbished)
            self.bank["refurbished"][batch.index] = refurbished
            count = ((1 - self.bank["drop_rate"]) * len(batch) - 1e-4).ceil()
            used = (refurbished != NONE) | (ranks_of(sample_losses(logits, batch.labels)) < count)
        labels = refurbished.where(refurbished != NONE, batch.labels)
        self.history.add(batch.index, logits)
        self.keep(batch, used & (labels == batch.labels))
        return masked_mean(sample_losses(logits, labels), used)
