from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.functional.divergences import soft_cross_entropy
from lnoise.methods.parts.soft_targets import SoftTargets


class SelfAdaptive(SoftTargets):
    """Self-adaptive training (Huang et al., 2020): running-mean targets, each weighted by its confidence.

    Paper: https://arxiv.org/abs/2002.10319
    """

    replayable = True

    published_warm_up = 60
    warm_up_share = 0.3

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        targets = self.updated_targets(logits, batch)
        weights = targets.amax(1)
        return (weights * soft_cross_entropy(logits, targets)).sum() / weights.sum()
