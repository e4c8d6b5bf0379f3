import math
from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.core.defaults import STEPS_FOR_PUBLISHED_WEIGHT
from lnoise.errors import require_range
from lnoise.functional.divergences import symmetric_kl
from lnoise.functional.losses import sample_losses
from lnoise.functional.selection import masked_mean, small_loss
from lnoise.methods.parts.small_loss import KnownRate

PUBLISHED_WEIGHT = 0.85


class JoCoR(KnownRate):
    """JoCoR (Wei et al., 2020): two networks share one loss that also makes them agree, and keep its smallest values.

    Paper: https://arxiv.org/abs/2003.02752

    Args:
        agreement_weight: lambda, the weight of the agreement; cross-entropy gets the rest. The authors use 0.9 on
            CIFAR-10 (0.65 at 80% noise) and 0.85 on CIFAR-100. By default 0.85, and in a run of under 15,000 steps
            less, by the square root of its length.
    """

    replayable = True
    network_count = 2

    def __init__(self, agreement_weight: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("agreement_weight", agreement_weight, 0, 1)
        self._agreement_weight = agreement_weight

    @property
    def agreement_weight(self) -> float:
        if self._agreement_weight is not None:
            return self._agreement_weight
        return PUBLISHED_WEIGHT * math.sqrt(min(1, self.epochs * self.batches_per_epoch / STEPS_FOR_PUBLISHED_WEIGHT))

    def findings(self) -> dict[str, Any]:
        return super().findings() | {"agreement_weight": self.agreement_weight}

    def step(self, batch: Batch) -> Tensor:
        first, second = self.member_logits(batch)
        fit = sample_losses(first, batch.labels) + sample_losses(second, batch.labels)
        joint = (1 - self.agreement_weight) * fit + self.agreement_weight * symmetric_kl(first, second)
        kept = small_loss(joint, self.drop_rate())
        self.keep(batch, kept)
        return masked_mean(joint, kept)
