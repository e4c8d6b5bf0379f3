import math
from typing import Any

from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.losses import sample_losses
from lnoise.methods.base import Method


class Forward(Method):
    """Forward correction (Patrini et al., 2017): estimate the transition matrix T, then train afresh through it.

    Paper: https://arxiv.org/abs/1609.03683

    Args:
        estimate_epochs: The length of the plain training that T is estimated from. By default a quarter of the run,
            since a network that has memorised the labels gives the identity.
        anchor_percentile: A class's anchor is the image with its highest probability below this percentile. 100 takes
            the highest of all, as the paper does on CIFAR-100.
    """

    replayable = True

    def __init__(self, estimate_epochs: int | None = None, anchor_percentile: float = 97, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("estimate_epochs", estimate_epochs, 1)
        require_range("anchor_percentile", anchor_percentile, 0, 100)
        self.estimate_epochs = estimate_epochs
        self.anchor_percentile = anchor_percentile

    def earlier_stages(self, epochs: int) -> list[int]:
        return [self.estimate_epochs or max(2, round(epochs / 4))]

    def on_stage_start(self) -> None:
        self.bank.take("transition")

    def on_stage_end(self) -> None:
        if not self.in_final_stage:
            self.bank["transition"] = estimate_transition(self.logits_of(self.feed).softmax(1), self.anchor_percentile)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        if not self.in_final_stage:
            return sample_losses(logits, batch.labels).mean()
        log_columns = self.bank["transition"].T[batch.labels].clamp(min=1e-12).log()
        return -(logits.log_softmax(1) + log_columns).logsumexp(1).mean()

    @property
    def has_estimate(self) -> bool:
        return "transition" in self.bank

    def findings(self) -> dict[str, Any]:
        return {"transition_matrix": self.bank["transition"].tolist()} if self.has_estimate else {}


def estimate_transition(probabilities: Tensor, percentile: float) -> Tensor:
    """C x C from N x C. T[i, j] = P(given j | true i): the prediction for an image that is surely of class i."""
    candidates = probabilities
    if percentile < 100:
        place = math.ceil(percentile / 100 * (len(probabilities) - 1))
        candidates = probabilities.where(probabilities < probabilities.kthvalue(place + 1, dim=0).values, -1)
    return probabilities[candidates.argmax(0)]
