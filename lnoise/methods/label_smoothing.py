from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.methods.base import Method


class LabelSmoothing(Method):
    """Label smoothing (Szegedy et al., 2016).

    Paper: https://arxiv.org/abs/1512.00567

    Args:
        smoothing: epsilon, the share of a label that is spread evenly over all classes.
    """

    replayable = True

    def __init__(self, smoothing: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("smoothing", smoothing, 0, 1)
        self.smoothing = smoothing

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return cross_entropy(logits, batch.labels, label_smoothing=self.smoothing)
