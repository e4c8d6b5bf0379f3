from torch import Tensor
from torch.nn.functional import cross_entropy

from lnoise.core.batch import Batch
from lnoise.methods.base import Method


class CrossEntropy(Method):
    """Plain training that trusts every label."""

    replayable = True

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return cross_entropy(logits, batch.labels)
