from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from lnoise.auditing.sorting import require_sortable, sort_samples
from lnoise.batch import Batch
from lnoise.errors import require_range
from lnoise.feed import Feed
from lnoise.methods.base import Method
from lnoise.methods.parts.hardening import harden
from lnoise.networks import FastCNN
from lnoise.predictor import LogitsAndFeatures
from lnoise.recipes import FINE_TUNING
from lnoise.report import issues

HISTORY_MOMENTUM = 0.6


class Triage(Method):
    """lnoise's own method, for wrong labels and out-of-set images together. It needs no noise rate and no tuning.

    Several times in a run it audits the training set on the network's own features and predictions. Each image then
    trains towards its probable true class, or towards no class. The arguments are there for ablations.

    Args:
        sortings: How often the training set is sorted. 0 trusts every label.
        smoothing: The share of each target that is spread over all classes.
        relabel: Whether a mislabeled image trains towards its probable class, or is left out.
        out_of_set: Whether an out-of-set image trains towards no class, is left out, or is taken to have a class.
        history: Whether past predictions count as a witness, beside the features.
        hardened_share: The share of images that get strong augmentation and mixup. By default it grows with the run.
    """

    small_image_network = FastCNN

    def __init__(
        self,
        sortings: int = 8,
        smoothing: float = 0.2,
        relabel: bool = True,
        out_of_set: Literal["uniform", "drop", "ignore"] = "uniform",
        history: bool = True,
        hardened_share: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("sortings", sortings)
        require_range("smoothing", smoothing, 0, 1)
        require_range("hardened_share", hardened_share, 0, 0.9)
        self.sortings, self.smoothing, self.relabel = sortings, smoothing, relabel
        self.out_of_set, self.history, self._hardened_share = out_of_set, history, hardened_share

    @property
    def hardened_share(self) -> float:
        if self._hardened_share is not None:
            return self._hardened_share
        return float(np.interp(self.epochs, (20, 100), (0, 0.75)))

    def sorts_after(self, epoch: int) -> bool:
        """Early and often at first, since wrong labels are learnt late."""
        shares = np.linspace(0.3, 0.92, self.sortings) ** 2
        return epoch + 1 in np.ceil(shares * self.epochs) and epoch + 1 < self.epochs

    def on_fit_start(self) -> None:
        super().on_fit_start()
        require_sortable(self.bank.size, self.num_classes)

    def on_stage_start(self) -> None:
        self.bank["truth"] = one_hot(self.given_labels.clamp(max=self.num_classes - 1), self.num_classes + 1).float()
        if self.recipe is FINE_TUNING and self.sortings:
            self._sort(self._outputs(self.feed)[:, self.num_classes :], [])
        self.bank.allocate("outputs", self._outputs(self.feed, self.feed.index[:1]).shape[1])
        self.bank.allocate("seen")

    def _outputs(self, feed: Feed, index: Tensor | None = None) -> Tensor:
        return self.logits_of(feed, LogitsAndFeatures(self.network), index)

    def step(self, batch: Batch) -> Tensor:
        truth = self.bank["truth"][batch.index]
        targets, plain, shown = self.targets(truth, batch.labels), torch.ones_like(truth[:, 0]), batch
        if self.hardened_share:
            images, targets, plain = harden(batch.all_images(), targets, self.hardened_share, self.rng)
            shown = batch.of(images)
        outputs = shown.through(LogitsAndFeatures(self.network))
        self._remember(batch, outputs.detach(), plain)
        self.keep(batch, truth.gather(1, batch.labels[:, None])[:, 0] >= 0.5)
        return cross_entropy(outputs[:, : self.num_classes], targets)

    def targets(self, truth: Tensor, labels: Tensor) -> Tensor:
        """What each sample trains towards. A row that sums to less than 1 counts for less."""
        targets, outside = truth[:, :-1], truth[:, -1:]
        if self.out_of_set == "ignore":
            targets = normalize(targets, p=1)
        if not self.relabel:
            targets = targets * one_hot(labels, self.num_classes)
        if self.out_of_set == "uniform":
            targets = targets + outside / self.num_classes
        return targets.lerp(targets.mean(1, keepdim=True), self.smoothing)

    def _remember(self, batch: Batch, outputs: Tensor, plain: Tensor) -> None:
        """Running means of each sample's logits and features, from the views that were not hardened."""
        index = batch.index
        self.observe(batch, outputs[:, : self.num_classes], plain)
        seen = self.bank["seen"][index] * (1 - plain * (1 - HISTORY_MOMENTUM)) + plain
        # A sample that has had no plain view yet makes do with a hardened one.
        weight = torch.where(seen > 0, plain / seen, 1)
        self.bank["outputs"][index] = self.bank["outputs"][index].lerp(outputs, weight[:, None])
        self.bank["seen"][index] = seen

    def on_epoch_trained(self) -> None:
        if self.sorts_after(self.epoch):
            outputs = self.bank["outputs"][self.feed.index]
            self._sort(outputs[:, self.num_classes :], [outputs[:, : self.num_classes]] if self.history else [])

    def _sort(self, features: Tensor, testimony: list[Tensor]) -> None:
        index = self.feed.index.to(self.device)
        labels, is_first = self.given_labels[index], "sorted" not in self.bank
        trust = None if is_first else self.bank["truth"][index, labels]
        self.bank["truth"][index] = sort_samples(
            features, labels, self.num_classes, trust=trust, testimony=testimony, rounds=ROUNDS if is_first else 1
        )
        self.bank["sorted"] = torch.tensor(True)
