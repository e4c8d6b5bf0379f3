import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lnoise.core.batch import Batch
from lnoise.core.feed import Feed
from lnoise.detection.beliefs import Beliefs
from lnoise.detection.noise_model import Assumptions, NoiseModel, fit_noise, plateau
from lnoise.detection.sorting import require_sortable
from lnoise.detection.verdicts import from_posterior, is_flagged
from lnoise.errors import require, require_range
from lnoise.methods.base import Method
from lnoise.methods.parts.fair_history import FairHistory
from lnoise.methods.parts.first_audit import FirstAudit
from lnoise.methods.parts.strong_augmentation import DRAWS, augment_strongly
from lnoise.networks import FastCNN

FIRST_STEPS = 80
MAX_FITS = 25
MAX_ENTRIES = 500_000_000
# The share of each target that is a teacher's prediction.
TEACHER_SHARE = 0.7
SURE = 0.9
NEARLY_CLEAN = 0.03
PLENTY_OF_SAMPLES = 16_000
ASSUMED = Assumptions(max_resemblance=0.4, anchor_classes=0.2, anchor_labels=0.5)
# The bank's name for the factor on each class's kept samples.
CLASS_WEIGHTS = "lift"
Evidence = tuple[Tensor, Tensor]


class Triage(Method):
    """lnoise's own method, for wrong labels and out-of-set images together. It needs no noise rate and no tuning.

    It fits the audit's model of the noise to each image's history of predictions. It then learns from the clean images,
    relabels the mislabeled ones that it is sure of, and teaches the network that the others have no class.
    On photos it instead solves a last layer on frozen features, from an audit's verdicts and the classes' names.
    docs/how-it-works.md has the equations. All arguments but the last two are there for ablations.

    Args:
        sort: Whether to sort at all. Without it, every label is trusted.
        relabel: Whether a mislabeled image may train towards another class.
        reject_weight: The weight with which the other mislabeled images train towards no class.
        outside_weight: The same for out-of-set images.
        doubt: The log odds in favour of the given label at the start. They fall as the network improves.
        momentum: The weight of an image's past predictions against its latest. By default it grows with the run.
        referees: Whether a few images go untrained, to measure how far the others' labels have been memorised.
        smoothing: The share of each target that is spread over all classes, where there is no teacher.
        hardened_share: The share of images that get strong augmentation and mixup. By default it grows with the run.
        teacher: Whether a network that is not frozen learns from the frozen default's verdicts and predictions. By
            default a pretrained one does, on photos.
        descriptions: Words for the classes whose names say too little, as in {mew: a small pink cartoon cat}.
    """

    replayable = True
    freezes_by_default = True
    small_image_network = FastCNN

    def __init__(
        self,
        sort: bool = True,
        relabel: bool = True,
        reject_weight: float = 0.3,
        outside_weight: float = 0.3,
        doubt: float = 1.0,
        momentum: float | None = None,
        referees: bool = True,
        smoothing: float = 0.2,
        hardened_share: float | None = None,
        teacher: bool | None = None,
        descriptions: dict[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, value in (("reject_weight", reject_weight), ("outside_weight", outside_weight), ("doubt", doubt)):
            require_range(name, value)
        require_range("momentum", momentum, 0, 1)
        require_range("smoothing", smoothing, 0, 1)
        require_range("hardened_share", hardened_share, 0, 0.9)
        self.sort = sort
        self.relabel = relabel
        self.doubt = doubt
        self.referees = referees and sort
        self.reject_weight = reject_weight
        self.outside_weight = outside_weight
        self.smoothing = smoothing
        self._hardened_share = hardened_share
        self._momentum = momentum
        self.history = FairHistory(self)
        # YAML reads a class's name such as 7 as a number.
        descriptions = descriptions and {str(name): text for name, text in descriptions.items()}
        self.hparams["descriptions"] = descriptions
        self.first_audit = FirstAudit(self, teacher, descriptions)

    @property
    def is_frozen(self) -> bool:
        return self.builder.encoder is not None

    @property
    def is_solved(self) -> bool:
        return self.is_frozen and not self.optimisation.is_chosen

    @property
    def hardened_share(self) -> float:
        if self.is_frozen:
            return 0
        by_length = float(np.interp(self.epochs, (20, 80), (0, 0.7)))
        return by_length if self._hardened_share is None else self._hardened_share

    @property
    def momentum(self) -> float:
        return min(0.9, max(0.5, 1 - 10 / self.epochs)) if self._momentum is None else self._momentum

    @property
    def maturity(self) -> float:
        """From 0 to 1 over the run, or over the first 20 epochs of a long one."""
        return min(1.0, self.epoch / max(1, min(self.epochs - 1, 20)))

    @property
    def has_audit(self) -> bool:
        """Whether the samples were first sorted on a pretrained network's features."""
        return "audit" in self.bank

    @property
    def has_noise_model(self) -> bool:
        return "trust" in self.bank

    @property
    def scarcity(self) -> Tensor | float:
        """0 with plenty of samples or a strong network. Otherwise the network's errors look more like noise."""
        shortfall = math.log(PLENTY_OF_SAMPLES / len(self.feed.index))
        return 0 if self.has_audit else min(0.5, max(0, 0.3 * shortfall)) * self.bank["weakness"]

    @property
    def warm_up_epochs(self) -> int:
        """A network that has had few steps is wrong so often that its errors would pass for noise."""
        by_steps = min(self.epochs // 2, math.ceil(FIRST_STEPS / self.batches_per_epoch))
        return max(by_steps, min(5, math.ceil(0.15 * self.epochs)))

    def on_fit_start(self) -> None:
        # Before the images are embedded, which takes long.
        require_sortable(self.bank.size, self.num_classes)
        entries = self.bank.size * self.num_classes
        require(entries <= MAX_ENTRIES, f"samples x classes is {entries:,}, above Triage's limit of {MAX_ENTRIES:,}")
        if not self.fitting.has_started:
            self.first_audit.names()
        super().on_fit_start()

    def on_stage_start(self) -> None:
        # An audit on frozen features memorises nothing, so it needs no referees.
        self.history.reset(with_referees=self.referees and not self.first_audit.is_possible)
        self.bank[CLASS_WEIGHTS] = torch.ones(self.num_classes, device=self.device)
        self.bank.take("draws", *NoiseModel._fields)
        if self.first_audit.is_possible:
            self.first_audit.run(self.sort)

    def on_train_epoch_start(self) -> None:
        # A table, so that every rank draws the same and a step takes nothing from the host.
        draws = self.generator(1, self.epoch).random((self.bank.size if self.hardened_share else 0, DRAWS), "float32")
        self.bank["draws"] = torch.from_numpy(draws).to(self.device)

    def step(self, batch: Batch) -> Tensor:
        if self.is_solved:
            self.sit_out(*self.members)
        shown = replace(batch, class_weights=None)
        plain = torch.ones(len(batch), device=self.device)
        own = plain[:, None]
        if self.hardened_share:
            draws = self.bank["draws"][batch.index]
            images, own, plain = augment_strongly(batch.all_images(), self.hardened_share, draws)
            shown = batch.of(images)
        logits = shown.through(self.network)
        self.observe(batch, logits, plain)
        self.history.add(batch.index, logits.detach(), plain, self.momentum)
        truth = self.truth(batch.index, batch.labels)
        self.keep(batch, ~is_flagged(truth, batch.labels))
        taught = self.bank["taught"][batch.index] if "taught" in self.bank else None
        targets = self.targets(truth, batch.labels, taught) * ~self.bank["referee"][batch.index, None]
        self.history.pull(batch.index, logits.detach(), targets * own, self.optimisation.learning_rate)
        mixed = targets.roll(1, 0).lerp(targets, own)
        return cross_entropy(batch.balanced(logits, mixed), mixed)

    def _marked(self, labels: Tensor) -> Tensor:
        return (labels[:, None] == torch.arange(self.num_classes + 1, device=labels.device)).float()

    def _fair_evidence(self, index: Tensor) -> Evidence:
        # A reject is trained to look out of set, so more of its own training is taken out of that sign.
        return _evidence(*self.history.logits(index, 1 + 0.6 * self.scarcity))

    def truth(self, index: Tensor, labels: Tensor) -> Tensor:
        """N x (C + 1): each sample's probability of each true class and, last, of none."""
        given = self._marked(labels)
        opinions = [self.bank["audit"][index]] if self.has_audit else []
        if self.has_noise_model:
            model = NoiseModel(*(self.bank[name] for name in NoiseModel._fields))
            joint = model.log_joint(*self._fair_evidence(index), labels)
            opinions.append((joint + self.doubt * (1 - self.maturity + self.scarcity) * given).softmax(1))
        return torch.stack(opinions or [given]).mean(0)

    def targets(self, truth: Tensor, labels: Tensor, taught: Tensor | None = None) -> Tensor:
        """N x C: what each sample trains towards. A row that sums to less than 1 counts for less.

        They are smoothed towards a teacher's N x C predictions, or else evenly.
        """
        given = self._marked(labels)[:, :-1]
        inside = truth[:, :-1]
        outside = truth[:, -1:]
        kept = (inside * given * self.bank[CLASS_WEIGHTS]).clamp(max=1)
        # A young network's own guesses would only hold it back. Those of a pretrained one's audit do not.
        readiness = self.relabel * (1 if self.has_audit else max(0, 2 * self.maturity - 1))
        relabelled = readiness * inside * (1 - given) * (inside > SURE)
        rejected = (1 - outside - (kept + relabelled).sum(1, keepdim=True)).clamp(min=0)
        targets = kept + relabelled + (self.reject_weight * rejected + self.outside_weight * outside) / self.num_classes
        towards, share = (1 / self.num_classes, self.smoothing) if taught is None else (taught, TEACHER_SHARE)
        return targets.lerp(targets.sum(1, keepdim=True) * towards, share)

    def on_epoch_trained(self) -> None:
        since = self.epoch + 1 - self.warm_up_epochs
        if self.is_frozen or not self.sort:
            return
        if since < 0 or since % math.ceil(self.epochs / MAX_FITS) or self.epoch + 1 == self.epochs:
            return
        index = self.feed.index.to(self.device)
        labels = self.given_labels[index]
        self.history.measure(index, labels)
        model = _fitted(self._fair_evidence(index), labels, ASSUMED.times(min(1, 2 * self.maturity)))
        self.bank.update(model._asdict())
        # A class that the network has not learnt yet keeps as large a share as the others.
        kept = self.truth(index, labels).gather(1, labels[:, None])[:, 0]
        by_class = torch.ones_like(self.bank[CLASS_WEIGHTS]).scatter_reduce(0, labels, kept, "mean", include_self=False)
        self.bank[CLASS_WEIGHTS] = (0.8 * kept.mean() / by_class.clamp(min=1e-3)).clamp(min=1)
        if self.epoch + 1 >= self.epochs / 2 and (kept < 0.5).float().mean() < NEARLY_CLEAN:
            self.bank["referee"].zero_()

    def on_stage_end(self) -> None:
        self.first_audit.return_to_start_if_better()

    def findings(self) -> dict[str, Any]:
        return self.first_audit.findings()

    def verdicts(self, feeds: list[Feed], labels: Tensor) -> pd.DataFrame:
        if self.is_frozen:
            return self.first_audit.of_whole_input(feeds, labels)
        index = self.feed.index.to(self.device)
        logits = torch.cat([self.evaluation.final_logits(feed) for feed in feeds])
        trained = slice(len(index))
        # The final model's view counts as one more in the history, though not in the checkpoint's.
        saved = {name: self.bank[name].clone() for name in ("history", "views", "leak", "weakness")}
        self.history.add(index, logits[trained], torch.ones_like(logits[trained, 0]), self.momentum)
        self.history.measure(index, labels[trained])
        fair = self._fair_evidence(index)
        witnesses, signs = _evidence(logits, logits)
        witnesses[trained], signs[trained] = fair
        self.bank.update(saved)
        truth = _fitted(fair, labels[trained], ASSUMED).posterior(witnesses, signs, labels)
        if self.has_audit:
            truth[trained] = truth[trained].lerp(self.bank["audit"][index], 0.5)
        return from_posterior(Beliefs.of(truth, labels), self.classes)


def _fitted(evidence: Evidence, labels: Tensor, assumed: Assumptions) -> NoiseModel:
    return fit_noise(*evidence, labels, assumed.times(plateau(evidence[0][..., 0], labels)))


def _evidence(logits: Tensor, for_sign: Tensor) -> Evidence:
    """The logits are the one witness, and the sign of being out of set is that none stands out."""
    return logits[..., None], (for_sign.mean(1) - for_sign.amax(1))[:, None]
