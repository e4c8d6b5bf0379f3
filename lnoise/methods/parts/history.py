import torch
from torch import Tensor

from lnoise.methods.base import Method


class History:
    """Each sample's predictions in the last few epochs, kept in a method's bank."""

    def __init__(self, method: Method) -> None:
        self.method = method

    def reset(self, length: int, classes_only: bool = False) -> None:
        """Keep probabilities or, with `classes_only`, predicted classes."""
        if classes_only:
            self.method.bank.allocate("history", length, fill=-1, dtype=torch.int32)
        else:
            self.method.bank.allocate("history", length, self.method.num_classes, dtype=torch.float16)

    def add(self, index: Tensor, logits: Tensor) -> None:
        table = self.method.bank["history"]
        logits = logits.detach()
        prediction = logits.argmax(1) if table.ndim == 2 else logits.softmax(1)
        table[index, self.method.epoch % table.shape[1]] = prediction.to(table.dtype)

    def is_full(self, index: Tensor) -> Tensor:
        """For a history of classes: whether each sample has one for every epoch."""
        return (self.method.bank["history"][index] >= 0).all(1)

    def mean(self, index: Tensor | slice = slice(None)) -> Tensor:
        """The mean prediction, or the share of each predicted class. Zeros for a sample with no history."""
        rows = self.method.bank["history"][index]
        if rows.ndim == 2:
            rows = rows[..., None] == torch.arange(self.method.num_classes, device=rows.device)
        total = rows.sum(1, dtype=torch.float32)
        return total / total.sum(1, keepdim=True).clamp(min=1e-6)
