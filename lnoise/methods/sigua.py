from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import sample_losses
from lnoise.functional.selection import keep_count, masked_mean, ranks_of
from lnoise.methods.parts.small_loss import KnownRate


class SIGUA(KnownRate):
    """SIGUA (Han et al., 2020): descend on the small losses, and gently ascend on the next ones to forget them.

    Paper: https://arxiv.org/abs/1809.11008

    Args:
        ascent_weight: gamma, the weight of the ascent.
        bad_share: rho, the share of the dropped samples that is ascended on. The very largest losses are ignored.
    """

    replayable = True

    def __init__(self, ascent_weight: float = 0.01, bad_share: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("bad_share", bad_share, 0, 1)
        require_range("ascent_weight", ascent_weight)
        self.ascent_weight = ascent_weight
        self.bad_share = bad_share

    def step(self, batch: Batch) -> Tensor:
        losses = sample_losses(self.member_logits(batch)[0], batch.labels)
        places = ranks_of(losses)
        good_count = keep_count(len(batch), self.drop_rate())
        good = places < good_count
        bad = ~good & (places < good_count + keep_count(len(batch) - good_count, 1 - self.bad_share))
        self.keep(batch, good)
        return masked_mean(losses, good) - self.ascent_weight * masked_mean(losses, bad)
