from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.functional.divergences import soft_cross_entropy
from lnoise.methods.parts.soft_targets import SoftTargets


class SELC(SoftTargets):
    """Self-ensemble label correction (Lu and He, 2022): train on a running mean of the label and past predictions.

    Paper: https://arxiv.org/abs/2205.01156
    """

    replayable = True

    published_warm_up = 30
    warm_up_share = 0.15

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return soft_cross_entropy(logits, self.updated_targets(logits, batch)).mean()
