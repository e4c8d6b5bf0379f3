from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import normalised_cross_entropy, reverse_cross_entropy
from lnoise.methods.base import Method


class NCERCE(Method):
    """Normalised plus reverse cross-entropy (Ma et al., 2020). The defaults are CIFAR-10's; CIFAR-100 takes 10 and 0.1.

    Paper: https://arxiv.org/abs/2006.13554

    Args:
        normalised_weight: alpha, the weight of normalised cross-entropy.
        reverse_weight: beta, the weight of reverse cross-entropy.
    """

    replayable = True

    def __init__(self, normalised_weight: float = 1.0, reverse_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("normalised_weight", normalised_weight)
        require_range("reverse_weight", reverse_weight)
        self.normalised_weight = normalised_weight
        self.reverse_weight = reverse_weight

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        active = normalised_cross_entropy(logits, batch.labels)
        passive = reverse_cross_entropy(logits, batch.labels)
        return (self.normalised_weight * active + self.reverse_weight * passive).mean()
