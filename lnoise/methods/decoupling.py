from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.functional.losses import sample_losses
from lnoise.functional.selection import masked_mean
from lnoise.methods.parts.warm_up import WarmingUp


class Decoupling(WarmingUp):
    """Decoupling (Malach and Shalev-Shwartz, 2017): two networks learn only from the samples on which they disagree.

    Paper: https://arxiv.org/abs/1706.02613
    """

    network_count = 2

    def is_starved(self) -> bool:
        # Networks that agree throughout have converged.
        return False

    def step(self, batch: Batch) -> Tensor:
        first, second = self.member_logits(batch)
        used = (first.argmax(1) != second.argmax(1)) | self.warming_up
        self.keep(batch, used)
        if not used.any():
            self.sit_out(*self.members)
        return masked_mean(sample_losses(first, batch.labels) + sample_losses(second, batch.labels), used)
