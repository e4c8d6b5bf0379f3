from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.methods.base import Method


class ELR(Method):
    """Early-learning regularisation (Liu et al., 2020): predictions are pulled towards their own running mean.

    Paper: https://arxiv.org/abs/2007.00151

    Args:
        momentum: beta, the share of the mean that is kept. The authors use 0.9 on CIFAR-100 and asymmetric noise.
        weight: lambda, the weight of the pull. The authors use 7 on CIFAR-100, and 1 on asymmetric CIFAR-10.
    """

    replayable = True

    def __init__(self, momentum: float = 0.7, weight: float = 3.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("momentum", momentum, 0, 1)
        require_range("weight", weight)
        self.momentum = momentum
        self.weight = weight

    def on_stage_start(self) -> None:
        self.bank.allocate("targets", self.num_classes)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        p = logits.softmax(1).clamp(1e-4, 1 - 1e-4)
        targets = self.bank["targets"][batch.index].lerp(
            p.detach() / p.detach().sum(1, keepdim=True), 1 - self.momentum
        )
        self.bank["targets"][batch.index] = targets
        return cross_entropy(logits, batch.labels) + self.weight * (1 - (targets * p).sum(1)).log().mean()
