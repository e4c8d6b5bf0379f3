"""How labels come about, fitted to the labels themselves. docs/how-it-works.md has the equations.

The evidence on a sample is a score per class from each of some `witnesses`, which should not depend on its own label,
and some `signs`, each of which is larger for an image of no class. With many classes, the witnesses may be for
N x K `classes` alone, of which the first is the given label. The other classes' scores are then taken to be 0.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, nll_loss, softplus

from lnoise.detection.minimise import evenly, minimise
from lnoise.detection.points import in_parts
from lnoise.functional.selection import top_lead

MAX_FITTED = 20_000
FITTED_PER_CLASS = 100
# Where both explain the labels equally well, an image is hard to tell, not out of set.
OUTSIDE_COST = 0.02
OUTSIDE_PRIOR = 15
# Nor is a class swallowed by another that it is often confused with.
DRIFT_COST = 0.05
ANCHOR_SHARE = 0.2
# One class is taken to be confused with another once about this many samples more than expected say so.
CONFUSION_COST = 3.0


class Assumptions(NamedTuple):
    """Doubt about the class and noise in the label can look alike. More of each of these finds more noise.

    Attributes:
        max_resemblance: How far wrong labels may lean towards the classes that an image resembles.
        anchor_classes: The weight of taking each class's clearest images, its anchors, to be of that class.
        anchor_labels: The weight of the anchors' labels in saying which class is taken for which.
    """

    max_resemblance: float
    anchor_classes: float = 0.1
    anchor_labels: float = 0.0

    def times(self, factor: float) -> "Assumptions":
        return Assumptions(*(factor * value for value in self))


class NoiseModel(NamedTuple):
    """The joint probability of a sample's given label and its true class, of which the last is "none"."""

    trust: Tensor
    bias: Tensor
    alarm: Tensor
    outside_bias: Tensor
    log_flip: Tensor
    resemblance: Tensor
    log_share: Tensor

    def gate(self, signs: Tensor) -> Tensor:
        """The log odds of belonging to no class, before the label is seen."""
        return (signs @ self.alarm + self.outside_bias)[:, None]

    def log_classes(self, witnesses: Tensor, classes: Tensor | None = None) -> Tensor:
        if classes is None:
            return (witnesses @ self.trust + self.bias).log_softmax(1)
        logits = witnesses @ self.trust + self.bias[classes]
        # The label's rivals stand in for the classes that are left out, and so share their probability.
        rest = self.bias.mean() + math.log(len(self.bias) - classes.shape[1])
        rivals = logits[:, 1:] + softplus(rest - logits[:, 1:].logsumexp(1, keepdim=True))
        return torch.cat([logits[:, :1], rivals], 1).log_softmax(1)

    def log_labels(self, log_p: Tensor, labels: Tensor, classes: Tensor | None = None) -> Tensor:
        """N x C: of the given label, under each true class. People err towards the classes that an image resembles."""
        pull = self.resemblance * log_p
        if classes is None:
            total = pull.exp() @ self.log_flip.exp().T
            return self.log_flip.T[labels] + pull.gather(1, labels[:, None]) - (total + 1e-20).log()
        # The classes that are left out pull no more than the least likely of the others.
        least = pull[:, 1:].amin(1, keepdim=True).exp()
        flips = self.log_flip.exp().take(classes[:, :, None] * len(self.bias) + classes[:, None])
        total = least + (flips * (pull.exp() - least)[:, None]).sum(2)
        return self.log_flip[classes, labels[:, None]] + pull[:, :1] - total.clamp(min=1e-20).log()

    def log_joint(self, witnesses: Tensor, signs: Tensor, labels: Tensor, classes: Tensor | None = None) -> Tensor:
        """N x (C + 1), from N x C x W witnesses and N x S signs."""
        log_p = self.log_classes(witnesses, classes)
        return self.gated(log_p + self.log_labels(log_p, labels, classes), self.gate(signs), labels)

    def gated(self, inside: Tensor, gate: Tensor, labels: Tensor) -> Tensor:
        """The log joint, from that among the classes alone."""
        return torch.cat([logsigmoid(-gate) + inside, logsigmoid(gate) + self.log_share[labels, None]], 1)

    def posterior(self, witnesses: Tensor, signs: Tensor, labels: Tensor, classes: Tensor | None = None) -> Tensor:
        def of(rows: Tensor) -> Tensor:
            return self.log_joint(witnesses[rows], signs[rows], labels[rows], rows_of(classes, rows)).softmax(1)

        return in_parts(of, len(labels))


def rows_of(classes: Tensor | None, rows: Tensor | slice) -> Tensor | None:
    return None if classes is None else classes[rows]


