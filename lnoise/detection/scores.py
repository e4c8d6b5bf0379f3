"""Accuracy over an evaluation pass."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


class Scores:
    """Running totals per class, kept on the device. Whole batches go in, so each sample counts once on any ranks."""

    def __init__(self, num_classes: int, device: torch.device) -> None:
        self._totals = torch.zeros(num_classes, 4, dtype=torch.float32, device=device)
        self._predicted = torch.zeros(num_classes, dtype=torch.float32, device=device)
        self._member_correct: Tensor | None = None

    def add(self, logits: Tensor, labels: Tensor) -> None:
        """Logits are N x C, or N x networks x C."""
        if logits.ndim == 3:
            correct = (logits.argmax(2) == labels[:, None]).float().mean(1).sum()
            self._member_correct = correct if self._member_correct is None else self._member_correct + correct
            logits = logits.mean(1)
        in_top_five = (logits.topk(min(5, logits.shape[1])).indices == labels[:, None]).any(1)
        losses = cross_entropy(logits, labels, reduction="none")
        columns = torch.ones_like(losses), losses, logits.argmax(1) == labels, in_top_five
        self._totals.index_add_(0, labels, torch.stack(columns, dim=1).float())
        self._predicted.index_add_(0, logits.argmax(1), columns[0].float())

    def class_sizes(self) -> tuple[Tensor, Tensor]:
        """How many samples have each label, and how many are predicted as each class."""
        return self._totals[:, 0].cpu().double(), self._predicted.cpu().double()

    @property
    def count(self) -> int:
        return int(self.class_sizes()[0].sum())

    @property
    def correct(self) -> int:
        return int(self._totals[:, 2].cpu().double().sum())

    @property
    def chance(self) -> float:
        """The accuracy of the same predictions, dealt out at random."""
        return float(torch.dot(*self.class_sizes())) / self.count**2

    def per_class(self) -> list[float | None]:
        return [correct / count if count else None for count, _, correct, _ in self._totals.tolist()]

    def summary(self, prefix: str) -> dict[str, float]:
        count, loss, correct, in_top_five = self._totals.cpu().double().sum(0).tolist()
        present = [accuracy for accuracy in self.per_class() if accuracy is not None]
        values = {"accuracy": correct / count, "loss": loss / count, "class_accuracy": sum(present) / len(present)}
        if self._member_correct is not None:
            values["member_accuracy"] = float(self._member_correct) / count
        if len(self._totals) > 5:
            values["top5_accuracy"] = in_top_five / count
        return {f"{prefix}_{name}": value for name, value in values.items()}
