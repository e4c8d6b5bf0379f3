from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import reverse_cross_entropy, sample_losses
from lnoise.methods.base import Method


class SCE(Method):
    """Symmetric cross-entropy (Wang et al., 2019). The defaults are CIFAR-10's; CIFAR-100 takes 6 and 0.1.

    Paper: https://arxiv.org/abs/1908.06112

    Args:
        forward_weight: alpha, the weight of cross-entropy.
        reverse_weight: beta, the weight of reverse cross-entropy.
    """

    replayable = True

    def __init__(self, forward_weight: float = 0.1, reverse_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("forward_weight", forward_weight)
        require_range("reverse_weight", reverse_weight)
        self.forward_weight = forward_weight
        self.reverse_weight = reverse_weight

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        forward = sample_losses(logits, batch.labels)
        reverse = reverse_cross_entropy(logits, batch.labels)
        return (self.forward_weight * forward + self.reverse_weight * reverse).mean()
