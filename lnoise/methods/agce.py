from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import asymmetric_generalised_cross_entropy, normalised_cross_entropy
from lnoise.methods.base import Method


class AGCE(Method):
    """Asymmetric generalised cross-entropy (Zhou et al., 2021), alone or with normalised cross-entropy.

    Paper: https://arxiv.org/abs/2106.03110

    Args:
        offset: a.
        exponent: q.
        weight: beta, the weight of this loss.
        normalised_weight: alpha, the weight of normalised cross-entropy.
    """

    replayable = True

    def __init__(
        self,
        offset: float = 0.6,
        exponent: float = 0.6,
        weight: float = 1.0,
        normalised_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("offset", offset, 0.001)
        require_range("exponent", exponent, 0.001)
        require_range("weight", weight)
        require_range("normalised_weight", normalised_weight)
        self.offset = offset
        self.exponent = exponent
        self.weight = weight
        self.normalised_weight = normalised_weight

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        asymmetric = asymmetric_generalised_cross_entropy(logits, batch.labels, self.offset, self.exponent)
        return (
            self.weight * asymmetric + self.normalised_weight * normalised_cross_entropy(logits, batch.labels)
        ).mean()
