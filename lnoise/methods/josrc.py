import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.divergences import jensen_shannon, soft_cross_entropy, symmetric_kl
from lnoise.functional.losses import safe_smoothing, smoothed_labels
from lnoise.functional.selection import masked_mean
from lnoise.methods.parts.teacher import Teacher
from lnoise.methods.parts.warm_up import WarmingUp


class JoSRC(WarmingUp):
    """Jo-SRC (Yao et al., 2021): sort samples into clean, in-distribution and out-of-distribution by two views.

    It needs augmentation, or its two views are the same and nothing is out of distribution.

    Paper: https://arxiv.org/abs/2103.13029

    Args:
        smoothing: epsilon, the share of a label that goes to the other classes. By default 0.6, less below ten classes.
        clean_threshold: tau_c. After the warm-up, a sample is clean if 1 - JS(prediction, smoothed label) reaches this.
            By default a little under a uniform prediction's score, which gives the authors' 0.75 at 80 classes.
        final_threshold: What the threshold rises to by the end. By default the authors' 0.95 from 50 classes up. With
            fewer that keeps too little, so it is a uniform prediction's score.
        consistency_weight: a, the weight of the views' consistency; the fit gets the rest.
        teacher_decay: The share of the teacher's weights that carries over in each step.
    """

    def __init__(
        self,
        smoothing: float | None = None,
        clean_threshold: float | None = None,
        final_threshold: float | None = None,
        consistency_weight: float = 0.5,
        teacher_decay: float = 0.99,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("smoothing", smoothing, 0, 1)
        require_range("consistency_weight", consistency_weight, 0, 1)
        require_range("clean_threshold", clean_threshold, 0, 1)
        require_range("final_threshold", final_threshold, 0, 1)
        self.smoothing = smoothing
        self.thresholds = (clean_threshold, final_threshold)
        self.consistency_weight = consistency_weight
        self.teacher = Teacher(self, teacher_decay)

    @property
    def epsilon(self) -> float:
        return safe_smoothing(0.6, self.num_classes) if self.smoothing is None else self.smoothing

    def threshold(self) -> float:
        gap = _gap_to_uniform(self.num_classes, self.epsilon)
        defaults = 1 - 1.25 * gap, 0.95 if self.num_classes >= 50 else 1 - gap
        start, end = (usual if given is None else given for given, usual in zip(self.thresholds, defaults, strict=True))
        if self.warming_up:
            return start * self.epoch / self.warm_up_epochs
        return start + (end - start) * (self.epoch - self.warm_up_epochs) / (self.epochs - self.warm_up_epochs)

    def step(self, batch: Batch) -> Tensor:
        self.teacher.follow()
        other_view = self.view_of(batch.index, 1)
        first = self.member_logits(batch)[0]
        second = other_view.through(self.network)
        targets = smoothed_labels(batch.labels, self.num_classes, self.epsilon)
        clean = 1 - jensen_shannon(first.detach().softmax(1), targets) >= self.threshold()
        self.keep(batch, clean)
        if self.warming_up:
            return masked_mean(soft_cross_entropy(first, targets) + soft_cross_entropy(second, targets), clean)
        with torch.no_grad():
            views = (batch, other_view)
            taught = torch.stack([view.through(self.teacher.network).softmax(1) for view in views]).sum(0) / 2
        outside = ~clean & (first.argmax(1) != second.argmax(1))
        targets = targets.where(clean[:, None], taught.where(~outside[:, None], (taught / 10).softmax(1)))
        fit = soft_cross_entropy(first, targets) + soft_cross_entropy(second, targets)
        consistency = torch.where(outside, -1, 1) * symmetric_kl(first, second) / math.log(2)
        return ((1 - self.consistency_weight) * fit + self.consistency_weight * consistency).mean()


@cache
def _gap_to_uniform(num_classes: int, smoothing: float) -> float:
    """The divergence between a smoothed label and a uniform prediction."""
    target = smoothed_labels(torch.zeros(1, dtype=torch.long), num_classes, smoothing)
    return float(jensen_shannon(target, torch.full_like(target, 1 / num_classes)))
