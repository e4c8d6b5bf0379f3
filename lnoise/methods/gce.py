from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import generalised_cross_entropy
from lnoise.methods.base import Method


class GCE(Method):
    """Generalised cross-entropy (Zhang and Sabuncu, 2018).

    Paper: https://arxiv.org/abs/1805.07836

    Args:
        exponent: q. Near 0 the loss is cross-entropy; at 1 it is the absolute error.
    """

    replayable = True

    def __init__(self, exponent: float = 0.7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("exponent", exponent, 0.001, 1)
        self.exponent = exponent

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return generalised_cross_entropy(logits, batch.labels, self.exponent).mean()
