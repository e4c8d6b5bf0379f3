"""Hearing the witnesses and fitting the model of the noise, in turns."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from lnoise.detection.beliefs import MAX_CANDIDATES, Beliefs, candidates
from lnoise.detection.noise_model import Assumptions, fit_noise, rows_of
from lnoise.detection.points import Rows, in_parts
from lnoise.detection.witnesses import Witnesses

ROUNDS = 3
MINORITY_DOUBT = 3
MAX_RESEMBLANCE = 0.3
LEAST_ANCHORING = 0.1
# The weight of the last opinion: enough to stop a change, and too little to stop a flag.
CAUTION = 0.2
PROBABILITY_FLOOR = 0.01


def in_rounds(
    witnesses_with: Callable[[Tensor], Witnesses], further: Rows | None, fitted: Tensor
) -> tuple[Beliefs, Tensor]:
    """Each round gives more say to the labels that have held up. Also returns the guesses made without a label."""
    even = witnesses_with(torch.ones(len(fitted)))
    labels = even.labels
    num_classes = int(labels.max()) + 1
    support, mixedness = in_parts(partial(_support, even), len(labels))
    trust = support / support.new_full((num_classes,), 0.01).scatter_reduce(0, labels, support, "amax")[labels]
    for _ in range(ROUNDS):
        evidence = partial(_evidence, witnesses_with(trust + 0.01), further, mixedness)
        witnesses, signs, classes = in_parts(evidence, len(labels))
        # Where the witnesses differ, classes overlap in these features, and confusions may be theirs.
        accord = float((witnesses[..., 0].argmax(1) == witnesses[..., 1].argmax(1)).float().mean())
        clarity = min(1, max(0, (accord - 0.8) * 10))
        assumed = Assumptions(MAX_RESEMBLANCE * clarity, anchor_classes=max(LEAST_ANCHORING, clarity))
        beliefs, guesses = believed(witnesses, signs, labels, classes, assumed, num_classes, fitted)
        trust = beliefs.chances[:, 0]
    # The rounds can talk a group of hard, right labels out of its say. So a last opinion also hears every neighbour.
    unweighted = in_parts(lambda rows: _kept([even.log_votes(rows)], rows_of(classes, rows)), len(labels))
    witnesses = torch.cat([witnesses, unweighted], 2)
    cautious = believed(witnesses, signs, labels, classes, assumed, num_classes, fitted)[0]
    return beliefs.blended(cautious, CAUTION), guesses


def _support(even: Witnesses, rows: Tensor) -> tuple[Tensor, Tensor]:
    """How far each sample's neighbours bear its label out, and how mixed their labels are."""
    shares = even.votes(rows, by_distance=False)
    support = shares.gather(1, even.labels[rows, None])[:, 0]
    # Otherwise a class that is often taken for one other starts out as half of each, and may stay so.
    return support * (support / shares.amax(1).clamp(min=1e-6)) ** MINORITY_DOUBT, -shares.square().sum(1)


def _evidence(
    witnesses: Witnesses, further: Rows | None, mixedness: Tensor, rows: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    scores = witnesses.scores(rows)
    sources = [scores, witnesses.log_votes(rows)]
    sources += [] if further is None else [logarithm(further(rows))]
    signs = torch.stack([mixedness[rows], -witnesses.likeness(rows, scores), -scores.amax(1)], 1)
    return plausible(sources, signs, witnesses.labels[rows])


def plausible(sources: list[Tensor], signs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    """The witnesses, the signs and, where N x C `sources` are too many to keep, the witnesses' classes."""
    classes = None
    if sources[0].shape[1] > MAX_CANDIDATES:
        leading = [source / source.std(1, keepdim=True).clamp(min=1e-6) for source in sources[::2]]
        classes = candidates(torch.stack(leading).sum(0), labels)
    return _kept(sources, classes), signs, classes


def _kept(sources: list[Tensor], classes: Tensor | None) -> Tensor:
    """N x K x W: the scores of `classes`, above the mean of the others'."""
    if classes is None:
        return torch.stack(sources, 2)
    kept = torch.stack([source.gather(1, classes) for source in sources], 2)
    rest = torch.stack([source.sum(1) for source in sources], 1) - kept.sum(1)
    return kept - rest[:, None] / (sources[0].shape[1] - MAX_CANDIDATES)


def believed(
    witnesses: Tensor,
    signs: Tensor,
    labels: Tensor,
    classes: Tensor | None,
    assumed: Assumptions,
    num_classes: int,
    fitted: Tensor | slice = slice(None),
) -> tuple[Beliefs, Tensor]:
    sample = witnesses[fitted], signs[fitted], labels[fitted]
    model = fit_noise(*sample, assumed, rows_of(classes, fitted), num_classes)
    truth = model.posterior(witnesses, signs, labels, classes)
    guesses = model.log_classes(witnesses, classes).argmax(1)
    if classes is None:
        return Beliefs.of(truth, labels), guesses
    return Beliefs(classes, truth), classes.gather(1, guesses[:, None])[:, 0]


def logarithm(probabilities: Tensor) -> Tensor:
    """A model's smallest probabilities say little, and may be 0."""
    return (probabilities + PROBABILITY_FLOOR / probabilities.shape[1]).log()
