from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.functional.losses import sample_losses
from lnoise.functional.selection import small_loss_within
from lnoise.methods.parts.small_loss import KnownRate


class PeerLearning(KnownRate):
    """Peer-learning (Sun et al., 2021): two networks keep every disagreement, and the other's small-loss agreements.

    Paper: https://arxiv.org/abs/2108.02399
    """

    replayable = True
    network_count = 2

    def step(self, batch: Batch) -> Tensor:
        logits = self.member_logits(batch)
        agree = logits[0].argmax(1) == logits[1].argmax(1)
        losses = [sample_losses(own, batch.labels) for own in logits]
        return self.exchange(
            batch, losses, [~agree | small_loss_within(own, agree, self.drop_rate()) for own in losses]
        )
