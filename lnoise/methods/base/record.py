"""What every method notes in its bank while it trains."""

import torch
from torch import Tensor

from lnoise.core.bank import Bank
from lnoise.core.batch import Batch


class SampleRecord:
    """Each sample's predictions and selection, and an epoch's running figures."""

    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        bank.reserve("the base class", "belief", "correct", "kept", "loss_total", "epochs_done")

    def begin_stage(self, num_classes: int) -> None:
        bank = self.bank
        bank.pop("kept", None)
        bank.put("belief", bank.per_sample(num_classes))
        bank.put("correct", bank.per_sample(dtype=torch.bool))
        bank.put("loss_total", torch.zeros(2, device=bank.device))

    @property
    def belief(self) -> Tensor:
        """Samples x C: the sum of each sample's predictions in this stage."""
        return self.bank["belief"]

    @property
    def selects(self) -> bool:
        """Whether the method has said, in this stage, which samples it keeps."""
        return "kept" in self.bank

    @property
    def kept(self) -> Tensor:
        return self.bank["kept"]

    @property
    def loss_total(self) -> Tensor:
        """This epoch's sum of losses, and its count of samples."""
        return self.bank["loss_total"]

    @property
    def epochs_done(self) -> int:
        """Of all stages."""
        return int(self.bank.get("epochs_done", 0))

    def observe(self, batch: Batch, logits: Tensor, weights: Tensor | None) -> None:
        p = logits.detach().softmax(1)
        self.belief.index_add_(0, batch.index, p if weights is None else p * weights[:, None])
        self.bank["correct"][batch.index] = logits.argmax(1) == batch.labels

    def keep(self, batch: Batch, kept: Tensor) -> None:
        if not self.selects:
            self.bank.put("kept", self.bank.per_sample(fill=True, dtype=torch.bool))
        self.kept[batch.index] = kept

    def add_loss(self, loss: Tensor, samples: int) -> None:
        self.loss_total[0] += loss.detach() * samples
        self.loss_total[1] += samples

    def end_epoch(self, index: Tensor, epochs_done: int) -> dict[str, Tensor]:
        """Returns the epoch's figures, over the samples `index`."""
        total, count = self.loss_total
        figures = {"train_loss": total / count, "train_accuracy": self.bank["correct"][index].float().mean()}
        self.loss_total.zero_()
        self.bank.put("epochs_done", torch.tensor(epochs_done))
        return figures
