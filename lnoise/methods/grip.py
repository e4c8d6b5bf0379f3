from typing import Any, Literal

import torch
from torch import Tensor

from lnoise.callbacks import SoftLabelEMA
from lnoise.callbacks.phase import Phases
from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.divergences import entropy, jensen_shannon
from lnoise.functional.losses import soft_label_losses
from lnoise.functional.selection import masked_mean, moments, spread_threshold
from lnoise.functional.soft_labels import collect_predictions
from lnoise.methods.parts.warm_up import WarmingUp


class GRIP(WarmingUp):
    """Group Regularisation and Instance Purification (Cai et al., 2024). It needs no noise rate.

    Each class has a soft label: the running mean of its correct predictions. It regularises the loss, and samples whose
    predictions are far from it are relabelled or discarded, once the warm-up (t_m) is over.

    Paper: https://arxiv.org/abs/2403.15694

    Args:
        soft_weight: w, the weight of the soft-label loss; cross-entropy gets the rest. 0 turns it off.
        entropy_weight: gamma, the weight of the entropy bonus. 0 turns it off.
        momentum: m, the share of a soft label that carries over to the next epoch. 0 turns the average off.
        deviations: alpha. Samples more than this many standard deviations above the mean divergence are noisy.
        deviation_ramp_epochs: The epochs over which alpha falls from 1 to its value. By default half the warm-up.
        relabel_threshold: tau. A noisy sample this close to its predicted class's soft label takes that class.
        select: Whether to select at all.
        relabel: Whether to relabel.
        entropy_on_discarded: Whether discarded samples still get the entropy bonus.
        label_smoothing: Use labels smoothed by this much in place of the learnt soft labels.
        criterion: What samples are selected by: the Jensen-Shannon divergence, or the cross-entropy loss.
        per_batch: Take the threshold from each batch, not from the whole training set.
        min_agreement: A batch is relabelled only if the network predicts this share of its kept labels. A weaker one
            would take its own guesses for labels, and lose whole classes. 0 is the paper's rule.
    """

    replayable = True

    def __init__(
        self,
        soft_weight: float = 0.5,
        entropy_weight: float = 0.5,
        momentum: float = 0.5,
        deviations: float = 0.5,
        deviation_ramp_epochs: int | None = None,
        relabel_threshold: float = 0.04,
        select: bool = True,
        relabel: bool = True,
        entropy_on_discarded: bool = True,
        label_smoothing: float | None = None,
        criterion: Literal["js", "loss"] = "js",
        per_batch: bool = False,
        min_agreement: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("soft_weight", soft_weight, 0, 1)
        require_range("entropy_weight", entropy_weight)
        require_range("deviation_ramp_epochs", deviation_ramp_epochs)
        require_range("relabel_threshold", relabel_threshold, 0, 1)
        require_range("min_agreement", min_agreement, 0, 1)
        require_range("label_smoothing", label_smoothing, 0, 1)
        require_range("momentum", momentum, 0, 1)
        require_range("deviations", deviations, -1, 10)
        self.soft_weight = soft_weight
        self.entropy_weight = entropy_weight
        self.momentum = momentum
        self.deviations = deviations
        self.deviation_ramp_epochs = deviation_ramp_epochs
        self.relabel_threshold = relabel_threshold
        self.select = select
        self.relabel = relabel
        self.entropy_on_discarded = entropy_on_discarded
        self.label_smoothing = label_smoothing
        self.criterion = criterion
        self.per_batch = per_batch
        self.min_agreement = min_agreement

    def phases(self) -> Phases:
        return super().phases() | {SoftLabelEMA: {"momentum": self.momentum}}

    def on_stage_start(self) -> None:
        self.bank.allocate("distance", fill=torch.nan)
        self.bank["moments"] = moments(self.bank["distance"])

    @property
    def soft_labels(self) -> Tensor:
        """S, with the soft label of class c in row c. All zeros in the first epoch."""
        if self.label_smoothing is None:
            return self.bank["soft_labels"]
        one_hot = torch.eye(self.num_classes, device=self.device)
        return (1 - self.label_smoothing) * one_hot + self.label_smoothing / self.num_classes

    @property
    def alpha(self) -> float:
        ramp = self.warm_up_epochs / 2 if self.deviation_ramp_epochs is None else self.deviation_ramp_epochs
        since = max(0, self.epoch - self.warm_up_epochs)
        return self.deviations + (1 - self.deviations) * (1 - since / ramp if since < ramp else 0)

    def distance(self, p: Tensor, labels: Tensor) -> Tensor:
        """Eq. 7."""
        if self.criterion == "loss":
            return -p.gather(1, labels[:, None])[:, 0].clamp(min=1e-30).log()
        return jensen_shannon(p, self.soft_labels[labels])

    def _record(self, distance: Tensor, index: Tensor) -> None:
        self.bank["moments"] += moments(distance) - moments(self.bank["distance"][index])
        self.bank["distance"][index] = distance

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        p = logits.detach().softmax(1)
        labels = batch.labels
        distance = self.distance(p, labels)
        kept = torch.ones_like(labels, dtype=torch.bool)
        # Eq. 2 and 8 see the given labels alone. Fed with its own new labels, relabelling would run away.
        collect_predictions(self.bank["prediction_sums"], p, labels)
        if self.epoch > 0:
            self._record(distance, batch.index)
        if self.select and not self.warming_up and self.epoch > 0:
            # Eq. 8. As in the authors' code it moves with every batch: fixed for an epoch, training swings.
            threshold = spread_threshold(moments(distance) if self.per_batch else self.bank["moments"], self.alpha)
            kept = distance <= threshold  # Eq. 9
            if self.relabel:
                predicted = p.argmax(1)
                is_near = jensen_shannon(p, self.soft_labels[predicted]) <= self.relabel_threshold  # Eq. 10
                is_able = masked_mean((predicted == labels).float(), kept) >= self.min_agreement
                revised = ~kept & is_near & is_able  # Eq. 11
                labels = predicted.where(revised, labels)
                kept = kept | revised
        self.keep(batch, kept & (labels == batch.labels))
        fit = masked_mean(soft_label_losses(logits, labels, self.soft_labels, self.soft_weight), kept)
        return fit - self.entropy_weight * masked_mean(entropy(logits), kept | self.entropy_on_discarded)  # Eq. 6

    def rejects(self, beliefs: Tensor, labels: Tensor) -> Tensor:
        """Far from the soft label by Eq. 9, and believed to be of another class. Eq. 9 alone rejects on clean data."""
        distance = self.distance(beliefs, labels)
        return (distance > spread_threshold(moments(distance), self.deviations)) & super().rejects(beliefs, labels)
