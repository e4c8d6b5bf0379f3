"""From features and given labels to each sample's probability of each true class, and of none."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lnoise.detection import off_topic
from lnoise.detection.beliefs import Beliefs
from lnoise.detection.competence import Competence, competence, recall
from lnoise.detection.neighbours import Neighbours, nearest
from lnoise.detection.noise_model import Assumptions, plateau
from lnoise.detection.points import Points, in_parts
from lnoise.detection.rounds import MAX_RESEMBLANCE, believed, in_rounds, logarithm, plausible
from lnoise.detection.witnesses import Witnesses
from lnoise.errors import require

MAX_CLASSES = 2000
MAX_SAMPLES = 10_000_000
PROBE_DIMENSIONS = 1024
# One picture is a placeholder once so many of its copies are under other labels than its commonest.
PLACEHOLDER_STRAYS = 3
# A picture may show several classes, so a rival label alone is no reason to change one.
LEAST_CLAIM = 0.1


@dataclass
class Sorting:
    """What was found, in the input's order.

    Attributes:
        reliability: C: the share of each class that is recognised without its labels. NaN if it cannot be judged.
        alike: Each set of classes that the features cannot tell apart. They were judged as one.
        placeholders: N: whether an image is a picture that stands in for many others.
    """

    beliefs: Beliefs
    reliability: Tensor
    alike: list[list[int]]
    placeholders: Tensor
    neighbours: Neighbours | None


def require_sortable(samples: int, classes: int) -> None:
    require(classes <= MAX_CLASSES, f"the audit and Triage take up to {MAX_CLASSES:,} classes, not {classes:,}")
    require(samples <= MAX_SAMPLES, f"the audit takes up to {MAX_SAMPLES:,} samples, not {samples:,}")


def sort_by_probabilities(probabilities: Tensor, labels: Tensor) -> Sorting:
    """As `sort_samples`, from another model's N x C out-of-sample probabilities alone."""
    points = Points(probabilities, labels)
    given = labels[points.order]
    present, own = given.unique(return_inverse=True)

    def evidence(rows: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        chances = probabilities[points.order[rows]]
        log_p = logarithm(chances)
        signs = torch.stack([-(chances * log_p).sum(1), -log_p.amax(1)], 1)
        return plausible([log_p], signs, given[rows])

    witnesses, signs, classes = in_parts(evidence, len(labels))
    # With one witness, there is no accord to say whether a confusion is the labels' or its own.
    assumed = Assumptions(MAX_RESEMBLANCE / 2 * plateau(witnesses[..., 0], given, classes))
    beliefs, guesses = believed(witnesses, signs, given, classes, assumed, probabilities.shape[1])
    is_judged = torch.zeros(probabilities.shape[1], dtype=torch.bool)
    is_judged[present] = competence(lambda rows: probabilities[points.order[rows]][:, present], own).is_judged
    reliability = recall(beliefs, guesses, len(is_judged)).where(is_judged, torch.nan)
    beliefs = beliefs.moved(~is_judged[given], 0).at(points.places)
    return Sorting(beliefs, reliability, [], torch.zeros(len(labels), dtype=torch.bool), None)


def sort_samples(
    features: Tensor,
    labels: Tensor,
    num_classes: int,
    probabilities: Tensor | None = None,
    names: Tensor | None = None,
    first_judged: int = 0,
) -> Sorting:
    """From N x D features, all on the CPU.

    Another model's N x C `probabilities` are a further witness, and so are the C x D features of the classes' `names`.
    The samples before `first_judged` are only witnesses, and need not be as noisy as the rest.
    """
    points = Points(features, labels)
    labels = labels[points.order]
    present, own = labels.unique(return_inverse=True)
    near = nearest(points)
    neighbours = near.closest(max(3, len(labels) // len(present) // 2))
    witnesses = partial(Witnesses, points, points.centred(PROBE_DIMENSIONS), neighbours)
    names = None if names is None else names[present]

    def by_user(rows: Tensor) -> Tensor:
        assert probabilities is not None
        return probabilities[points.order[rows]][:, present]

    even = witnesses(own, torch.ones(len(own)), names)
    able = competence(even.scores, own)
    if probabilities is not None:
        able = Competence(able.is_judged | competence(by_user, own).is_judged, torch.arange(len(present)))
    merged = able.groups[own]
    members = torch.eye(int(merged.max()) + 1)[able.groups]
    beliefs = Beliefs(torch.stack([labels, labels], 1), torch.tensor([1.0, 0, 0]).repeat(len(labels), 1))
    reliability = torch.full((num_classes,), torch.nan)
    if able.is_judged.any() and members.shape[1] > 1:
        names = None if names is None else normalize(members.T @ names)
        further = None if probabilities is None else by_user
        found, guesses = in_rounds(partial(witnesses, merged, names=names), further, points.order >= first_judged)
        reliability[present] = recall(found, guesses, members.shape[1])[able.groups].where(able.is_judged, torch.nan)
        found = found if names is None else off_topic.with_names(found, points, neighbours, names)
        commonest = present[(members * own.bincount()[:, None]).argmax(0)]
        classes = torch.cat([labels[:, None], commonest[found.classes[:, 1:]]], 1)
        beliefs = Beliefs(classes, found.chances).moved(~able.is_judged[own], 0)
    beliefs, placeholders = _with_identical(beliefs, points.identical)
    alike = [present[column > 0].tolist() for column in members.T if column.sum() > 1]
    places = points.places
    return Sorting(beliefs.at(places), reliability, alike, placeholders[places], near.in_input_order(points))


def _with_identical(beliefs: Beliefs, identical: Tensor) -> tuple[Beliefs, Tensor]:
    """At most one of a picture's labels is right, and none of a placeholder's. Also returns which are those."""
    pairs, pair_of, counts = (identical * MAX_CLASSES + beliefs.classes[:, 0]).unique(
        return_inverse=True, return_counts=True
    )
    pictures = pairs // MAX_CLASSES
    commonest = torch.zeros_like(identical).scatter_reduce(0, pictures, counts, "amax")
    placeholders = identical.bincount()[identical] - commonest[identical] >= PLACEHOLDER_STRAYS
    right = beliefs.chances[:, 0]
    # Between two labels, the odds of each are the other's upside down, so the root of their ratio is the evidence.
    claims = (right / beliefs.wrong.clamp(min=1e-12)).sqrt() + 1e-12
    shares = claims / identical.bincount(claims / counts[pair_of])[identical]
    excess = (right - shares.clamp(min=LEAST_CLAIM)).clamp(min=0)
    chances = beliefs.chances.clone()
    chances[:, 0] -= excess
    chances[torch.arange(len(right)), 1 + beliefs.inside[:, 1:].argmax(1)] += excess
    return Beliefs(beliefs.classes, chances).moved(placeholders, -1), placeholders
