from typing import Any

from torch import Tensor
from torch.nn.functional import one_hot

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.methods.parts.warm_up import WarmingUp


class SoftTargets(WarmingUp):
    """Each sample's target starts as its label and, after the warm-up, drifts towards its predictions.

    Args:
        momentum: The share of a target that carries over to the next epoch.
    """

    def __init__(self, momentum: float = 0.9, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("momentum", momentum, 0, 1)
        self.momentum = momentum

    def on_stage_start(self) -> None:
        self.bank["targets"] = one_hot(self.given_labels, self.num_classes).float()

    def updated_targets(self, logits: Tensor, batch: Batch) -> Tensor:
        targets = self.bank["targets"][batch.index]
        if not self.warming_up:
            targets = self.momentum * targets + (1 - self.momentum) * logits.detach().softmax(1)
            self.bank["targets"][batch.index] = targets
        return targets