def fit_noise(
    witnesses: Tensor,
    signs: Tensor,
    labels: Tensor,
    assumed: Assumptions,
    classes: Tensor | None = None,
    num_classes: int | None = None,
) -> NoiseModel:
    """The most probable model of N x C x W witnesses and N x S signs, under priors that decide for small sets."""
    counts = labels.bincount(minlength=num_classes or witnesses.shape[1]) + 1
    fitted = evenly(len(labels), MAX_FITTED if classes is None else max(MAX_FITTED, FITTED_PER_CLASS * len(counts)))
    witnesses, signs = witnesses[fitted], signs[fitted]
    if classes is None:
        witnesses = witnesses - witnesses.mean(1, keepdim=True)
    spread = (witnesses.square().sum(1).mean(0) / len(counts)).sqrt().clamp(min=1e-4)
    sign_spread, sign_mean = torch.std_mean(signs, 0, correction=0)
    sign_spread = sign_spread.clamp(min=1e-4)
    standardised = witnesses / spread, (signs - sign_mean) / sign_spread, labels[fitted]
    model = _fit_standardised(*standardised, rows_of(classes, fitted), (counts / counts.sum()).log(), assumed)
    alarm = model.alarm / sign_spread
    return model._replace(trust=model.trust / spread, alarm=alarm, outside_bias=model.outside_bias - sign_mean @ alarm)


def plateau(scores: Tensor, labels: Tensor, classes: Tensor | None = None) -> float:
    """1 if the labels agree with the scores about as often among fairly clear images as among the clearest.

    The disagreement that remains there is then the labels' fault. It falls to 0 for scores that are themselves weak.
    """
    given = labels if classes is None else torch.zeros_like(labels)
    chance = 1 / (scores.shape[1] if classes is None else int(classes.max()) + 1)
    chosen = (_anchors(scores, classes, share) for share in (ANCHOR_SHARE / 2, ANCHOR_SHARE * 2))
    clearest, clear = (float((given[rows] == columns).float().mean()) - chance for rows, columns in chosen)
    return min(1, max(0, (clear / clearest - 0.8) * 10)) if clearest > 0.15 else 0


def _anchors(scores: Tensor, classes: Tensor | None, share: float = ANCHOR_SHARE) -> tuple[Tensor, Tensor]:
    """The rows that each class leads by the widest margins, and those classes' columns."""
    leads, columns = top_lead(scores)
    leaders = columns if classes is None else classes.gather(1, columns[:, None])[:, 0]
    order = (-leads).argsort(stable=True)
    leaders, by_class = leaders[order].sort(stable=True)
    counts = leaders.bincount()
    place = torch.arange(len(leaders), device=leaders.device) - (counts.cumsum(0) - counts)[leaders]
    rows = order[by_class][place < share * counts[leaders]]
    return rows, columns[rows]


def _fit_standardised(
    witnesses: Tensor, signs: Tensor, labels: Tensor, kept: Tensor | None, log_share: Tensor, assumed: Assumptions
) -> NoiseModel:
    samples, _, witness_count = witnesses.shape
    classes = len(log_share)
    usual_alarm = 2 / signs.shape[1]
    # Each parameter's shape, its start, and a scale that evens out the curvature for L-BFGS.
    layout = [
        ((witness_count,), 3 / witness_count, 3),
        ((classes,), 0, 2 * classes**0.5),
        (signs.shape[1:], math.log(usual_alarm), 4),
        ((), -3, 6),
        ((), math.log(3 * classes), 2),
        ((classes,), 0, 2 * classes**0.5),
        ((classes, classes), 0, classes),
        ((), 0, 4),
    ]
    raw = [witnesses.new_full(shape, start / scale).requires_grad_() for shape, start, scale in layout]
    own = torch.eye(classes, device=labels.device)
    anchors, anchor_classes = _anchors(witnesses.sum(2), kept)

    def model_and_penalty() -> tuple[NoiseModel, Tensor]:
        values = (value * scale for value, (*_, scale) in zip(raw, layout, strict=True))
        trust, bias, log_alarm, outside_bias, diagonal, popularity, confusion, resemblance = values
        alarm = log_alarm.exp()
        log_flip = (diagonal * own + popularity * (1 - own) + confusion + log_share).log_softmax(1)
        deviations = torch.cat(
            [(trust - 1) / 2, bias / 2, popularity, (alarm - usual_alarm) / 2, (outside_bias[None] + 3) / 5]
        )
        penalty = deviations.square().sum() / 2 + CONFUSION_COST * ((confusion.square() + 0.25).sqrt() - 0.5).sum()
        resemblance = assumed.max_resemblance * resemblance.sigmoid()
        return NoiseModel(trust, bias, alarm, outside_bias, log_flip, resemblance, log_share), penalty

    def loss() -> Tensor:
        model, penalty = model_and_penalty()
        log_p = model.log_classes(witnesses, kept)
        gate = model.gate(signs)
        log_labels = model.log_labels(log_p, labels, kept)
        joint = model.gated(log_p + log_labels, gate, labels)
        inside = joint.softmax(1)[:, :-1]
        sizes = inside.sum(0) + 1 if kept is None else torch.ones(classes).index_add(0, kept.ravel(), inside.ravel())
        drift = -log_share.exp() @ (sizes / sizes.sum()).log()
        costs = (OUTSIDE_COST + OUTSIDE_PRIOR / samples) * gate.sigmoid().mean() + DRIFT_COST * drift
        anchored = assumed.anchor_classes * log_p[anchors] + assumed.anchor_labels * log_labels[anchors]
        return costs + nll_loss(anchored, anchor_classes) - joint.logsumexp(1).mean() + penalty / samples

    minimise(loss, raw)
    with torch.no_grad():
        return model_and_penalty()[0]
