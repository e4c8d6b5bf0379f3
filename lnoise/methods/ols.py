from typing import Any

import torch
from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import soft_label_losses
from lnoise.functional.soft_labels import collect_predictions, next_soft_labels
from lnoise.methods.base import Method
from lnoise.report.sections import Section, soft_label_matrix


class OLS(Method):
    """Online label smoothing (Zhang et al., 2021): a class's soft label is its last epoch's mean correct prediction.

    Paper: https://arxiv.org/abs/2011.12562

    Args:
        soft_weight: The weight of the soft-label loss; cross-entropy gets the rest.
    """

    replayable = True

    def __init__(self, soft_weight: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("soft_weight", soft_weight, 0, 1)
        self.soft_weight = soft_weight

    def on_stage_start(self) -> None:
        self.bank["soft_labels"] = torch.zeros(self.num_classes, self.num_classes, device=self.device)
        self.bank["prediction_sums"] = torch.zeros_like(self.bank["soft_labels"])

    def on_epoch_trained(self) -> None:
        # With no earlier table to fall back on, a class with no correct prediction becomes uniform.
        sums = self.bank["prediction_sums"]
        self.bank["soft_labels"] = next_soft_labels(torch.zeros_like(sums), sums, momentum=0)
        sums.zero_()

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        collect_predictions(self.bank["prediction_sums"], logits.detach().softmax(1), batch.labels)
        return soft_label_losses(logits, batch.labels, self.bank["soft_labels"], self.soft_weight).mean()

    def report_sections(self) -> list[Section]:
        return [soft_label_matrix(self.bank["soft_labels"])]
