from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import sample_losses
from lnoise.functional.selection import small_loss_within
from lnoise.methods.parts.small_loss import KnownRate
from lnoise.methods.parts.warm_up import WarmingUp


class CoTeachingPlus(WarmingUp, KnownRate):
    """Co-teaching+ (Yu et al., 2019): Co-teaching within the samples on which the two networks disagree.

    The warm-up is plain Co-teaching.

    Paper: https://arxiv.org/abs/1901.04215

    Args:
        fallback_steps: For this many batches, one with no disagreement is used whole. Later ones are skipped.
    """

    network_count = 2
    published_warm_up = 20

    def __init__(self, fallback_steps: int = 5000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("fallback_steps", fallback_steps)
        self.fallback_steps = fallback_steps

    def step(self, batch: Batch) -> Tensor:
        if self.warming_up:
            return super().step(batch)
        logits = self.member_logits(batch)
        disagree = logits[0].argmax(1) != logits[1].argmax(1)
        losses = [sample_losses(own, batch.labels) for own in logits]
        if disagree.any():
            kept = [small_loss_within(own, disagree, self.drop_rate()) for own in losses]
            kept = [mask.where(mask.any(), disagree) for mask in kept]
        else:
            is_early = self.epoch * self.batches_per_epoch + self.batch_number < self.fallback_steps
            kept = [disagree | is_early] * 2
            self.sit_out(*() if is_early else self.members)
        return self.exchange(batch, losses, kept)
